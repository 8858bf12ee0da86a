import { afterAll, expect, test } from 'vitest';
import { SEARCH_LIMITS } from '../../src/search/limits.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill } from '../support/files.ts';
import { ADMIN_KEY, bearer, startService } from '../support/service.ts';
import { searchable } from './catalog.ts';

const code = 'export const run = () => ({});';
const s = await startService({
  env: { SKILLHOST_API_KEY: 'api-key-for-routing' },
  skills: {
    ...codeSkill('track_parcel', code, 'version: 1.0.0\nrouting_keywords: [parcel]'),
    ...codeSkill('weigh_parcel', code, 'version: 1.0.0'),
    ...codeSkill('parcel_secrets', code, 'internal: true'),
    'pdf/SKILL.md': '---\nname: pdf\ndescription: Works with documents.\n---\nAdds a watermark.\n',
  },
});
afterAll(() => s.close());

const route = (body: unknown, key = ADMIN_KEY) => s.request('POST', '/v1/route', body, bearer(key));
const idsFor = async (body: unknown, key?: string) =>
  (await route(body, key)).body.matches.map(({ id }: any) => id);

test('ranks the skills that callers may use', async () => {
  expect((await route({ query: 'Where is my parcel?' })).body).toEqual({
    matches: [
      {
        id: 'track_parcel',
        version: '1.0.0',
        score: expect.any(Number),
        reason: 'keyword "parcel"; matches parcel',
      },
      { id: 'weigh_parcel', version: '1.0.0', score: expect.any(Number), reason: 'matches parcel' },
    ],
    confident: true,
  });
  expect(await idsFor({ query: 'parcel', limit: 1 })).toEqual(['track_parcel']);
  expect(await idsFor({ query: 'watermark' })).toEqual(['pdf']);
});

test('an agent is routed only to its pins, and an unknown key is rejected', async () => {
  const { key } = (await s.admin('PUT', '/v1/agents/scale', { skills: { weigh_parcel: '1' } })).body;
  expect(await idsFor({ query: 'parcel' }, key)).toEqual(['weigh_parcel']);
  expect((await route({ query: 'parcel' }, 'wrong')).status).toBe(401);
});

test('tool lists and search_skills rank the same way', async () => {
  const { tools } = (await s.admin('GET', '/v1/tools?format=anthropic&query=parcel')).body;
  expect(tools.slice(0, 2).map(({ name }: any) => name)).toEqual(['track_parcel', 'weigh_parcel']);
  const calls = [{ type: 'tool_use', id: 't1', name: 'search_skills', input: { query: 'watermark' } }];
  const { messages } = (await s.admin('POST', '/v1/tool-calls', { format: 'anthropic', calls })).body;
  expect(JSON.parse(messages[0].content[0].content).matches).toMatchObject([{ id: 'pdf' }]);
});

test('reflects changes in the skill folders', async () => {
  await s.write(codeSkill('feed_wombat', code));
  expect(await idsFor({ query: 'wombat' })).toEqual(['feed_wombat']);
  await s.write({ feed_wombat: null });
  expect(await idsFor({ query: 'wombat' })).toEqual([]);
});

test.each([
  {},
  { query: '' },
  { query: ['a'] },
  { query: 'a', limit: 0 },
  { query: 'a'.repeat(SEARCH_LIMITS.queryChars + 1) },
])('rejects invalid request %#', async (body) =>
  expect(await route(body)).toMatchObject({ status: 400, body: { error: { code: 'INVALID_PARAMS' } } }),
);

test('routes from the command line', async () => {
  const found = await runCli(['route', 'weigh', 'it', '--json', '--skills', s.skillsDir]);
  expect(JSON.parse(found.stdout)).toMatchObject({ matches: [{ id: 'weigh_parcel' }], confident: true });
  const none = await runCli(['route', 'volcanoes', '--skills', s.skillsDir]);
  expect(none).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining('Not confident') });
});

test('the router applies its limits to direct callers too', async () => {
  const { router } = s.service;
  const skills = Array.from({ length: 150 }, (_, n) => searchable(`wombat_${n}`, 'Feeds a wombat.'));
  expect((await router.route({ skills }, 'wombat', 1000)).matches).toHaveLength(SEARCH_LIMITS.matches);
  await expect(router.route({ skills }, 'a'.repeat(SEARCH_LIMITS.queryChars + 1))).rejects.toMatchObject({
    code: 'INVALID_PARAMS',
  });
});
