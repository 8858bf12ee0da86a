import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { AUTH_LIMITS } from '../../src/auth/limits.ts';
import { runCli, serveCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { ADMIN_KEY, bearer, startService, type TestService } from '../support/service.ts';
import { CookieJar } from './provider.ts';

let s: TestService;
beforeAll(async () => void (s = await startService({ env: { SKILLHOST_API_KEY: 'api' } })));
afterAll(() => s.close());

const whoIs = async (browser: CookieJar, url = s.url) =>
  ((await (await browser.fetch(`${url}/v1/session`)).json()) as any).caller?.who;

async function signIn(key = ADMIN_KEY) {
  const browser = new CookieJar();
  await browser.fetch(`${s.url}/v1/session`, { method: 'POST', headers: bearer(key) });
  return browser;
}

test('the first start prints a link that works once, and commands give another link and a named key', async () => {
  const cwd = writeFiles(tempFolder(), { 'skills/.keep': '' });
  const first = await serveCli([], { cwd });
  await expect.poll(() => first.stderr()).toMatch(/token=\S+\n/);
  const [link] = /http\S+/.exec(first.stderr())!;
  expect(JSON.stringify(first.logs)).not.toContain(link.split('=')[1]);
  await fetch(link, { method: 'HEAD' });
  const browser = new CookieJar();
  expect((await browser.follow(link, /^\/console/)).search).toBe('');
  expect((await new CookieJar().follow(link, /^\/console/)).search).toBe('?sign_in_error=link_expired');
  await first.stop();

  const second = await serveCli(['--port', new URL(first.url).port], { cwd });
  onTestFinished(async () => void (await second.stop()));
  expect(await whoIs(browser, second.url)).toBe('admin');
  const run = async (...args: string[]) =>
    (await runCli([...args, '--url', second.url], { cwd })).stdout.trim();
  const other = new CookieJar();
  await other.follow(await run('sign-in'), /^\/console/);
  expect(await whoIs(other, second.url)).toBe('admin');
  expect(await run('key', 'create', 'vera', '--role', 'viewer')).toMatch(/skh_\S+$/);
  expect(await run('key', 'list')).toMatch(/vera +viewer/);
  expect(await run('key', 'revoke', 'vera')).toBe('Revoked vera.');
  expect(second.stderr()).not.toContain('token=');
});

test("a session has its key's role, and ends when the key is revoked", async () => {
  const { key } = (await s.admin('POST', '/v1/keys', { name: 'vera', role: 'viewer' })).body;
  const browser = await signIn(key);
  const send = async (method: string, path: string) =>
    (await s.request(method, path, undefined, { ...browser.header, origin: s.url })).status;
  expect([await whoIs(browser), await send('GET', '/v1/audit'), await send('POST', '/v1/reload')]).toEqual([
    'key:vera',
    200,
    403,
  ]);
  await s.admin('DELETE', '/v1/keys/vera');
  await s.admin('POST', '/v1/keys', { name: 'vera', role: 'admin' });
  expect(await send('GET', '/v1/audit')).toBe(401);
});

test('a wrong key starts no session, and a session cannot renew itself', async () => {
  expect((await signIn('wrong')).cookies.size).toBe(0);
  const headers = { ...(await signIn()).header, origin: s.url };
  expect((await s.request('POST', '/v1/session', {}, headers)).status).toBe(401);
  expect((await s.request('POST', '/v1/sign-in-links', {}, headers)).status).toBe(403);
});

test('signing out ends the session on the server', async () => {
  const browser = await signIn();
  const { header } = browser;
  await browser.fetch(`${s.url}/v1/session`, { method: 'DELETE', headers: { origin: s.url } });
  expect(browser.cookies.size).toBe(0);
  expect((await s.request('GET', '/v1/audit', undefined, header)).status).toBe(401);
});

test.each([
  ['POST', '/v1/reload', { 'sec-fetch-site': 'same-origin' }, 200],
  ['POST', '/v1/reload', { 'sec-fetch-site': 'same-site', origin: 'http://127.0.0.1:1' }, 403],
  ['POST', '/v1/reload', { origin: 'http://127.0.0.1' }, 403],
  ['POST', '/v1/reload', { origin: 'null' }, 403],
  ['POST', '/v1/reload', {}, 403],
  ['DELETE', '/v1/session', { origin: 'https://other.example' }, 403],
  ['GET', '/v1/audit', { 'sec-fetch-site': 'none' }, 200],
  ['GET', '/v1/audit', { 'sec-fetch-site': 'cross-site' }, 403],
])('with a session, %s %s and %j gives %i', async (method, path, headers, status) => {
  expect((await s.request(method, path, undefined, { ...(await signIn()).header, ...headers })).status).toBe(
    status,
  );
});

test('links and sessions expire, and a link is not a session', async () => {
  const browser = await signIn();
  const { url } = (await s.admin('POST', '/v1/sign-in-links')).body;
  const [name] = browser.cookies.keys();
  const cookie = `${name}=${url.split('=')[1]}`;
  expect((await s.request('GET', '/v1/audit', undefined, { cookie })).status).toBe(401);

  onTestFinished(() => void vi.useRealTimers());
  vi.setSystemTime(Date.now() + AUTH_LIMITS.signInLinkMs);
  expect((await new CookieJar().follow(url, /^\/console/)).search).toContain('link_expired');
  expect(await whoIs(browser)).toBe('admin');
  vi.setSystemTime(Date.now() + AUTH_LIMITS.sessionMs);
  expect(await whoIs(browser)).toBeUndefined();
});

test("a caller's new sessions end only its own oldest", async () => {
  const [admin, oldest] = [await signIn(), await signIn('api')];
  for (let count = 0; count < AUTH_LIMITS.sessionsPerCaller; count++) await signIn('api');
  expect([await whoIs(admin), await whoIs(oldest)]).toEqual(['admin', undefined]);
});

test('behind HTTPS the cookie is secure and hidden from scripts and other sites', async () => {
  const other = await startService({ settings: { publicUrl: 'https://skills.example' } });
  onTestFinished(() => other.close());
  expect((await other.admin('POST', '/v1/session')).headers.get('set-cookie')).toMatch(
    /^__Host-skillhost_session=[\w-]{43}; Max-Age=\d+; Path=\/; HttpOnly; Secure; SameSite=Strict$/,
  );
});
