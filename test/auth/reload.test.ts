import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { HTTP_LIMITS } from '../../src/http/limits.ts';
import { runCli, serveCli } from '../support/cli.ts';
import { codeSkill, type Files, tempFolder, writeFiles } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';

const READER = 'export const run = () => ({ token: process.env.TOKEN, pid: process.pid });';
const skills = {
  ...codeSkill('reader', READER, 'permissions: {env: [TOKEN]}'),
  ...codeSkill('plain', READER),
};
const GOOD = { 'policy.yaml': 'caps: {}', token: 'first\n', 'api-key': 'old\n' };

describe('POST /v1/reload', () => {
  const files = writeFiles(tempFolder(), GOOD);
  let s: TestService;
  let agentKey = '';
  const reload = (changes: Files) => (
    writeFiles(files, { ...GOOD, ...changes }),
    s.admin('POST', '/v1/reload')
  );
  const call = (id: string, key = 'old') => s.invoke(id, {}, bearer(key));
  const statusWith = async (key: string) =>
    (await s.request('GET', '/v1/skills', undefined, bearer(key))).status;
  const audited = async (action: string) => (await s.admin('GET', `/v1/audit?action=${action}`)).body.entries;

  beforeAll(async () => {
    s = await startService({
      skills: { ...skills, ...codeSkill('thief', READER, `permissions: {read: [${files}]}`) },
      settings: { policy: join(files, 'policy.yaml') },
      env: {
        TOKEN_FILE: join(files, 'token'),
        SKILLHOST_API_KEY_FILE: join(files, 'api-key'),
        LOG_FILE: join(files, 'unrelated'),
      },
    });
    agentKey = (await s.admin('PUT', '/v1/agents/bot', { skills: { reader: '*' } })).body.key;
  });
  afterAll(() => s.close());

  test('warm and pinned skills get a new value, and other skills keep their workers', async () => {
    const tokens = async () => [
      (await call('reader')).data.token,
      (await call('reader', agentKey)).data.token,
    ];
    expect(await tokens()).toEqual(['first', 'first']);
    const { pid } = (await call('plain')).data;
    expect((await reload({ token: '\uFEFFsecond\r\n' })).body.changed_variables).toEqual(['TOKEN']);
    expect(await tokens()).toEqual(['second', 'second']);
    expect((await call('plain')).data.pid).toBe(pid);
    expect(await audited('reload')).toMatchObject([
      { from: '127.0.0.1', detail: { changed_variables: ['TOKEN'] } },
    ]);
  });

  test('a new policy applies to folders and pins, and can be undone', async () => {
    const successes = async () => [(await call('reader')).success, (await call('reader', agentKey)).success];
    await reload({ 'policy.yaml': 'caps: {permissions: {env: []}}' });
    expect(await successes()).toEqual([false, false]);
    await reload({});
    expect(await successes()).toEqual([true, true]);
  });

  test.each<Files>([
    { 'policy.yaml': '', token: 'new' },
    { 'policy.yaml': 'caps: {timout: 1s}', token: 'new' },
    { 'policy.yaml': 'caps: {permissions: {env: []}}', token: '' },
    { 'api-key': '\n', token: 'new' },
    { 'api-key': 'new', token: null },
  ])('a bad file changes nothing: %j', async (changes) => {
    const { status, body } = await reload(changes);
    expect(status).toBe(400);
    expect(body.error.message).toContain((await audited('reload.refused'))[0].detail.reason);
    expect((await call('reader')).data.token).toBe('first');
  });

  test('a key is rotated with no moment at which callers are refused', async () => {
    await reload({ 'api-key': 'new\r\nold\r\n' });
    expect([await statusWith('old'), await statusWith('new')]).toEqual([200, 200]);
    await reload({ 'api-key': 'new' });
    expect([await statusWith('old'), await statusWith('new')]).toEqual([401, 200]);
  });

  test('refused keys are logged at a bounded rate, without the key', async () => {
    for (let count = 0; count < 30; count++) await statusWith('wrong-key');
    const lines = s.logs.filter(({ msg }) => msg === 'key refused');
    expect(lines).toHaveLength(HTTP_LIMITS.loggedRefusals.lines);
    expect(lines[0]).toMatchObject({ ip: '127.0.0.1', route: '/v1/skills' });
    expect(JSON.stringify(s.logs)).not.toContain('wrong-key');
    expect((await s.admin('GET', '/metrics')).body).toContain('skillhost_refused_keys_total 31');
  });

  test("no skill may read the service's key files", () => {
    expect(s.service.registry.problems).toContainEqual(
      expect.objectContaining({ skill: 'thief', message: expect.stringContaining("the service's keys") }),
    );
  });

  test('a live edit is audited with both digests', async () => {
    const digest = () => s.service.registry.catalog.view.resolve('plain').digest;
    const before = digest();
    await s.write({ 'plain/exec.mjs': 'export const run = () => 2;' });
    await s.logged(({ action }) => action === 'edit');
    expect(await audited('edit')).toMatchObject([
      { subject: 'plain@0.0.0', detail: { previous_digest: before, digest: digest() } },
    ]);
  });
});

test('SIGHUP and the reload command both reload, and the previous key stays valid', async () => {
  const cwd = writeFiles(tempFolder(), GOOD);
  writeFiles(join(cwd, 'skills'), skills);
  const env = { TOKEN_FILE: 'token', SKILLHOST_API_KEY: 'new', SKILLHOST_API_KEY_PREVIOUS: 'old' };
  const server = await serveCli([], { cwd, env });
  onTestFinished(async () => void (await server.stop()));
  writeFiles(cwd, { token: 'second' });
  server.child.kill('SIGHUP');
  await vi.waitUntil(() => server.logs.some(({ action }) => action === 'reload'), { timeout: 20_000 });
  expect((await server.invoke('reader', {}, bearer('old'))).data.token).toBe('second');
  writeFiles(cwd, { token: 'third' });
  expect((await runCli(['reload', '--url', server.url])).stdout).toContain('Changed variables: TOKEN.');
  expect(await server.stop()).toBe(0);
});

test.each([
  [{ SKILLHOST_API_KEY_FILE: '/no/such/file' }, /SKILLHOST_API_KEY_FILE cannot be used: ENOENT/],
  [{ SKILLHOST_API_KEY_FILE: '/no/such/file', SKILLHOST_API_KEY: 'key' }, /use only one of them/],
])('a key that cannot be read prevents startup: %j', async (env, message) => {
  await expect(startService({ env })).rejects.toThrow(message);
});
