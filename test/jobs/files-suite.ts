import { createHash } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Backend } from '../db/backend.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { ASYNC, resultOf } from './gated.ts';

const skills = codeSkill(
  'shout',
  `import { readFileSync, writeFileSync } from 'node:fs';
     export async function run({ from, to }, ctx) {
       writeFileSync(to, readFileSync(from, 'utf8').toUpperCase());
       await ctx.keep(to);
     }`,
);

/** Input and output files, on both databases. */
export function filesSuite(backend: Backend): void {
  let s: TestService;
  beforeAll(async () => {
    s = await startService({ skills, settings: { databaseUrl: await backend() } });
  });
  afterAll(() => s.close());
  const post = (body: object, headers?: Record<string, string>) =>
    s.request('POST', '/v1/skills/shout/invoke', body, headers);

  test("a job accepts uploaded files or an earlier call's files, and stores its output files", async () => {
    const files = { 'in/a.txt': 'héllo' };
    const first = (await post({ input: { from: 'in/a.txt', to: 'b.txt' }, files }, ASYNC)).body.id;
    await resultOf(s, first);
    const second = (await post({ input: { from: 'b.txt', to: 'c.txt' }, files_from: first }, ASYNC)).body.id;
    const [kept] = (await resultOf(s, second)).files;
    expect(kept.sha256).toBe(createHash('sha256').update('HÉLLO').digest('hex'));
    expect((await s.request('GET', kept.url)).body).toBe('HÉLLO');
    expect((await post({ files_from: 'req_none' }, ASYNC)).status).toBe(404);
  });

  test('a download is never served as a web page, and its file name is escaped', async () => {
    const to = '报告 "1"; 50%#?.html';
    const { body } = await post({ input: { from: 'a', to }, files: { a: '<script>x</script>' } });
    const download = await s.request('GET', body.files[0].url);
    expect(download.body).toBe('<SCRIPT>X</SCRIPT>');
    expect(Object.fromEntries(download.headers)).toMatchObject({
      'content-type': 'application/octet-stream',
      'x-content-type-options': 'nosniff',
      'content-disposition': expect.stringMatching(
        /^attachment;.* filename\*=UTF-8''%E6%8A%A5%E5%91%8A%20%221%22%3B/,
      ),
    });
    for (const path of ['a', '..%2F..%2Fskillhost.db', '%00'])
      expect((await s.request('GET', `/v1/invocations/${body.id}/files/${path}`)).status).toBe(404);
  });
}
