import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const manifest = `internal: true
permissions: {network: [{host: api.example.com, methods: [GET], headers: {Authorization: Bearer hunter2}}]}`;
let s: TestService;
beforeAll(
  async () =>
    void (s = await startService({ skills: codeSkill('inner', 'export const run = () => 1;', manifest) })),
);
afterAll(() => s.close());

test('/ leads to the console, whose files have a strict policy and are revalidated', async () => {
  await s.http.get('/').expect(302).expect('location', './console/');
  await s.http.get('/console?sign_in_error=x').expect('location', './console/?sign_in_error=x');
  const { text, headers } = await s.http.get('/console/').expect(200);
  expect(headers['content-security-policy']).toMatch(
    /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
  );
  const files = [...text.matchAll(/(?:src|href)="(.*?)"/g)].map(([, name]) => `/console/${name}`);
  expect(files).toHaveLength(3);
  for (const file of files) {
    const { etag } = (await s.http.get(file).expect(200)).headers;
    await s.http.get(file).set('if-none-match', etag!).expect(304);
  }
});

test("only an operator sees a skill's definition, and never a grant's headers", async () => {
  await s.http.get('/v1/skills/inner/definition').expect(401);
  const { body } = await s.admin('GET', '/v1/skills/inner/definition');
  expect(body).toMatchObject({
    internal: true,
    grants: { network: [{ host: 'api.example.com', methods: ['GET'] }] },
  });
  expect(JSON.stringify(body)).not.toContain('hunter2');
});
