import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { EFFECT_LIMITS } from '../../src/core/effects.ts';
import { INVOKE_LIMITS } from '../../src/invoke/limits.ts';
import { Gates } from '../jobs/gated.ts';
import { codeSkill } from '../support/files.ts';
import { reservePort } from '../support/loopback.ts';
import { startService, type TestService } from '../support/service.ts';
import { actorCode, startProcessor } from './payments.ts';

const processor = await startProcessor();
const closedHost = `127.0.0.1:${await reservePort()}`;
const gates = new Gates();
const UNKNOWN = { outcome_unknown: true, action: 'tell_user' };
const QUICK = 'retry: {attempts: 3, backoff: 1ms}';
let s: TestService;

beforeAll(async () => {
  const actor = (id: string, manifest = '', grants = processor.grant) =>
    codeSkill(id, actorCode(processor.url), `concurrency: 16\npermissions: {${grants}}\n${manifest}`);
  const python = `from skillhost import SkillError
def run(ctx, url, verdict):
    ctx.fetch(url, method="POST")
    raise SkillError("declined", "DECLINED") if verdict else ValueError("bug")`;
  s = await startService({
    skills: {
      ...actor('charge'),
      ...actor('checkout', '', 'skills: [charge, sockets], network: ["' + processor.host + '"]'),
      ...actor('insistent', QUICK),
      ...actor('idempotent', `idempotent: true\n${QUICK}`),
      ...actor('sockets', '', 'network: true'),
      ...actor('search', 'read_only: true'),
      ...actor('read_only_checkout', 'read_only: true', 'skills: [charge]'),
      ...actor('unreachable', '', `network: [{host: "${closedHost}", methods: [POST]}]`),
      ...actor('serial', 'allow_parallel: false'),
      ...codeSkill('python', python, `permissions: {${processor.grant}}`),
      ...codeSkill(
        'unloadable',
        'throw new Error("no"); export const run = () => 1;',
        'permissions: {network: true}',
      ),
      ...gates.skill('serial_writer', 'allow_parallel: false'),
      'either/workflow.yaml': `steps:
- {skill: charge, inputs: "{{request.first}}", fallback: {skill: charge, inputs: "{{request.second}}"}}`,
      'each/workflow.yaml':
        'steps: [{skill: charge, for_each: "{{request.list}}", inputs: "{{item}}", concurrency: 1}]',
    },
  });
});
afterAll(async () => {
  await s.close();
  processor.close();
});

let payments = 0;
function payment(plan: string | number = 200) {
  const name = `p${++payments}`;
  const post = `/${name}/${plan}`;
  return { name, post, action: { post }, count: () => processor.replies(name).length };
}
const act = (id: string, ...actions: object[]) => s.invoke(id, { actions });
const invoking = (invoke: string, ...actions: object[]) => ({ invoke, input: { actions } });
const request = (outcome: string) => ({ method: 'POST', host: processor.host, outcome });

describe.concurrent('after an effect has succeeded', () => {
  test.each(['retryable', 'final', 'bug'])(
    'a %s error in the calling handler repeats nothing',
    async (fail) => {
      const { action, count } = payment();
      const { error } = await act('checkout', invoking('charge', action), { fail });
      expect(error).toMatchObject(UNKNOWN);
      expect(error.effects).toEqual([{ skill: 'charge', outcome: 'succeeded' }, request('succeeded')]);
      expect(count()).toBe(1);
    },
  );

  test.each(['bug', 'final'])('a %s error in a step does not run its fallback', async (fail) => {
    const [first, second] = [payment(), payment()];
    const { error } = await s.invoke('either', {
      first: { actions: [first.action, { fail }] },
      second: { actions: [second.action] },
    });
    expect(error).toMatchObject({ ...UNKNOWN, effects: [{ skill: 'charge' }, request('succeeded')] });
    expect([first.count(), second.count()]).toEqual([1, 0]);
  });

  test('`retry` does not repeat it, but `idempotent` does', async () => {
    const [once, thrice] = [payment(), payment()];
    expect((await act('insistent', once.action, { fail: 'retryable' })).error).toMatchObject(UNKNOWN);
    const { error } = await act('idempotent', thrice.action, { fail: 'retryable' });
    expect([error.action, error.effects.length]).toEqual(['try_another_way', 3]);
    expect([once.count(), thrice.count()]).toEqual([1, 3]);
  });

  test('a redirect to the result counts as success, and a 307 as a request sent elsewhere', async () => {
    const effectsOf = async (status: number) =>
      (await act('charge', payment(status).action, { fail: 'final' })).error.effects;
    expect(await effectsOf(303)).toEqual([request('succeeded')]);
    expect(await effectsOf(307)).toEqual([request('refused'), request('succeeded')]);
  });

  test('a long list of effects is shortened without losing any', async () => {
    const { action, count } = payment();
    const list = [...Array(70).fill({ actions: [action] }), { actions: [{ fail: 'bug' }] }];
    const { effects } = (await s.invoke('each', { list })).error;
    const requests = effects.filter(({ method }: any) => method);
    expect(effects).toHaveLength(EFFECT_LIMITS.separateEntries);
    expect(requests.reduce((sum: number, { count = 1 }: any) => sum + count, 0)).toBe(count());
  });
});

