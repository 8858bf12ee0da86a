import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';

let s: TestService;
beforeAll(async () => {
  s = await startService({
    skills: codeSkill('echo', 'export const run = (input) => input;'),
    settings: { workspaces: true },
  });
});
afterAll(() => s.close());

async function as(name: string, role: string) {
  const { status, body } = await s.admin('POST', '/v1/keys', { name, role });
  expect(status).toBe(201);
  return (method: string, path: string, sent?: unknown) => s.request(method, path, sent, bearer(body.key));
}

test.each([
  ['viewer', ['/v1/route']],
  ['approver', ['/v1/route', '/v1/reviews/{id}/resolve', '/v1/reviews/{id}/dismiss', '/v1/approvals/{id}']],
])('the role %s may send every GET, and otherwise only %j', async (role, allowed) => {
  const send = await as(role, role);
  const { paths } = (await send('GET', '/openapi.json')).body;
  const operations = Object.entries<any>(paths).flatMap(([path, methods]) =>
    Object.entries<any>(methods).map(([method, { security }]) => ({
      path,
      method: method.toUpperCase(),
      security,
    })),
  );
  expect(operations.length).toBeGreaterThan(40);
  for (const { path, method, security } of operations) {
    if (security?.length === 0 || /^\/v1\/(session|sign-in-links)$/.test(path)) continue;
    const { status } = await send(method, path.replace(/\{\w+\}/g, 'x'));
    expect([method, path, status === 403]).toEqual([
      method,
      path,
      method !== 'GET' && !allowed.includes(path),
    ]);
  }
});

test("a viewer reads another caller's job", async () => {
  const { id } = await s.invoke('echo', { a: 1 }, { prefer: 'respond-async' });
  const viewer = await as('vera', 'viewer');
  expect((await viewer('GET', `/v1/invocations/${id}?wait=20`)).body.data).toEqual({ a: 1 });
});

test('the audit log says who acted, and never has a key', async () => {
  const alice = await as('alice@example.com', 'admin');
  const { key } = (await alice('POST', '/v1/keys', { name: 'bob', role: 'viewer' })).body;
  await alice('PUT', '/v1/agents/bot', { skills: {} });
  await alice('POST', '/v1/reload');
  const { entries } = (await s.admin('GET', '/v1/audit?limit=4')).body;
  expect(entries.map(({ action, who }: any) => [action, who])).toEqual([
    ['reload', 'key:alice@example.com'],
    ['agent.put', 'key:alice@example.com'],
    ['key.create', 'key:alice@example.com'],
    ['key.create', 'admin'],
  ]);
  const { keys } = (await s.admin('GET', '/v1/keys')).body;
  expect(keys).toContainEqual({
    name: 'bob',
    role: 'viewer',
    created_at: expect.any(String),
    created_by: entries[0].who,
  });
  expect(JSON.stringify([entries, keys, s.logs])).not.toContain(key);
});

test('a revoked key stops working, and a new key of that name is another caller', async () => {
  const first = await as('carol', 'admin');
  expect((await s.admin('POST', '/v1/keys', { name: 'carol', role: 'viewer' })).status).toBe(409);
  expect((await s.admin('DELETE', '/v1/keys/carol')).status).toBe(200);
  expect((await first('GET', '/v1/audit')).status).toBe(401);
  expect((await s.admin('DELETE', '/v1/keys/carol')).status).toBe(404);
  const second = await as('carol', 'admin');
  await second('POST', '/v1/reload');
  expect((await second('GET', '/v1/audit?limit=1')).body.entries[0].who).toBe('key:carol:2');
});

test.each([{ name: 'dave', role: 'root' }, { name: 'dave:2', role: 'admin' }, { name: 'dave' }])(
  '%j is not a valid key',
  async (body) => expect((await s.admin('POST', '/v1/keys', body)).status).toBe(400),
);
