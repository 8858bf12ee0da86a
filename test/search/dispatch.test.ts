import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { startModelServer } from '../support/model-server.ts';
import { bearer, startService } from '../support/service.ts';

const needs = (name, pattern) =>
  `input_schema: {properties: {${name}: {type: string, pattern: '${pattern}'}}, required: [${name}]}`;
const skill = (
  id,
  description,
  manifest = '',
  body = `return { by: '${id}', input, context: ctx.context };`,
) => ({
  [`${id}/skill.yaml`]: `id: ${id}\nversion: 1.0.0\ndescription: ${description}\n${manifest}`,
  [`${id}/exec.mjs`]: `export function run(input, ctx) { ${body} }`,
});
const skills = {
  ...skill('track_parcel', 'Tracks a parcel by its label.', needs('label', '^P\\d{4}$')),
  ...skill('track_freight_parcel', 'Tracks a freight parcel by waybill.', needs('waybill', '^W\\d{4}$')),
  ...skill(
    'cancel_subscription',
    'Cancels a subscription.',
    `${needs('plan', '^S\\d{4}$')}\npermissions: {network: true}`,
    "throw new Error('ran');",
  ),
  ...skill('tide_table', 'Gives the tide table.', '', "throw new Error('down');"),
  ...skill('harbour_tide_table', 'Gives the tide table of the harbour, from a mirror.'),
  ...skill('lunar_phase', 'Gives the lunar phase.', '', "throw new Error('no moon');"),
  ...skill('salary_report', 'Gives the salary report.', 'approval: {expires: 1h}'),
  ...skill('voucher_balance', 'Gift voucher balance.', needs('code', '^V\\d{4}$')),
  ...skill(
    'redeem_voucher',
    'Redeems a gift voucher balance.',
    `${needs('till', '^T\\d{4}$')}\npermissions: {network: true}`,
  ),
  ...skill(
    'loyalty_points',
    'Gives the loyalty points.',
    'permissions: {secrets: [crm]}',
    'return Object.keys(ctx.secrets);',
  ),
  ...skill('pollen_north', 'Gives the pollen count.'),
  ...skill('pollen_south', 'Gives the pollen count.'),
};

describe('dispatch', () => {
  let s;
  beforeAll(async () => void (s = await startService({ skills })));
  afterAll(() => s.close());
  const dispatch = async (text, more = {}) =>
    (await s.request('POST', '/v1/dispatch', { text, ...more })).body;

  test('runs a skill with no effects, with the arguments from the text and the context', async () => {
    expect(await dispatch('Track parcel P1234', { context: { tier: 'gold' } })).toMatchObject({
      outcome: 'ran',
      skill: 'track_parcel',
      input: { label: 'P1234' },
      result: { success: true, data: { input: { label: 'P1234' }, context: { tier: 'gold' } } },
    });
  });

  test('asks for a missing argument', async () => {
    expect(await dispatch('Track my parcel')).toMatchObject({
      outcome: 'ask',
      skill: 'track_parcel',
      question: expect.stringContaining('label'),
    });
  });

  test('takes the next candidate when the arguments fit only that one', async () => {
    const answer = await dispatch('Track parcel W1234');
    expect([answer.matches[0].id, answer.outcome, answer.skill]).toEqual([
      'track_parcel',
      'ran',
      'track_freight_parcel',
    ]);
  });

  test('takes the next candidate after a failure, and returns the failure if there is none', async () => {
    const answer = await dispatch('tide table');
    expect([answer.matches[0].id, answer.result.data.by]).toEqual(['tide_table', 'harbour_tide_table']);
    expect(await dispatch('lunar phase')).toMatchObject({
      outcome: 'ran',
      result: { success: false, error: { message: 'no moon' } },
    });
  });

  test('asks when two skills fit equally', async () => {
    expect(await dispatch('pollen count')).toMatchObject({
      outcome: 'ask',
      question: expect.stringMatching(/pollen_south.* or pollen_north/),
    });
  });

  test('asks before it runs a lookup for a verb that the skill does not claim', async () => {
    const { matches, ...answer } = await dispatch('Intercept the parcel P1234');
    expect(matches[0].id).toBe('track_parcel');
    expect(answer).toEqual({
      outcome: 'ask',
      skill: 'track_parcel',
      input: { label: 'P1234' },
      question: 'Do you mean track_parcel (Tracks a parcel by its label)?',
    });
  });

  test('only proposes a skill with effects', async () => {
    const { matches, ...answer } = await dispatch('Cancel my subscription S0042');
    expect(answer).toEqual({ outcome: 'confirm', skill: 'cancel_subscription', input: { plan: 'S0042' } });
    expect(matches[0].id).toBe('cancel_subscription');
    expect((await s.http.get('/metrics')).text).not.toContain(
      'invocations_total{skill="cancel_subscription"',
    );
  });

  test('only proposes a skill that needs approval, so that nobody is asked to approve a guess', async () => {
    expect(await dispatch('the salary report')).toMatchObject({ outcome: 'confirm', skill: 'salary_report' });
    expect((await s.admin('GET', '/v1/approvals')).body.approvals).toEqual([]);
  });

  test('does not run a lookup in place of a change that lacks an argument', async () => {
    expect(await dispatch('Redeem gift voucher balance V1234')).toMatchObject({
      outcome: 'ask',
      skill: 'redeem_voucher',
      matches: [{ id: 'redeem_voucher' }, { id: 'voucher_balance' }],
    });
  });

  test('gives a skill only the secrets that it lists', async () => {
    const { result } = await dispatch('loyalty points', {
      secrets: { crm: 'first-value', bank: 'second-value' },
    });
    expect(result.data).toEqual(['crm']);
  });

  test.each(['Bake a sourdough loaf', 'Buy a subscription S0042'])('finds nothing for "%s"', async (text) => {
    expect((await dispatch(text)).outcome).toBe('none');
  });

  test.each([{}, { text: '' }, { text: 'x', extra: 1 }])('rejects the body %j', async (body) => {
    expect((await s.request('POST', '/v1/dispatch', body)).body.error.code).toBe('INVALID_PARAMS');
  });
});

