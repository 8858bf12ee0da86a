import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const code = 'export const run = () => ({});';
let s: TestService;
beforeAll(async () => {
  s = await startService({
    skills: {
      ...codeSkill('alpha', code, 'version: 1.0.0\ntags: [a]', 'alpha_v1'),
      ...codeSkill('alpha', code, 'version: 1.10\ntags: [a]', 'alpha/1.10'),
      ...codeSkill('beta', code, 'permissions: {network: [private.example.com]}'),
      'beta/config.json': '{"token": "hunter2"}',
      ...codeSkill('gamma', code, 'tags: [a]'),
      ...codeSkill('hidden', code, 'internal: true'),
    },
  });
});
afterAll(() => s.close());

const ids = (body: any) => body.skills.map((skill: any) => skill.id);

test('lists in pages, by tag, without internal skills', async () => {
  const { body: first } = await s.http.get('/v1/skills?limit=2').expect(200);
  expect(first.skills[0]).toEqual({
    id: 'alpha',
    version: '1.10.0',
    summary: 'The alpha skill.',
    tags: ['a'],
  });
  const { body: second } = await s.http.get(`/v1/skills?limit=2&cursor=${first.next_cursor}`);
  expect([ids(first), ids(second), second.next_cursor]).toEqual([['alpha', 'beta'], ['gamma'], null]);
  expect(ids((await s.http.get('/v1/skills?tag=a')).body)).toEqual(['alpha', 'gamma']);
});

test.each(['0', '1001', 'many'])('rejects limit=%s', async (limit) => {
  const { body } = await s.http.get(`/v1/skills?limit=${limit}`).expect(400);
  expect(body.error).toMatchObject({ code: 'INVALID_PARAMS', issues: [{ path: '/limit' }] });
});

test('describes a version by range, and lists the versions', async () => {
  const { body } = await s.http.get(`/v1/skills/${encodeURIComponent('alpha@~1.0')}`).expect(200);
  expect(body).toMatchObject({ id: 'alpha', version: '1.0.0', kind: 'code', timeout_ms: 10_000 });
  const { versions } = (await s.http.get('/v1/skills/alpha/versions')).body;
  expect(versions).toMatchObject([{ version: '1.10.0' }, { version: '1.0.0', digest: body.digest }]);
});

test("does not expose the operator's configuration", async () => {
  const { text, body } = await s.http.get('/v1/skills/beta');
  expect(body.permissions.network).toBe(true);
  for (const secret of ['hunter2', 'private.example.com', s.folder]) expect(text).not.toContain(secret);
  await s.http.get('/v1/skills/hidden').expect(404);
});