describe.concurrent('an unknown outcome', () => {
  test.each(['503', 'drop'])('(%s) is retried only if the manifest sets `retry`', async (plan) => {
    const [plain, insistent] = [payment(`${plan},200`), payment('drop,200')];
    const { error } = await act('charge', plain.action);
    expect(error).toMatchObject({ ...UNKNOWN, effects: [request('unknown')] });
    expect(await act('insistent', insistent.action)).toMatchObject({ success: true, attempts: 2 });
    expect([plain.count(), insistent.count()]).toEqual([1, 2]);
  });

  test("is settled by the handler's own SkillError", async () => {
    const { post, count } = payment(503);
    const { error } = await act('charge', { post, swallow: true }, { fail: 'retryable' });
    expect([error.code, error.outcome_unknown, count()]).toEqual(['BUSY', undefined, 2]);
    const inPython = async (verdict: boolean) =>
      (await s.invoke('python', { url: processor.url + payment(503).post, verdict })).error.outcome_unknown;
    expect([await inPython(true), await inPython(false)]).toEqual([undefined, true]);
  });

  test('is not settled by the verdict of a later attempt', async () => {
    expect((await act('insistent', payment('drop,402').action)).error).toMatchObject({
      ...UNKNOWN,
      code: 'DECLINED',
      effects: [request('unknown'), request('refused')],
    });
  });

  test("is not settled by another skill's verdict", async () => {
    const { action, count } = payment(503);
    const { error } = await act(
      'checkout',
      { ...invoking('charge', action), swallow: true },
      { fail: 'retryable' },
    );
    expect([error.outcome_unknown, count()]).toEqual([true, 1]);
  });

  test.each(['charge', 'checkout'])('is what %s has if it fails with a request in flight', async (id) => {
    const { name, action, count } = payment('hang');
    const start = id === 'charge' ? action : invoking('charge', action);
    const { error } = await act(
      id,
      { ...start, detach: true },
      { get: `/${name}/wait` },
      { fail: 'retryable' },
    );
    expect([error.outcome_unknown, error.effects.at(-1), count()]).toEqual([true, request('unknown'), 1]);
  });

  test('follows from the start of a handler with sockets, unless it gives a verdict or does not load', async () => {
    const effects = [{ skill: 'sockets', outcome: 'unknown' }];
    expect((await act('sockets', { fail: 'bug' })).error).toMatchObject({ ...UNKNOWN, effects });
    expect((await act('sockets', { fail: 'final' })).error.action).toBe('try_another_way');
    expect((await act('unloadable')).error).not.toHaveProperty('effects');
    const { error } = await act('checkout', invoking('sockets'), { fail: 'final' });
    expect(error).toMatchObject({ ...UNKNOWN, effects: [{ skill: 'sockets', outcome: 'succeeded' }] });
  });
});