test("dispatch runs an agent's pinned version, and no skill outside its pins", async () => {
  const s = await startService({ skills });
  onTestFinished(() => s.close());
  const { key } = (await s.admin('PUT', '/v1/agents/bot', { skills: { harbour_tide_table: '1.0.0' } })).body;
  const dispatch = async (text) => (await s.request('POST', '/v1/dispatch', { text }, bearer(key))).body;
  await s.write({ 'harbour_tide_table/exec.mjs': 'export const run = () => ({ by: "an edit" });' });
  expect((await dispatch('harbour tide table')).result.data.by).toBe('harbour_tide_table');
  expect(await dispatch('Track parcel P1234')).toEqual({ outcome: 'none', matches: [] });
});

test('a model chooses among close matches, or none; otherwise the ranking stands', async () => {
  const model = await startModelServer();
  const s = await startService({ skills, env: model.env });
  onTestFinished(async () => void (await Promise.all([s.close(), model.close()])));
  const route = async (reply, query = 'pollen count') => {
    model.script(reply);
    const { matches, confident, notice } = (await s.request('POST', '/v1/route', { query, limit: 1 })).body;
    return [matches.map(({ id }) => id).join(), confident, notice];
  };
  expect(await route('{"skill": "pollen_north"}')).toEqual(['pollen_north', true, undefined]);
  expect(await route('{"skill": null}')).toEqual(['pollen_south', false, undefined]);
  for (const reply of ['{"skill": "cancel_subscription"}', { status: 500 }, { hang: true }])
    expect(await route(reply)).toEqual(['pollen_south', false, expect.stringContaining('did not choose')]);
  expect(await route('{"skill": null}', 'lunar phase')).toEqual(['lunar_phase', true, undefined]);
  expect(model.requests).toEqual([]);
});

describe('route --eval', () => {
  const rows = [
    { query: 'lunar phase', expect: ['lunar_phase'] },
    { query: 'harbour tide table', expect: 'lunar_phase' },
    { query: 'pollen count', expect: ['pollen_north'] },
    { query: 'bake a loaf', expect: null },
  ];
  const cwd = writeFiles(tempFolder(), {
    'log.jsonl': `\uFEFF${rows.map((row) => JSON.stringify(row)).join('\r\n')}\r\n\r\n`,
  });
  writeFiles(`${cwd}/skills`, skills);
  writeFiles(`${cwd}/old`, { ...skills, 'pollen_south/skill.yaml': null, 'pollen_south/exec.mjs': null });

  test('reports precision, recall and confusions, before and after a change', async () => {
    const args = ['route', '--eval', 'log.jsonl', '--before', 'old'];
    const report = JSON.parse((await runCli([...args, '--json'], { cwd })).stdout);
    expect([report.before.accuracy, report.accuracy]).toEqual([0.75, 0.5]);
    expect(report.skills).toEqual([
      { skill: '(none)', expected: 1, precision: 0.5, recall: 1, confusions: {} },
      { skill: 'harbour_tide_table', expected: 0, precision: 0, recall: null, confusions: {} },
      { skill: 'lunar_phase', expected: 2, precision: 1, recall: 0.5, confusions: { harbour_tide_table: 1 } },
      { skill: 'pollen_north', expected: 1, precision: null, recall: 0, confusions: { '(none)': 1 } },
    ]);
    const { stdout } = await runCli(args, { cwd });
    expect(stdout).toContain('75% → 50% of 4 requests');
    expect(stdout).toContain('Regression: "pollen count" → (none)');
  });

  test('names a line that it cannot read', async () => {
    writeFiles(cwd, { 'bad.jsonl': '{"query": "a", "expect": []}\n{"query": "b"}' });
    const { code, stderr } = await runCli(['route', '--eval', 'bad.jsonl'], { cwd });
    expect([code, stderr]).toEqual([1, expect.stringContaining('bad.jsonl:2: expected one JSON object')]);
  });
});
