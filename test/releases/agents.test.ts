import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { writeFiles } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { API, API_ENV, operate, versioned, workflow } from './support.ts';

const skills = {
  ...versioned('leaf', '1.0.0'),
  ...versioned('other', '1.0.0'),
  ...versioned('other', '2.0.0'),
  ...versioned('hidden', '1.0.0', undefined, 'internal: true'),
  ...versioned('coded', '1.0.0', 'return ctx.invoke(input.ref);', 'permissions: {skills: [other]}'),
  ...workflow('flow', '1.0.0', 'leaf'),
};

let service: TestService;
let ops: ReturnType<typeof operate>;

beforeAll(async () => {
  service = await startService({ skills, env: API_ENV });
  ops = operate(service);
});
afterAll(() => service.close());

test('an agent sees and calls only its pins, through every API', async () => {
  const agent = await ops.agent('narrow', { other: '^1', flow: 'latest' });
  const ask = async (method: string, path: string, body?: object, headers = {}) =>
    JSON.stringify((await service.request(method, path, body, { ...agent, ...headers })).body);
  const mcp = { accept: 'application/json, text/event-stream' };
  const listings = [
    await ask('GET', '/v1/skills'),
    await ask('GET', '/v1/tools?format=openai'),
    await ask('GET', '/v1/prompt'),
    await ask('GET', '/openapi.json'),
    await ask('POST', '/v1/route', { query: 'the leaf coded other skill' }),
    await ask('POST', '/mcp', { jsonrpc: '2.0', id: 1, method: 'tools/list' }, mcp),
  ];
  for (const listing of listings)
    expect([
      listing.includes('The other skill') || listing.includes('"other"'),
      /\b(leaf|coded) skill|"(leaf|coded)"/.test(listing),
    ]).toEqual([true, false]);
  expect(JSON.parse(await ask('GET', '/v1/skills/other/versions')).versions).toMatchObject([
    { version: '1.0.0' },
  ]);
  const refs = ['other', 'other@1', 'other@2.0.0', 'leaf', 'flow'];
  expect(await Promise.all(refs.map((ref) => ops.served(ref, agent)))).toEqual([
    '1.0.0',
    '1.0.0',
    'SKILL_NOT_FOUND',
    'SKILL_NOT_FOUND',
    '1.0.0',
  ]);
  expect(await ask('GET', '/v1/skills/leaf')).toBe(
    (await ask('GET', '/v1/skills/lead')).replace('lead', 'leaf'),
  );
  expect(await ask('GET', '/v1/invocations')).toContain('PERMISSION_DENIED');
});

test("in a skill's own calls, a bare id means the agent's pin, and other granted versions can still be called", async () => {
  const agent = await ops.agent('mixed', { coded: '1', other: '1' });
  const call = async (ref: string, headers: Record<string, string>) =>
    (await service.invoke('coded', { ref }, headers)).data.v;
  expect([await call('other', agent), await call('other@2', agent), await call('other', API)]).toEqual([
    '1.0.0',
    '2.0.0',
    '2.0.0',
  ]);
});

test.each([{ nothing: '1' }, { other: '^3' }, { other: 'one' }, { hidden: '1' }])(
  'the pins %j are rejected and create no agent',
  async (pins) => {
    expect((await service.admin('PUT', '/v1/agents/never', { skills: pins })).body.error.code).toBe(
      'SKILL_NOT_FOUND',
    );
    expect((await service.admin('GET', '/v1/agents/never')).status).toBe(404);
  },
);

test('a key is shown once, is stored only as a hash, and can be rotated and deleted', async () => {
  const put = async (range: string) =>
    (await service.admin('PUT', '/v1/agents/keyed', { skills: { other: range } })).body;
  const { key, pins } = await put('1');
  expect(pins).toEqual({
    other: { range: '1', version: '1.0.0', digest: expect.stringMatching(/^[\da-f]{64}$/), sub_skills: [] },
  });
  expect(await put('2')).not.toHaveProperty('key');
  expect(await ops.served('other', bearer(key))).toBe('2.0.0');
  const rotated = (await ops.post('/v1/agents/keyed/rotate')).key;
  expect([await ops.served('other', bearer(key)), await ops.served('other', bearer(rotated))]).toEqual([
    'UNAUTHORIZED',
    '2.0.0',
  ]);
  await service.admin('DELETE', '/v1/agents/keyed');
  expect(await ops.served('other', bearer(rotated))).toBe('UNAUTHORIZED');

  const { entries } = await ops.get('/v1/audit?subject=keyed');
  expect(entries.map(({ action }: any) => action)).toEqual([
    'agent.delete',
    'agent.rotate',
    'agent.put',
    'agent.put',
  ]);
  const stored = readdirSync(service.dataDir).filter((name) => name.startsWith('skillhost.db'));
  const everything = [
    JSON.stringify(service.logs),
    ...stored.map((name) => readFileSync(join(service.dataDir, name), 'latin1')),
  ].join();
  expect([everything.includes('keyed'), everything.includes(key), everything.includes(rotated)]).toEqual([
    true,
    false,
    false,
  ]);
});

