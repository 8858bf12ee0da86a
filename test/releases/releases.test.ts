import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startService, type TestService } from '../support/service.ts';
import { API, API_ENV, operate, versioned, workflow } from './support.ts';

let service: TestService;
let ops: ReturnType<typeof operate>;

beforeAll(async () => {
  service = await startService({ env: API_ENV });
  ops = operate(service);
});
afterAll(() => service.close());

async function publishAll(id: string, ...versions: string[]) {
  for (const version of versions) await ops.publish(versioned(id, version));
}

const errorOf = async (method: string, path: string, body?: object) =>
  (await service.admin(method, `/v1/skills/${path}`, body)).body.error;
const described = async (ref: string, session: string) =>
  (await service.request('GET', `/v1/skills/${ref}`, undefined, { ...API, 'x-session-id': session })).body
    .version;

test('rollback ends a canary first, then restores earlier stable versions in order, and records history', async () => {
  await publishAll('walk', '1.0.0', '1.1.0', '1.2.0', '1.3.0');
  await ops.release('walk', { stable: '1.1' });
  await ops.release('walk', { stable: '1.2.0', canary: { version: '1.3.0', percent: 100 } });
  for (const version of ['1.3.0', '1.2.0', '1.1.0']) {
    expect([await described('walk', 's'), await described('walk@1', 's')]).toEqual([version, version]);
    await ops.rollback('walk');
  }
  expect([await ops.served('walk'), await ops.served('walk@1'), await described('walk@~1.2', 's')]).toEqual([
    '1.0.0',
    '1.0.0',
    '1.2.0',
  ]);
  expect(await errorOf('POST', 'walk/rollback')).toMatchObject({ code: 'CONFLICT' });
  const { history } = await ops.get('/v1/skills/walk/release');
  expect(history.map(({ action, stable }: any) => `${action} ${stable}`).reverse()).toEqual([
    'publish 1.0.0',
    'release 1.1.0',
    'release 1.2.0',
    'rollback 1.2.0',
    'rollback 1.1.0',
    'rollback 1.0.0',
  ]);
});

test.each([
  ['a canary', { canary: { version: '2.0.0', percent: 10 } }],
  ['the stable version', { stable: '2.0.0' }],
])('a second rollback does not restore what the first withdrew: %s', async (name, last) => {
  const id = name.replaceAll(' ', '_');
  await publishAll(id, '1.0.0', '2.0.0');
  for (const body of [{ stable: '2.0.0' }, { stable: '1.0.0' }, last]) await ops.release(id, body);
  await ops.rollback(id);
  expect(await errorOf('POST', `${id}/rollback`)).toMatchObject({ code: 'CONFLICT' });
  expect(await ops.served(id)).toBe('1.0.0');
});

test('if_revision lets only one of two simultaneous changes through', async () => {
  await publishAll('race', '1.0.0', '2.0.0', '3.0.0');
  const { revision } = await ops.get('/v1/skills/race/release');
  await ops.release('race', { stable: '2.0.0', if_revision: revision });
  expect(await errorOf('PUT', 'race/release', { stable: '3.0.0', if_revision: revision })).toMatchObject({
    code: 'CONFLICT',
  });
  const if_revision = (await ops.release('race', { stable: '3.0.0' })).revision;
  const clicks = await Promise.all(
    [1, 2].map(() => service.admin('POST', '/v1/skills/race/rollback', { if_revision })),
  );
  expect(clicks.map(({ status }) => status).sort()).toEqual([200, 409]);
  expect(await ops.get('/v1/skills/race/release')).toMatchObject({ stable: '2.0.0', revision: revision + 3 });
});

test('a session stays on the canary as the percentage grows, and a range that excludes it never gets it', async () => {
  await publishAll('grow', '1.0.0', '2.0.0');
  const sessions = Array.from({ length: 60 }, (_, n) => `session-${n}`);
  const onCanary = async (percent: number, ref = 'grow') => {
    await ops.release('grow', { canary: { version: '2.0.0', percent } });
    const versions = await Promise.all(sessions.map((session) => described(ref, session)));
    return sessions.filter((_, at) => versions[at] === '2.0.0');
  };
  const [none, some, more] = [await onCanary(0), await onCanary(20), await onCanary(60)];
  expect([none.length, some.length > 0, more.length > some.length]).toEqual([0, true, true]);
  expect(more).toEqual(expect.arrayContaining(some));
  expect(await onCanary(100, 'grow@1')).toEqual([]);
});

test("a workflow's step follows its release", async () => {
  await publishAll('step', '1.0.0', '2.0.0');
  await ops.publish(workflow('flow', '1.0.0', 'step'));
  expect((await service.invoke('flow', {}, API)).data).toEqual({ v: '1.0.0' });
  await ops.release('step', { canary: { version: '2.0.0', percent: 100 } });
  expect((await service.invoke('flow', {}, API)).data).toEqual({ v: '2.0.0' });
});