describe.concurrent('when nothing has changed', () => {
  test.each([
    ['a declined card', () => payment(402).action],
    ['a bug before the request', () => ({ fail: 'bug' })],
  ])('%s falls back', async (_name, first) => {
    const { action, count } = payment();
    const result = await s.invoke('either', { first: { actions: [first()] }, second: { actions: [action] } });
    expect([result.success, count()]).toEqual([true, 1]);
  });

  test('the error lists what was refused, and keeps its action', async () => {
    const { error } = await act('checkout', invoking('charge', payment(402).action));
    expect(error).not.toHaveProperty('outcome_unknown');
    expect(error.action).toBe('try_another_way');
    expect(error.effects).toEqual([{ skill: 'charge', outcome: 'refused' }, request('refused')]);
  });

  test('a request that found no server is retried, and is no effect', async () => {
    const { error, attempts } = await act('unreachable', { post: `http://${closedHost}` });
    expect([error.action, error.effects, attempts]).toEqual(['try_another_way', undefined, 2]);
  });
});

async function connect(headers: Record<string, string> = {}) {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(`${s.url}/mcp`), { requestInit: { headers } }),
  );
  onTestFinished(() => client.close());
  return client;
}

describe('read_only', () => {
  test('makes a POST no effect, in retries, the catalog and MCP', async () => {
    expect(await act('search', payment('drop,200').action)).toMatchObject({ success: true, attempts: 2 });
    expect((await s.request('GET', '/v1/skills/search')).body.has_effects).toBe(false);
    const { tools } = await (await connect()).listTools();
    const hintsOf = (id: string) => tools.find(({ name }) => name === id)!.annotations;
    expect(hintsOf('search')).toMatchObject({
      readOnlyHint: true,
      destructiveHint: false,
      idempotentHint: true,
    });
    expect(hintsOf('read_only_checkout')).toMatchObject({ readOnlyHint: false });
  });

  test('does not cover the skills that it calls', async () => {
    const { error } = await act('read_only_checkout', invoking('charge', payment().action), {
      fail: 'retryable',
    });
    expect(error).toMatchObject(UNKNOWN);
  });

  test('does not let a replay send the POST', async () => {
    const { action, count } = payment(500);
    await act('search', action);
    const replay = async () => (await s.admin('POST', '/v1/replay', { against: 'search' })).body;
    await expect.poll(async () => JSON.stringify(await replay())).toContain('it needs effects');
    expect(count()).toBe(1);
  });
});

test("an MCP connection's Idempotency-Key runs each different call with effects once", async () => {
  const client = await connect({ 'idempotency-key': 'conversation-7' });
  const call = (name: string, action: object) => client.callTool({ name, arguments: { actions: [action] } });
  const [first, other, searched, put] = [payment(), payment(), payment(), payment()];
  const [one, two] = await Promise.all([call('charge', first.action), call('charge', first.action)]);
  expect(one).toMatchObject({ structuredContent: { done: true } });
  expect(two).toEqual(one);
  for (let round = 0; round < 2; round++) {
    await call('charge', first.action);
    await call('charge', other.action);
    await call('search', searched.action);
    await call('idempotent', put.action);
  }
  expect([first, other, searched, put].map(({ count }) => count())).toEqual([1, 1, 2, 2]);
});

describe('a call whose lock has passed to another replica', () => {
  const LOST = { code: 'CONFLICT', message: expect.stringContaining('lost its lock') };
  const loseLock = () => s.service.store.tables<any>().deleteFrom('skill_locks').execute();
  /** What this process sees when it resumes after a freeze. */
  function skipTime() {
    vi.useFakeTimers({
      toFake: ['Date'],
      now: Date.now() + 3 * INVOKE_LIMITS.lockTrustedMs,
      shouldAdvanceTime: true,
    });
    onTestFinished(() => void vi.useRealTimers());
  }

  test('is stopped while it runs', async () => {
    const gate = gates.gate();
    const result = s.invoke('serial_writer', gate.input);
    await gate.reached();
    await loseLock();
    expect((await result).error).toMatchObject({ ...LOST, ...UNKNOWN });
  });

  test.each(['send a request', 'succeed'])('cannot %s', async (next) => {
    const [started, resumed, late] = [payment(), payment(), payment()];
    const rest = next === 'succeed' ? [] : [late.action];
    const result = act('serial', { get: started.post }, { get: `/${resumed.name}/wait` }, ...rest);
    await processor.reached(started.name);
    await loseLock();
    skipTime();
    await fetch(processor.url + resumed.post);
    expect((await result).error).toMatchObject(LOST);
    expect(late.count()).toBe(0);
  });
});
