import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { outcomesOf } from '../kinds/workflow-support.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

let s: TestService;

beforeAll(async () => {
  const own = writeFiles(tempFolder(), {
    'copy_csv/workflow.yaml': `steps:
- {skill: import_records, inputs: "{{request}}"}
- {skill: export_report, inputs: {rows: "{{steps.import_records.output.rows}}"}}`,
  });
  s = await startService({ settings: { skills: [join(packageRoot, 'skills'), own] } });
});
afterAll(() => s.close());

test('feedback_digest writes its report with no model, by its fallback', async () => {
  const result = await s.invoke('feedback_digest', {
    feedback: ['Terrible, it crashes at login.', 'I love it'],
  });
  expect(result.data.report).toMatch(
    /^Feedback digest\nComments: 2 \(1 positive, 0 neutral, 1 negative\)\n- high, bug/,
  );
  expect(outcomesOf(result).slice(-3)).toEqual([
    'triage succeeded',
    'report failed',
    'format_digest succeeded',
  ]);
});

test('feedback_digest accepts its largest batch', async () => {
  const feedback = Array.from({ length: 500 }, (_, n) => `Terrible ${'and slow '.repeat(100)}${n}`);
  expect((await s.invoke('feedback_digest', { feedback })).data.totals).toMatchObject({
    total: 500,
    negative: 500,
  });
});

test("meeting_minutes' own examples pass its checks", async () => {
  const { examples } = (await s.request('GET', '/v1/skills/meeting_minutes')).body;
  expect(examples).toHaveLength(3);
  for (const { input, output } of examples)
    expect(
      (await s.request('POST', '/v1/skills/meeting_minutes/check', { input, output })).body.issues,
    ).toEqual([]);
});

test.each([
  ['ann lee', true],
  ['王强', true],
  ['Bo', true],
  ['An', false],
  ['A.n', false],
  ['张伟', false],
  [' ', false],
])('meeting_minutes accepts the owner %j: %s', async (owner, valid) => {
  const input = {
    topic: 'Planning',
    start_time: '2026-06-01T15:00:00',
    end_time: '2026-06-01T15:30:00',
    transcript: 'Ann  Lee: 请王强和Bo跟进',
  };
  const output = {
    summary: 'A plan.',
    conclusions: [],
    risks: [],
    action_items: [{ task: 'Go on', owner, due_date: null }],
  };
  expect((await s.request('POST', '/v1/skills/meeting_minutes/check', { input, output })).body.valid).toBe(
    valid,
  );
});

test("a workflow's steps get its files, and their output files can be downloaded", async () => {
  const body = { input: { filename: 'in.csv' }, files: { 'in.csv': 'name,city\nAda,London\n' } };
  const result = (await s.request('POST', '/v1/skills/copy_csv/invoke', body)).body;
  expect(result).toMatchObject({ success: true });
  expect((await s.request('GET', result.files[0].url)).body).toMatch(/Ada"?,"?London/);
});
