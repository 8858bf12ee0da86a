import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { JOURNAL_LIMITS } from '../../src/history/journal.ts';
import { exportCases } from '../../src/history/replay.ts';
import { operate, versioned } from '../releases/support.ts';
import { tempFolder } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const THROWS = 'throw new Error(`bad ${JSON.stringify(input)}`);';
const STRICT =
  'input_schema: {type: object, properties: {n: {type: integer}, d: {default: 1}}, required: [n]}';
const out = tempFolder();

let service: TestService;
let ops: ReturnType<typeof operate>;

beforeAll(async () => {
  const fixed = `
    if (input.n === 2) ${THROWS}
    if (input.n === 3) return { success: false, error_code: 'NO_STOCK', error_message: 'none' };
    if (input.n === 4) (await import('node:fs')).writeFileSync('${out}/paid', 'x');
    return [ctx.context.user, (await import('node:fs')).readFileSync('in.txt', 'utf8')];`;
  service = await startService({
    skills: {
      ...versioned('exact', '1.0.0', THROWS, STRICT),
      ...versioned('sound', '1.0.0', 'return 1;'),
      ...versioned('order', '1.0.0', THROWS),
      ...versioned('order', '2.0.0', fixed, `permissions: {write: ["${out}"]}`),
      ...versioned('secret', '1.0.0', THROWS, `record: false\n${STRICT}`),
      ...versioned(
        'front',
        '1.0.0',
        "return ctx.invoke('secret', input);",
        'permissions: {skills: [secret]}',
      ),
    },
  });
  ops = operate(service);
});
afterAll(() => service.close());

const journal = async (query: string) => (await ops.get(`/v1/invocations?${query}`)).invocations;

test('arguments are recorded exactly as received, and can be exported as cases', async () => {
  const parsed = ['{ "n" : 2026010100000000001 }', '{"n": 1.10}', '{"n": 1, "n": 2}'];
  const written = ["```json\n{'n': '7',}\n```", '{"n": 10', '\u0000\ufffd'];
  for (const text of [...parsed, parsed[0], ...written.map((one) => JSON.stringify(one))])
    await service.request('POST', '/v1/skills/exact/invoke', `{"input": ${text}}`);
  const entries = (await journal('skill=exact')).reverse();
  expect(entries.map((entry: any) => entry.arguments)).toEqual([...parsed, parsed[0], ...written]);
  expect(exportCases(entries).map(({ input, error }) => [input, error])).toEqual([
    [{ n: 2026010100000000001n }, undefined],
    [{ n: 1.1 }, 'INVALID_PARAMS'],
    [parsed[2], 'INVALID_PARAMS'],
    [written[0], undefined],
    [written[1], 'INVALID_PARAMS'],
    [written[2], 'INVALID_PARAMS'],
  ]);

  const first = await ops.get('/v1/invocations?skill=exact&code=INVALID_PARAMS&limit=3');
  const rest = await ops.get(`/v1/invocations?skill=exact&code=INVALID_PARAMS&cursor=${first.next_cursor}`);
  expect([first.invocations.length, rest.invocations.length, rest.next_cursor]).toEqual([3, 1, null]);
  expect([(await journal(`id=${entries[0].id}&since=1h`)).length, await journal('since=2999-01-01')]).toEqual(
    [1, []],
  );
  expect((await service.admin('GET', '/v1/invocations?since=soon')).status).toBe(400);
});

test('no data of a record: false call is stored, for any kind of failure or calling skill', async () => {
  const card = 4111111111111111;
  const calls = [
    ['secret', card],
    ['secret', `x${card}`],
    ['secret@9', card],
    ['secert', card],
    ['front', card],
  ] as const;
  for (const [ref, n] of calls) await service.invoke(ref, { n });
  const entries = await journal('limit=6');
  expect(entries.map(({ omitted }: any) => omitted).sort()).toEqual([
    ...Array(5).fill('not_recorded'),
    'unknown_skill',
  ]);
  const files = readdirSync(service.dataDir).filter((name) => name.startsWith('skillhost.db'));
  const stored = files.map((name) => readFileSync(join(service.dataDir, name), 'latin1')).join();
  expect([stored.includes(entries[0].id), stored.includes(`${card}`)]).toEqual([true, false]);
});

test.skipIf(!inject('canConfine'))(
  'replay runs with effects off, and distinguishes fixed, still failing and changed calls',
  async () => {
    const inputs = [{ n: 1 }, { n: 2 }, { n: 3 }, { n: 4 }, { n: 'x'.repeat(JOURNAL_LIMITS.inputBytes) }];
    for (const input of inputs)
      await service.request('POST', '/v1/skills/order@1/invoke', {
        input,
        context: { user: 'ada' },
        files: { 'in.txt': '九' },
      });
    const report = await ops.post('/v1/replay', { against: 'order@2' });
    expect(report).toMatchObject({
      against: 'order@2.0.0',
      fixed: 1,
      still_failing: 1,
      changed: 1,
      skipped: 2,
    });
    expect(report.results.reverse()).toMatchObject([
      { verdict: 'fixed', before: { version: '1.0.0' }, after: { data: ['ada', '九'] } },
      { verdict: 'still_failing' },
      { verdict: 'changed', after: { error: { code: 'NO_STOCK' } } },
      { reason: expect.stringContaining('effects') },
      { reason: expect.stringContaining('too large') },
    ]);
    expect([readdirSync(out), (await journal('skill=order')).length]).toEqual([[], 5]);
    expect((await ops.get('/v1/audit?action=replay')).entries).toMatchObject([
      { subject: 'order@2.0.0', from: '127.0.0.1' },
    ]);
  },
);

test('a call to a missing version is skipped by replay and by export', async () => {
  await service.invoke('sound@9');
  expect(await ops.post('/v1/replay', { against: 'sound' })).toMatchObject({ fixed: 0, skipped: 1 });
  expect(exportCases(await journal('skill=sound'))).toEqual([]);
});
