import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { sqlite } from '../db/backend.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { guide, open, versioned } from './open.ts';
import { idsOf, pair, sharedIdsSuite } from './shared-ids-suite.ts';

describe('scanning', () => {
  test('finds versions in any layout and at any depth, and a broken skill does not affect the others', async () => {
    const { refs, folders, problems } = await open({
      ...versioned('a', '1', 'a_v1'),
      ...versioned('a', '2', 'team/a/2.0.0'),
      ...versioned('a', '3', 'a_v1/next'),
      ...versioned('b', '1', '.hidden/with space/b'),
      ...versioned('skipped', '1', 'node_modules/skipped'),
      'a_v4/skill.yaml': 'version: 4\nmode: [',
    });
    expect(refs()).toEqual(['a@1.0.0', 'a@2.0.0', 'a@3.0.0', 'b@1.0.0']);
    expect(folders.current.broken).toEqual([{ id: 'a', version: '4.0.0' }]);
    expect(problems()).toEqual([expect.stringMatching(/^a_v4\/skill.yaml:2 not valid YAML/)]);
  });

  test('rejects two folders with the same id and version, unless their files are identical', async () => {
    const { refs, folders, problems } = await open({
      ...versioned('a', '1', 'a1'),
      ...versioned('a', '1', 'a2', '// other'),
      ...versioned('b', '1', 'b1'),
      ...versioned('b', '1', 'b2'),
    });
    expect(refs()).toEqual(['b@1.0.0']);
    expect(folders.current.broken).toEqual([{ id: 'a', version: '1.0.0' }]);
    expect(problems()).toEqual([
      expect.stringMatching(/^a1\/.*also in .*a2/),
      expect.stringMatching(/^a2\/.*also in .*a1/),
    ]);
  });

  test('roots that overlap report each skill and problem once', async () => {
    const top = tempFolder();
    symlinkSync('skills', join(top, 'alias'));
    const roots = ['skills/team', 'skills', 'alias', 'skills/'].map((path) => join(top, path));
    const { refs, problems } = await open(
      { ...versioned('a', '1', 'team/a'), ...versioned('b', '1'), 'team/c/skill.yaml': '[' },
      { top, roots },
    );
    expect(refs()).toEqual(['a@1.0.0', 'b@1.0.0']);
    expect(problems()).toHaveLength(1);
  });

  test('the data folder is never scanned, even inside a skill that is the root', async () => {
    const top = tempFolder();
    const { skill, refs, folders } = await open(versioned('a', '1', '.'), {
      top,
      dataDir: join(top, 'skills/state'),
    });
    const before = skill('a');
    await before.source.snapshot();
    writeFiles(top, { 'skills/state/admin.key': 'secret', ...versioned('b', '1', 'skills/state/b') });
    await folders.reload();
    expect(refs()).toEqual(['a@1.0.0']);
    expect(skill('a')).toBe(before);
  });

  test('links are not followed, and one that hides skills is reported', async () => {
    const top = writeFiles(tempFolder(), {
      ...versioned('far', '1', 'outside/far'),
      ...versioned('a', '1', 'skills/a'),
    });
    for (const [name, target] of Object.entries({
      far: '../outside/far',
      loop: '.',
      again: 'a',
      dangling: 'nowhere',
    }))
      symlinkSync(target, join(top, 'skills', name));
    const { refs, problems } = await open({}, { top });
    expect(refs()).toEqual(['a@1.0.0']);
    expect(problems()).toEqual([expect.stringMatching(/^far:.*links are not followed/)]);
  });

  test('warns about folders that are too deep to search', async () => {
    const { refs, problems } = await open({
      ...versioned('a', '1', 'd/'.repeat(64)),
      ...versioned('b', '1', 'e/'.repeat(65)),
    });
    expect(refs()).toEqual(['a@1.0.0']);
    expect(problems()).toEqual([expect.stringMatching(/more than 64 deep/)]);
  });

  test('a skill that the policy rejects is listed as broken, with the reason', async () => {
    const rejection = { severity: 'error', file: 'policy.yaml', line: 1, message: 'no' } as const;
    const { folders } = await open(versioned('a', '2'), { admit: () => ({ problems: [rejection] }) });
    expect(folders.current).toEqual({
      skills: [],
      broken: [{ id: 'a', version: '2.0.0' }],
      problems: [rejection],
    });
  });
});