test('a release still works after its folder is deleted', async () => {
  await service.write(versioned('kept', '1.0.0'));
  await publishAll('kept', '2.0.0');
  await ops.release('kept', { stable: '2.0.0' });
  await service.write({ 'kept-1.0.0': null });
  expect(await ops.served('kept@1.0.0')).toBe('SKILL_NOT_FOUND');
  await ops.rollback('kept');
  expect(await ops.served('kept')).toBe('1.0.0');
});

test.each([
  [{ stable: '9.0.0' }, 'SKILL_NOT_FOUND'],
  [{ stable: '1.0.0', canary: { version: '1.0.0', percent: 5 } }, 'INVALID_PARAMS'],
  [{ stable: '2.0.0', canary: { version: '1.0.0', percent: 101 } }, 'INVALID_PARAMS'],
  [{ stable: '2.0.0', canery: { version: '1.0.0', percent: 5 } }, 'INVALID_PARAMS'],
  [{ stable: '2.0.0', canary: { version: '9.0.0', percent: 5 } }, 'SKILL_NOT_FOUND'],
])('the release %j is rejected and changes nothing', async (body, code) => {
  await publishAll('firm', '1.0.0', '2.0.0');
  expect(await errorOf('PUT', 'firm/release', body)).toMatchObject({ code });
  expect(await described('firm', 's')).toBe('1.0.0');
});

test('a deprecated version runs and reports its status; a revoked one stops for every caller', async () => {
  await publishAll('old', '1.0.0', '1.1.0');
  await ops.release('old', { stable: '1.1.0' });
  const agent = await ops.agent('loyal', { old: '1.1.0' });
  await ops.post('/v1/skills/old/versions/1.1.0/deprecate', { reason: 'use 2' });
  expect(await ops.served('old', agent)).toBe('1.1.0');
  expect((await service.request('GET', '/v1/skills/old', undefined, agent)).body).toMatchObject({
    status: 'deprecated',
    reason: 'use 2',
  });

  expect(await ops.post('/v1/skills/old/versions/1.1.0/revoke')).toMatchObject({ agents: ['loyal'] });
  expect([await ops.served('old', agent), await ops.served('old'), await ops.served('old@1.1.0')]).toEqual(
    Array(3).fill('UNAVAILABLE'),
  );
  expect(await ops.served('old@1')).toBe('1.0.0');
  expect(await errorOf('PUT', 'old/release', { stable: '1.1.0' })).toMatchObject({ code: 'CONFLICT' });
  await ops.post('/v1/skills/old/versions/1.1.0/reinstate');
  expect(await ops.served('old', agent)).toBe('1.1.0');
});

test('removal is rejected while an agent, the release or a workflow needs the version', async () => {
  await publishAll('part', '1.0.0', '2.0.0');
  await ops.publish(workflow('whole', '1.0.0', 'part@1.0.0'));
  await ops.agent('fitter', { whole: '1' });
  const rejection = async () => (await errorOf('DELETE', 'part/versions/1.0.0'))?.message;
  expect(await rejection()).toContain('pinned by fitter');
  await service.admin('DELETE', '/v1/agents/fitter');
  expect(await rejection()).toContain('part of the release');
  await ops.release('part', { stable: '2.0.0' });
  expect(await rejection()).toContain('whole@1.0.0');
  await service.admin('DELETE', '/v1/skills/whole/versions/1.0.0');
  expect(await rejection()).toBeUndefined();
  expect([await ops.served('part@1.0.0'), await ops.served('whole')]).toEqual([
    'SKILL_NOT_FOUND',
    'SKILL_NOT_FOUND',
  ]);
});

test('with the sandbox off, cases, shadows and replays that need effects disabled do not run', async () => {
  const writer = versioned('x', '2.0.0', undefined, 'permissions: {network: true}');
  const open = await startService({ skills: versioned('x', '1.0.0'), settings: { sandbox: 'off' } });
  onTestFinished(() => open.close());
  const { cases } = await operate(open).publish({ ...writer, 'x-2.0.0/tests/cases.json': '[{"input": {}}]' });
  expect(cases).toMatchObject([{ status: 'skipped', message: expect.stringContaining('--sandbox off') }]);
  const shadow = await open.admin('PUT', '/v1/skills/x/release', {
    stable: '1.0.0',
    shadow: { version: '2.0.0', percent: 1 },
  });
  const replay = await open.admin('POST', '/v1/replay', { against: 'x@2.0.0' });
  for (const { body } of [shadow, replay]) expect(body.error.message).toContain('--sandbox off');
});