test('operators can see which agents use each version', async () => {
  await ops.agent('__proto__', { flow: '1' });
  const { versions } = await ops.get('/v1/usage');
  expect(versions.find(({ id }: any) => id === 'leaf').agents).toContain('__proto__');
});

test('an edit or removal of a pinned folder changes nothing for the agent, across restarts, and is reported', async () => {
  const first = await startService({ skills });
  const agent = await operate(first).agent('steady', { flow: '1', other: '1' });
  const admin = bearer(first.adminKey);
  expect((await first.invoke('flow', {}, agent)).data).toEqual({ v: '1.0.0' });
  await first.write({ ...versioned('leaf', '1.0.0', "return { v: 'edited' };"), 'other-1.0.0': null });
  const check = async (running: TestService) => {
    expect((await running.invoke('flow', {}, admin)).data).toEqual({ v: 'edited' });
    expect((await running.invoke('flow', {}, agent)).data).toEqual({ v: '1.0.0' });
    expect((await running.invoke('other', {}, agent)).data).toEqual({ v: '1.0.0' });
    expect((await operate(running).get('/v1/problems')).problems.map(({ message }: any) => message)).toEqual([
      expect.stringMatching(/^leaf@1.0.0 was edited in place.*steady/),
      expect.stringMatching(/^other@1.0.0 is no longer in its folder.*steady/),
    ]);
  };
  await check(first).finally(() => first.close());

  const second = await startService({
    folder: writeFiles(first.folder, { 'data/versions': null, 'data/snapshots': null }),
  });
  onTestFinished(() => second.close());
  await check(second);
  await second.admin('DELETE', '/v1/agents/steady');
  expect((await second.invoke('flow')).error.code).toBe('UNAUTHORIZED');
});

test('a local command that shares the data folder sees what was published and released', async () => {
  await ops.publish(versioned('shared', '1.0.0'));
  await ops.publish(versioned('shared', '2.0.0'));
  const { stdout } = await runCli([
    'run',
    'shared',
    '--skills',
    service.skillsDir,
    '--data',
    service.dataDir,
  ]);
  expect(JSON.parse(stdout)).toMatchObject({ version: '1.0.0' });
});

test('a damaged cache is unpacked again, and a stricter policy also applies to stored versions', async () => {
  const first = await startService();
  const [{ digest }] = (await operate(first).publish(versioned('mild', '1.0.0'))).skills;
  await operate(first).publish(versioned('wild', '1.0.0', undefined, 'permissions: {network: true}'));
  await first.close();
  const folder = writeFiles(first.folder, {
    [`data/versions/${digest}/exec.mjs`]: '',
    'policy.yaml': 'caps: {permissions: {network: []}}',
  });
  const second = await startService({
    folder,
    env: API_ENV,
    settings: { policy: join(folder, 'policy.yaml') },
  });
  onTestFinished(() => second.close());
  const again = operate(second);
  expect([await again.served('mild'), await again.served('wild')]).toEqual(['1.0.0', 'UNAVAILABLE']);
  expect((await again.get('/v1/problems')).problems).toMatchObject([
    { skill: 'wild', message: expect.stringContaining('policy') },
  ]);
});

test("an agent reads its own failed call by id, and no other agent's", async () => {
  const [mine, theirs] = [await ops.agent('mine', { other: '1' }), await ops.agent('theirs', { other: '1' })];
  const { id, error } = await service.invoke('other', '[', mine);
  const read = (headers: Record<string, string>) =>
    service.request('GET', `/v1/invocations/${id}`, undefined, headers);
  expect((await read(mine)).body).toMatchObject({ id, status: 'failed', success: false, error });
  expect((await read(theirs)).status).toBe(404);
});

test("an agent that reuses a deleted agent's name inherits no data, and key rotation keeps all data", async () => {
  const keeps = `(await import('node:fs')).writeFileSync('note.txt', 'mine'); await ctx.keep('note.txt'); return {};`;
  await ops.publish(versioned('keeper', '1.0.0', keeps));
  const keyed = { 'idempotency-key': 'once' };
  const earlier: string[] = [];
  const statuses = (headers: Record<string, string>) =>
    Promise.all(
      earlier.map(
        async (path) => (await service.request('GET', `/v1/invocations/${path}`, undefined, headers)).status,
      ),
    );

  for (const caller of ['agent:heir', 'agent:heir:2', 'agent:heir:3']) {
    const agent = await ops.agent('heir', { keeper: '1' });
    expect(await statuses(agent)).toEqual(earlier.map(() => 404));
    const kept = await service.invoke('keeper', {}, { ...agent, ...keyed });
    const failed = await service.invoke('keeper', '[', agent);
    expect(earlier).not.toContain(kept.id);
    expect((await ops.get(`/v1/invocations?caller=${caller}`)).invocations).toMatchObject([
      { id: failed.id },
    ]);

    earlier.splice(0, Infinity, kept.id, `${kept.id}/files/note.txt`, failed.id);
    const { key } = await ops.post('/v1/agents/heir/rotate');
    expect(await statuses(bearer(key))).toEqual([200, 200, 200]);
    await service.admin('DELETE', '/v1/agents/heir');
  }
});
