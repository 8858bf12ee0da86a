import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { RateLimiter } from '../../src/auth/rate-limit.ts';
import { codeSkill } from '../support/files.ts';
import { ADMIN_KEY, bearer, startService, type TestOptions, type TestService } from '../support/service.ts';

const skills = codeSkill('echo', 'export const run = (input) => input;');

async function start(options: TestOptions = {}) {
  const s = await startService({ skills, ...options });
  onTestFinished(() => s.close());
  return s;
}

describe('with no API key', () => {
  let s: TestService;
  beforeAll(async () => void (s = await startService({ skills })));
  afterAll(() => s.close());

  test('local callers need no key, except for admin routes', async () => {
    await s.http.get('/v1/skills').set('Origin', s.url).expect(200);
    await s.http.get('/v1/skills').set('Host', 'localhost:8080').expect(200);
    await s.http.get('/metrics').expect(200);
    await s.http.get('/v1/problems').expect(401).expect('www-authenticate', 'Bearer');
  });

  test.each([
    ['Host', 'evil.example', 403],
    ['Host', 'localhost.evil.example', 403],
    ['Origin', 'https://evil.example', 403],
    ['Origin', 'null', 403],
    ['X-Forwarded-For', '127.0.0.1', 401],
    ['Forwarded', 'for=127.0.0.1', 401],
    ['Authorization', 'Bearer wrong', 401],
  ])('%s: %s is rejected', async (name, value, status) => {
    await s.http.get('/v1/skills').set(name, value).expect(status);
    expect((await s.http.get('/openapi.json').set(name, value)).text).not.toContain('invoke_echo');
  });
});

test('each key grants access only to its own routes', async () => {
  const s = await start({ env: { SKILLHOST_API_KEY: 'api', SKILLHOST_METRICS_KEY: 'metrics' } });
  const statuses = (key?: string) =>
    Promise.all(
      ['/healthz', '/docs', '/v1/skills', '/metrics', '/v1/problems'].map(
        async (path) => (await s.request('GET', path, undefined, key ? bearer(key) : {})).status,
      ),
    );
  expect(await statuses()).toEqual([200, 200, 401, 401, 401]);
  expect(await statuses('api')).toEqual([200, 200, 200, 403, 403]);
  expect(await statuses('metrics')).toEqual([200, 200, 403, 200, 403]);
  expect(await statuses(ADMIN_KEY)).toEqual([200, 200, 200, 200, 200]);
});

test.each([{ publicUrl: 'https://example.com/skills' }, { trustProxy: true }])(
  '%o disables keyless access',
  async (settings) => {
    await (await start({ settings })).http.get('/v1/skills').expect(401);
  },
);

test('a public address needs a key to start', async () => {
  const options = { settings: { host: '0.0.0.0' }, env: { SKILLHOST_ADMIN_KEY: '' } };
  await expect(startService(options)).rejects.toThrow(/SKILLHOST_API_KEY/);
});

test('an unset admin key is generated once, is readable only by its owner, and is never logged', async () => {
  const env = { SKILLHOST_ADMIN_KEY: '' };
  const first = await startService({ env });
  await first.close();
  const file = join(first.dataDir, 'admin.key');
  const key = readFileSync(file, 'utf8').trim();
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(JSON.stringify(first.logs)).not.toContain(key);
  await (await start({ env, folder: first.folder })).http.get('/v1/problems').set(bearer(key)).expect(200);
});

test('the rate limit applies per key, and refills over time', async () => {
  const s = await start({ settings: { rateLimit: 1 }, env: { SKILLHOST_API_KEY: 'api' } });
  const responses = await Promise.all(
    Array.from({ length: 20 }, () => s.http.get('/v1/skills').set(bearer('api'))),
  );
  expect(responses.find(({ status }) => status === 429)?.headers['retry-after']).toBe('1');
  await s.http.get('/v1/skills').set(bearer(ADMIN_KEY)).expect(200);

  const limit = new RateLimiter(2);
  for (const atMs of [0, 0, 500]) limit.take('api', atMs);
  expect(() => limit.take('api', 900)).toThrow('2 requests per second');
});
