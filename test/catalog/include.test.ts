import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { guide, open, versioned } from './open.ts';

const shared = (rate: number, folder = '_shared') => ({
  [`${folder}/rate.ts`]: `export const rate: number = ${rate};`,
  [`${folder}/rate.py`]: `RATE = ${rate}`,
});
const user = (id: string, from: string, include = '../_shared', folder = id) =>
  codeSkill(
    id,
    `import { rate } from '${from}/rate'; export const run = () => rate;`,
    `include: [${include}]`,
    folder,
  );

describe('a running service', () => {
  let s: TestService;
  beforeAll(async () => {
    s = await startService({
      skills: {
        ...shared(1),
        ...user('copy', './_shared'),
        ...user('on_disk', '../../_shared', '../../_shared/', 'team/on_disk'),
        ...codeSkill(
          'python',
          'from _shared.rate import RATE\ndef run():\n    return RATE',
          'include: ../_shared',
        ),
      },
    });
  });
  afterAll(() => s.close());
  const rates = () =>
    Promise.all(
      ['copy', 'on_disk', 'python'].map(async (id) => (await s.invoke(id, {}, bearer(s.adminKey))).data),
    );

  test('imports shared code, reloads its users after an edit, and keeps a pin', async () => {
    expect(await rates()).toEqual([1, 1, 1]);
    const agent = await s.admin('PUT', '/v1/agents/pinned', { skills: { copy: '*' } });
    writeFiles(s.skillsDir, shared(2));
    await expect.poll(rates).toEqual([2, 2, 2]);
    expect((await s.invoke('copy', {}, bearer(agent.body.key))).data).toBe(1);
  });

  test('publishes a folder together with what it includes', async () => {
    const drafts = writeFiles(tempFolder(), {
      ...shared(7, 'lib'),
      ...user('single', './lib', '../lib', 'single'),
      ...user('deep', './lib', '../../lib', 'team/deep'),
      ...shared(8, 'pack/own'),
      ...user('packed', './own', '../own, ../../lib', 'pack/packed'),
    });
    const publish = (path: string, ...flags: string[]) =>
      runCli(['publish', join(drafts, path), '--url', s.url, ...flags]);
    expect((await publish('team/deep')).stderr).toContain('outside the skills root');
    for (const [path, ...flags] of [['single'], ['team/deep', '--skills', drafts], ['pack']])
      expect(await publish(path!, ...flags)).toMatchObject({ code: 0, stderr: '' });
    const { skill } = await open({}, { roots: [drafts] });
    const { digest } = skill('packed');
    rmSync(drafts, { recursive: true });
    for (const [id, rate] of Object.entries({ single: 7, deep: 7, packed: 8 }))
      expect((await s.invoke(id, {}, bearer(s.adminKey))).data).toBe(rate);
    expect((await s.admin('GET', '/v1/skills/packed')).body.digest).toBe(digest);
  });
});

test('the digest is that of a folder with the copy in it, and only users reload', async () => {
  const { skill, write } = await open({ ...shared(1), ...user('a', './_shared'), ...versioned('b', '1') });
  const [a, b] = [skill('a'), skill('b')];
  const copied = await open({ ...shared(1, 'a/_shared'), ...user('a', './_shared') });
  expect(copied.skill('a').digest).toBe(a.digest);
  rmSync(await a.source.snapshot(), { recursive: true });
  expect(await a.source.snapshot()).toContain(a.digest);
  await write(shared(2));
  expect(skill('a').digest).not.toBe(a.digest);
  expect(skill('b')).toBe(b);
});

test('a skill loads when its folder appears, and keeps serving when the shared code breaks', async () => {
  const { root, refs, problems } = await open(user('a', './_shared'), { watch: true });
  expect(problems()).toEqual(['a/skill.yaml:3 ../_shared cannot be included: there is no such folder']);
  writeFiles(root, shared(1));
  await expect.poll(refs).toEqual(['a@0.0.0']);
  writeFiles(root, { '_shared/rate.ts': 'export const rate =' });
  await expect.poll(() => problems()[0]).toMatch(/^_shared\/rate.ts:1 The file has a syntax error/);
  expect(refs()).toEqual(['a@0.0.0']);
});

test.each([
  ['../../outside', /outside the skills root/],
  ['/etc', /must be a folder outside the skill/],
  ['..', /must be a folder outside the skill/],
  ['./own', /must be a folder outside the skill/],
  ['../link', /links are not followed/],
  ['../link/sub', /links are not followed/],
  ['../state/keys', /state is not part of the skills root/],
  ['../.git/objects', /not part of the skills root/],
  ['../.ssh', /hidden folder/],
  ['../other', /is or contains a skill/],
  ['../_shared/rate.ts', /not a folder/],
  ['../own', /has its own own/],
  ['../_shared, ../more/_shared', /also named _shared/],
])('refuses to include %s', async (include, message) => {
  const top = writeFiles(tempFolder(), { 'outside/sub/secret': '', 'skills/state/keys/a': '' });
  symlinkSync('../outside', join(top, 'skills/link'));
  const others = ['a/own', 'own', 'more/_shared', '_shared', '.git/objects', '.ssh'].map((folder) =>
    shared(1, folder),
  );
  const files = Object.assign(user('a', './_shared', include), guide('other'), ...others);
  const { refs, problems } = await open(files, { top, dataDir: join(top, 'skills/state') });
  expect(refs()).toEqual(['other@0.0.0']);
  expect(problems()).toContainEqual(expect.stringMatching(message));
});
