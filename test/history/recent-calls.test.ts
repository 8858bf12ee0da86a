import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { stringifyJson } from '../../src/core/json.ts';
import { RECENT_CALL_LIMITS } from '../../src/history/recent-calls.ts';
import { bearer, startService, type TestService } from '../support/service.ts';

const HANDLER = `export const run = (input) => {
  console.log('got', input.password ?? input.note ?? 'nothing');
  if (input.fail) throw new Error('broke on ' + input.note);
  return { echo: input.password ?? input.note ?? null, n: input.n };
}`;
const skill = (id: string, extra = '') => ({
  [`${id}/skill.yaml`]: `{id: ${id}, version: 1.0.0, description: Echoes a ${id} note., ${extra} input_schema: {type: object, additionalProperties: true, properties: {n: {type: integer}}}}`,
  [`${id}/exec.js`]: HANDLER,
});
const skills = {
  ...skill('echo'),
  ...skill('private', 'record: false,'),
  'flow/skill.yaml': `{id: flow, version: 1.0.0, description: Runs echo., input_schema: {type: object}, steps: [{id: first, skill: echo, inputs: {note: inner}}]}`,
};

let s: TestService;
beforeAll(async () => void (s = await startService({ skills })));
afterAll(() => s.close());
const get = async (path: string) => (await s.admin('GET', path)).body;

test('a success has its input, output, repairs and logs, and exports as a test case', async () => {
  const { id } = await s.invoke('echo', '{"note": "hello", "n": 2026010100000000001,}');
  const [input, output] = [
    { note: 'hello', n: 2026010100000000001n },
    { echo: 'hello', n: 2026010100000000001n },
  ];
  expect((await get('/v1/calls?limit=1')).calls).toMatchObject([
    { id, status: 'succeeded', caller: 'local' },
  ]);
  expect(await get(`/v1/calls/${id}`)).toMatchObject({
    input,
    output,
    timeline: [{ id, repairs: [{ path: '' }], logs: [{ level: 'info', message: 'got hello' }] }],
  });
  expect(await get(`/v1/calls/${id}/case`)).toEqual({ name: `echo (${id})`, input, output });
  expect((await s.request('GET', `/v1/calls/${id}`)).status).toBe(401);
});

test('a failure has its stack, and a workflow has its sub-calls', async () => {
  const failed = await s.invoke('echo', { fail: true, note: 'x' });
  expect((await get(`/v1/calls/${failed.id}`)).timeline[0].stack).toContain('broke on x');
  const { id } = await s.invoke('flow');
  expect((await get(`/v1/calls/${id}`)).timeline).toMatchObject([
    { skill: 'flow', steps: [{ id: 'first' }] },
    { skill: 'echo', parent_id: id, logs: [{ message: 'got inner' }] },
  ]);
  expect((await get('/v1/calls?skill=echo&limit=1')).calls[0].id).toBe(id);
});

test.each([
  ['a credential', 'echo', { password: 'hunter2-hunter2' }, undefined],
  ['a credential in an invalid call', 'echo', { password: 'hunter2-hunter2', n: 'x' }, undefined],
  [
    'a credential in a large call',
    'echo',
    { password: 'hunter2-hunter2', pad: 'x'.repeat(20_000) },
    'too_large',
  ],
  ['a value under record: false', 'private', { note: 'hunter2-hunter2' }, 'not_recorded'],
  ['an error under record: false', 'private', { note: 'hunter2-hunter2', fail: true }, 'not_recorded'],
  ['a value for a missing version', 'private@9', { note: 'hunter2-hunter2' }, 'unknown_skill'],
])('%s is not in the record', async (_name, ref, input, omitted) => {
  const { id } = await s.invoke(ref, input, {
    'x-skill-context': stringifyJson({ ...input, pad: undefined }),
  });
  const record = await get(`/v1/calls/${id}`);
  expect([record.id, record.omitted]).toEqual([id, omitted]);
  expect(stringifyJson([record, await get(`/v1/calls/${id}/case`)])).not.toContain('hunter2');
});

test("a flood evicts neither another caller's calls nor failures", async () => {
  const { key } = (await s.admin('PUT', '/v1/agents/quiet', { skills: { echo: '*' } })).body;
  const kept = [await s.invoke('echo', {}, bearer(key)), await s.invoke('echo', { n: 'x' })];
  const first = await s.invoke('echo');
  for (let bytes = 0; bytes < RECENT_CALL_LIMITS.bytes; bytes += 50 * 45_000) {
    await Promise.all(Array.from({ length: 50 }, () => s.invoke('echo', { note: '\n'.repeat(12_000) })));
    await get('/v1/calls?limit=1');
  }
  expect(s.service.recentCalls.find(first.id)).toBeUndefined();
  for (const { id } of kept) expect(s.service.recentCalls.find(id)?.id).toBe(id);
});

test('figures add up by skill, caller and version, and outlast a restart, as failed calls do', async () => {
  const before = await startService({ skills });
  await before.invoke('echo');
  expect((await before.admin('GET', '/v1/stats')).body.total.calls).toBe(1);
  const failed = await before.invoke('echo', { n: 'x' });
  await before.invoke('made_up');
  const { execution_ms } = (await before.admin('POST', '/v1/skills/private/invoke', { input: {} })).body;
  await before.close();
  const after = await startService({ folder: before.folder });
  onTestFinished(() => after.close());
  for (const since of ['1h', '7d']) {
    const { total, series, skills, callers } = (await after.admin('GET', `/v1/stats?since=${since}`)).body;
    expect(total).toMatchObject({ calls: 4, errors: 2 });
    expect(series.reduce((sum: number, { calls }: any) => sum + calls, 0)).toBe(4);
    expect(skills).toMatchObject([
      { name: 'echo', calls: 2, errors: 1 },
      { name: '', p50_ms: null },
      { name: 'private' },
    ]);
    expect(Math.abs(Math.log(skills[2].p50_ms / execution_ms))).toBeLessThan(Math.log(1.25));
    expect(callers).toMatchObject([
      { name: 'local', calls: 3 },
      { name: 'admin', calls: 1 },
    ]);
  }
  expect((await after.admin('GET', '/v1/stats?skill=echo')).body.versions).toMatchObject([
    { name: '1.0.0', calls: 2 },
  ]);
  expect((await after.admin('GET', `/v1/calls/${failed.id}`)).body).toMatchObject({
    code: 'INVALID_PARAMS',
    input: { n: 'x' },
  });
});

test('skills are searched by the words of their id and summary', async () => {
  expect((await get('/v1/skills?search=NOTE%20priv')).skills).toMatchObject([{ id: 'private' }]);
});
