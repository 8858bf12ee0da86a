import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { agentCaller, Call } from '../../src/core/call.ts';
import { INVOKE_LIMITS } from '../../src/invoke/limits.ts';
import { Gates } from '../jobs/gated.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const tagUser = `
input_schema:
  type: object
  properties: {user_id: {type: integer}, tags: {type: array}, email: {type: string, format: email}, level: {default: 3}}
  required: [user_id]
output_schema: {type: object, properties: {level: {type: integer}}}`;
const sleeper =
  'export async function run({ ms }) { console.log("began"); const from = Date.now(); await new Promise((done) => setTimeout(done, ms)); return [from, Date.now()]; }';
const effects = 'permissions: {network: true}';

const gates = new Gates();
let s: TestService;
beforeAll(async () => {
  s = await startService({
    skills: {
      ...codeSkill('tag_user', 'export const run = (input) => input;', tagUser),
      'tag_user/validator.py':
        'def validate(output, input):\n    return ["13 is unlucky"] if output["level"] == 13 else []',
      ...codeSkill('whoami', 'export const run = (_, ctx) => ctx.context;'),
      ...codeSkill('sleeper', sleeper),
      ...gates.skill('payer'),
      ...codeSkill('late', sleeper, 'timeout: 1s'),
      ...codeSkill('late_payer', sleeper, `timeout: 1s\n${effects}`),
      ...codeSkill('late_idempotent', sleeper, `timeout: 1s\nidempotent: true\n${effects}`),
      ...codeSkill('serial', sleeper, 'version: 1\nallow_parallel: false\ntimeout: 60', 'serial_1'),
      ...codeSkill('serial', sleeper, 'version: 2\nallow_parallel: false\ntimeout: 60', 'serial_2'),
      ...codeSkill('private', 'export function run({ card }) { throw new Error(card); }', 'record: false'),
    },
  });
});
afterAll(() => s.close());

test('a result has the documented shape, defaults and exact integers', async () => {
  expect(await s.invoke('tag_user', { user_id: 2026010100000000001n })).toEqual({
    id: expect.stringMatching(/^req_/),
    skill: 'tag_user',
    version: '0.0.0',
    success: true,
    data: { user_id: 2026010100000000001n, level: 3 },
    execution_ms: expect.any(Number),
  });
});

test('one error names every wrong field', async () => {
  const { error } = await s.invoke('tag_user', { email: 'nobody', tags: { a: 1 }, extra: 1 });
  expect(error).toMatchObject({ code: 'INVALID_PARAMS', action: 'fix_and_retry' });
  for (const name of ['user_id', 'email', 'extra']) expect(error.message).toContain(name);
});

test.each([
  ['high', /level/],
  [13, /13 is unlucky/],
])('the output %s is rejected, by a call and by /check', async (level, message) => {
  const { status, body } = await s.request('POST', '/v1/skills/tag_user/invoke', {
    input: { user_id: 1, level },
  });
  expect([status, body.error.code, body.data]).toEqual([502, 'INVALID_OUTPUT', undefined]);
  expect(body.error.message).toMatch(message);
  const checked = await s.request('POST', '/v1/skills/tag_user/check', {
    input: { user_id: 1 },
    output: { level },
  });
  expect(checked.body).toEqual({ valid: false, issues: body.error.issues });
});

test('/check accepts a valid output', async () => {
  const { body } = await s.request('POST', '/v1/skills/tag_user/check', {
    input: { user_id: 1 },
    output: { level: 1 },
  });
  expect(body).toEqual({ valid: true, issues: [] });
});

test("the header's context wins over the body's", async () => {
  const header = Buffer.from('{"customer":"张三"}').toString('latin1');
  const context = { customer: 'other', locale: 'zh' };
  const { body } = await s.request(
    'POST',
    '/v1/skills/whoami/invoke',
    { context },
    { 'x-skill-context': header },
  );
  expect(body.data).toEqual({ customer: '张三', locale: 'zh' });
});

test('a timeout has an unknown outcome only where effects could be repeated', async () => {
  const errors = await Promise.all(
    ['late', 'late_idempotent', 'late_payer'].map(async (id) => (await s.invoke(id, { ms: 1e6 })).error),
  );
  expect(errors.map(({ code, action, outcome_unknown }) => [code, action, outcome_unknown])).toEqual([
    ['TIMEOUT', 'retry_later', undefined],
    ['TIMEOUT', 'retry_later', undefined],
    ['TIMEOUT', 'tell_user', true],
  ]);
});

test('record: false keeps values out of the log', async () => {
  const { id, error } = await s.invoke('private', { card: '4111-1111' });
  expect(error.message).toContain('4111-1111');
  await s.logged((line) => line.id === id && line.msg === 'call');
  expect(JSON.stringify(s.logs)).not.toContain('4111-1111');
});

function abortableClient(id: string, input: object) {
  const controller = new AbortController();
  const request = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    signal: controller.signal,
  };
  const status = fetch(`${s.url}/v1/skills/${id}/invoke`, {
    ...request,
    body: JSON.stringify({ input }),
  });
  return {
    status: status.then(
      ({ status }) => status,
      () => 0,
    ),
    leave: () => controller.abort(),
  };
}

test('a client that disconnects cancels its call, unless the skill has effects', async () => {
  const gate = gates.gate();
  const clients = [abortableClient('payer', gate.input), abortableClient('sleeper', { ms: 1e6 })];
  await Promise.all([gate.reached(), s.logged((line) => line.skill === 'sleeper' && line.msg === 'began')]);
  for (const client of clients) client.leave();
  const ended = (skill: string) => s.logged((line) => line.skill === skill && line.msg === 'call');
  expect(await ended('sleeper')).toMatchObject({ code: 'CANCELLED' });
  gate.open();
  expect(await ended('payer')).toMatchObject({ code: 'OK' });
});

describe('allow_parallel: false', () => {
  test('runs one call at a time, across versions', async () => {
    const results = await Promise.all(
      [1, 2, 1, 2, 1, 2].map((version) => s.invoke(`serial@${version}`, { ms: 30 })),
    );
    const times = results
      .map(({ data }) => data)
      .sort((a, b) => a[0] - b[0])
      .flat();
    expect(times).toEqual(times.toSorted((a, b) => a - b));
  });

  test("gives the callers turns, however long one caller's queue is", async () => {
    const order: string[] = [];
    const calls = [...'aaaaabbc'].map(async (name) => {
      const release = await s.service.locks.acquire('serial', new Call({ caller: agentCaller(name) }));
      order.push(name);
      release();
    });
    await Promise.all(calls);
    expect(order.join('')).toBe('abcabaaa');
  });

  test('has a bounded queue, which does not affect other skills and empties when its clients disconnect', async () => {
    const clients = Array.from({ length: INVOKE_LIMITS.lockWaiters + 2 }, () =>
      abortableClient('serial', { ms: 1e6 }),
    );
    expect(await Promise.race(clients.map(({ status }) => status))).toBe(429);
    expect((await s.invoke('whoami')).success).toBe(true);
    for (const client of clients) client.leave();
    await s.service.pipeline.admission.idle();
    expect((await s.invoke('serial', { ms: 0 })).success).toBe(true);
  });
});