describe('registry.json', () => {
  const skills = {
    'one/skill.yaml': 'description: One.\nrouting_keywords: [own]',
    ...versioned('b', '1'),
    ...versioned('unlisted', '1'),
  };
  const entry = { path: './one', version: '1.10', routing_keywords: ['订单'] };

  test.each([
    ['a list', JSON.stringify({ skills: [{ name: 'a', ...entry }, { name: 'b' }] })],
    ['an object', JSON.stringify({ a: entry, b: { path: 'b/skill.yaml' } })],
    ['an object under skills', JSON.stringify({ skills: { a: entry, b: 'skills\\b' } })],
    [
      'saved on Windows',
      `\uFEFF{\r\n"a": {"path": "one/", "version": 1.10, "routing_keywords": "订单"}, "b": {}\r\n}`,
    ],
  ])('as %s, loads only what it lists', async (_form, text) => {
    const { refs, skill, problems } = await open({ ...skills, 'registry.json': text });
    expect(problems()).toEqual([]);
    expect(refs()).toEqual(['a@1.10.0', 'b@1.0.0']);
    expect(skill('a').routingKeywords).toEqual(['own', '订单']);
  });

  test('an invalid entry is reported with its line, and the rest load', async () => {
    const { refs, problems } = await open({
      ...skills,
      'registry.json': '{"b": {},\n"gone": {},\n"out": {"path": "../x"}}',
    });
    expect(refs()).toEqual(['b@1.0.0']);
    expect(problems()).toEqual([
      expect.stringMatching(/^registry.json:3 .*outside/),
      expect.stringMatching(/^registry.json:2 there is no skill/),
    ]);
  });

  test('a broken file keeps its last valid list, and unlisted skills never load', async () => {
    const { refs, write, top } = await open({ ...skills, 'registry.json': '{"b": {}}' });
    await write({ 'registry.json': '{"b": {' });
    expect(refs()).toEqual(['b@1.0.0']);
    expect((await open({}, { top })).refs()).toEqual([]);
    await write({ 'registry.json': null });
    expect(refs()).toEqual(['b@1.0.0', 'one@0.0.0', 'unlisted@1.0.0']);
  });
});

describe('SKILL.md names that collide', () => {
  test('get distinct ids that do not depend on the checkout path, their contents or other skills', async () => {
    const ids = idsOf(await open(pair));
    expect(new Set(Object.values(ids)).size).toBe(2);
    expect(
      idsOf(await open({ ...pair, ...guide('pdf', 'y/pdf', 'Edited.'), ...guide('pdf', 'a/pdf') })),
    ).toMatchObject(ids);
  });

  test('an assigned id stays the same across restarts, as colliding skills come and go', async () => {
    const first = await open(guide('pdf', 'y/pdf'));
    await first.write(guide('pdf', 'a/pdf'));
    const ids = idsOf(first);
    expect(ids).toEqual({ 'y/pdf': 'pdf', 'a/pdf': expect.stringMatching(/^pdf-\w{6}$/) });
    expect(idsOf(await open({}, { top: first.top }))).toEqual(ids);
    expect(idsOf(await open({ y: null }, { top: first.top }))).toEqual({ 'a/pdf': ids['a/pdf'] });
  });

  sharedIdsSuite(sqlite);

  test('the same path in two roots gets different ids', async () => {
    const other = writeFiles(tempFolder(), guide('pdf', 'pdf', 'Another.'));
    const top = tempFolder();
    const { refs } = await open(guide('pdf'), { top, roots: [join(top, 'skills'), other] });
    expect(new Set(refs()).size).toBe(2);
  });

  test('a manifest keeps its id, copies are one skill, and versions stay together', async () => {
    const version = (n: number) => ({
      [`csv_v${n}/SKILL.md`]: `---\nname: csv\ndescription: A.\nmetadata: {version: ${n}}\n---\n`,
    });
    const { refs } = await open({
      ...versioned('pdf', '1'),
      ...guide('pdf', 'public/pdf'),
      ...guide('zip', 'zip', 'Same.'),
      ...guide('zip', '.agents/zip', 'Same.'),
      ...version(1),
      ...version(2),
    });
    expect(refs()).toEqual([
      'csv@1.0.0',
      'csv@2.0.0',
      expect.stringMatching(/^pdf-\w{6}@0/),
      'pdf@1.0.0',
      'zip@0.0.0',
    ]);
  });
});
