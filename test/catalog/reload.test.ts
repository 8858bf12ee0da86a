import { cpSync, mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import pino from 'pino';
import { Registry } from 'prom-client';
import { describe, expect, test } from 'vitest';
import { Watches } from '../../src/catalog/watcher.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { guide, open, versioned } from './open.ts';

describe('a reload', () => {
  test('replaces only the skill that changed, and notifies no listener when none did', async () => {
    const { skill, write, folders } = await open(
      { ...versioned('a', '1'), ...versioned('b', '1') },
      { admit: (loaded) => ({ skill: { ...loaded }, problems: [] }) },
    );
    const [a, b] = [skill('a'), skill('b')];
    let swaps = 0;
    folders.onChange(() => swaps++);
    await write(versioned('a', '1'));
    expect(swaps).toBe(0);
    await write({ 'a/exec.mjs': 'export const run = () => 2;' });
    expect(swaps).toBe(1);
    expect(skill('a').digest).not.toBe(a.digest);
    expect(skill('b')).toBe(b);
  });

  test.each([
    ['is half written', { 'a2/skill.yaml': 'id: a\nversion: 2\ntags: [' }],
    ['is empty', { 'a2/skill.yaml': '' }],
    ['lost its code', { 'a2/exec.mjs': null }],
  ])('keeps serving a version that %s', async (_what, damage) => {
    const { folders, write, problems } = await open({
      ...versioned('a', '1', 'a1'),
      ...versioned('a', '2', 'a2'),
    });
    const { skills } = folders.current;
    await write(damage);
    expect(folders.current).toMatchObject({ skills, broken: [] });
    expect(problems()).toEqual([
      expect.stringMatching(/^a2\/skill.yaml/),
      expect.stringMatching(/2.0.0 is still served from its last successful load/),
    ]);
    await write(versioned('a', '2', 'a2'));
    expect(problems()).toEqual([]);
  });

  test('a new version that has never loaded does not take calls from the current one', async () => {
    const { folders, write, refs, problems } = await open(versioned('a', '1'));
    await write({ 'a_v2/skill.yaml': 'id: a\nversion: 2\ntags: [' });
    expect([refs(), folders.current.broken, problems().length]).toEqual([['a@1.0.0'], [], 1]);
  });
});

describe('an edit that breaks the code', () => {
  const manifest = { 'a/skill.yaml': 'description: A.' };
  const node = {
    ...manifest,
    'a/exec.ts': 'import { one } from "./lib/util"; export const run = (): number => one;',
    'a/lib/util.ts': 'import one from "../data.json"; export { one };',
    'a/data.json': '1',
    'a/validator.js': 'exports.validate = () => {}; return;',
  };
  const python = {
    ...manifest,
    'a/exec.py': 'from lib import (\n  util,  # helpers\n)\ndef run(): pass',
    'a/lib/util.py': 'from .deep import one',
    'a/lib/deep.py': 'one = 1',
  };
  const scripts = {
    ...guide('a'),
    'a/scripts/go.py': 'print(1)',
    'a/assets/template.js': 'const a = <%= a %>;',
  };

  test.each([
    [node, 'exec.ts', '\nexport function run() {', '2 The file has a syntax error'],
    [node, 'exec.ts', '', '1 The file does not export a function named run'],
    [node, 'lib/util.ts', 'export const = 1', '1 The file has a syntax error'],
    [node, 'data.json', '{', '1 The file has a syntax error'],
    [node, 'validator.js', 'exports.validate = (', '1 The file has a syntax error'],
    [python, 'exec.py', '\ndef run()\n  pass', '2 The file has a syntax error'],
    [python, 'lib/deep.py', 'one = (', '1 The file has a syntax error'],
    [scripts, 'scripts/go.py', 'print(1', '1 The file has a syntax error'],
  ])('is listed, and the last good version serves: %#', async (files, path, code, problem) => {
    const { skill, write, problems } = await open(files);
    const before = skill('a');
    await write({ [`a/${path}`]: code });
    expect(skill('a')).toBe(before);
    expect(problems()).toEqual([
      expect.stringContaining(`a/${path}:${problem}`),
      expect.stringMatching(/still served/),
    ]);
    await write({ ...files, 'a/notes.txt': 'Fixed.' });
    expect([skill('a').source.files.includes('notes.txt'), problems()]).toEqual([true, []]);
  });

  test('is listed if it was made before the start, until it is fixed', async () => {
    const { folders, write, problems } = await open({ ...node, 'a/lib/util.ts': 'export const = 1' });
    await folders.checkStartupCode();
    expect(problems()).toEqual([expect.stringContaining('a/lib/util.ts:1 The file has a syntax error')]);
    await write(node);
    expect(problems()).toEqual([]);
  });

  test('does not count if nothing imports the file, or a script never parsed', async () => {
    const { write, problems, skill } = await open({ ...scripts, ...versioned('b', '1') });
    await write({ 'a/assets/template.js': 'let a = <%= b %>;', 'a/old.py': 'print "a"', 'b/draft.js': '{' });
    expect([problems(), skill('b').source.files]).toEqual([[], expect.arrayContaining(['draft.js'])]);
  });

  test('in a new version leaves the current one serving', async () => {
    const { folders, write, refs, problems } = await open(versioned('a', '1'));
    await write(versioned('a', '2', 'a_v2', 'export const run = ('));
    expect([refs(), folders.current.broken, problems().length]).toEqual([['a@1.0.0'], [], 1]);
  });
});

describe('watching', () => {
  test('detects new folders, nested edits, renames and removals', async () => {
    const { root, refs, skill } = await open(versioned('a', '1'), { watch: true });
    writeFiles(root, versioned('b', '1', 'team/new/b'));
    await expect.poll(refs).toEqual(['a@1.0.0', 'b@1.0.0']);
    writeFiles(root, { 'team/new/b/lib/deep/x.js': '' });
    await expect.poll(() => skill('b').source.files).toContain('lib/deep/x.js');
    renameSync(join(root, 'team'), join(root, 'moved'));
    await expect.poll(() => skill('b').source.folder).toBe(join(root, 'moved/new/b'));
    writeFiles(root, { 'registry.json': '{"b": "moved/new/b"}' });
    await expect.poll(refs).toEqual(['b@1.0.0']);
    writeFiles(root, { 'registry.json': null, moved: null });
    await expect.poll(refs).toEqual(['a@1.0.0']);
  });

  test("an editor's save and a replaced folder are each loaded as one change, with no gap", async () => {
    const { root, refs, folders } = await open(
      { ...versioned('a', '1'), ...versioned('b', '1') },
      { watch: true },
    );
    const seen: string[] = [];
    folders.onChange(() => seen.push(refs().join()));
    writeFiles(root, { 'a/skill.yaml.tmp': 'id: a\nversion: 2', 'a/skill.yaml': null });
    renameSync(join(root, 'a/skill.yaml.tmp'), join(root, 'a/skill.yaml'));
    await expect.poll(() => seen).toHaveLength(1);
    const next = writeFiles(tempFolder(), { ...versioned('a', '3'), ...versioned('b', '3') });
    rmSync(root, { recursive: true });
    cpSync(next, root, { recursive: true });
    await expect.poll(() => seen).toHaveLength(2);
    writeFiles(root, versioned('b', '4'));
    await expect.poll(() => seen).toEqual(['a@2.0.0,b@1.0.0', 'a@3.0.0,b@3.0.0', 'a@3.0.0,b@4.0.0']);
  });

  test('detects changes that send no event: a root that appears, and a swapped link', async () => {
    const top = writeFiles(tempFolder(), { ...versioned('a', '1', 'r1/a'), ...versioned('a', '2', 'r2/a') });
    const { refs, problems } = await open({}, { top, roots: [join(top, 'later/current')], watch: true });
    expect(problems()).toEqual([expect.stringMatching(/no such folder/)]);
    mkdirSync(join(top, 'later'));
    for (const release of [1, 2]) {
      symlinkSync(`../r${release}`, join(top, 'later/next'));
      renameSync(join(top, 'later/next'), join(top, 'later/current'));
      await expect.poll(refs).toEqual([`a@${release}.0.0`]);
    }
    expect(problems()).toEqual([]);
  });

  test('running out of watches is logged once and counted', async () => {
    const lines: string[] = [];
    const telemetry = { log: pino({}, { write: (line) => void lines.push(line) }), metrics: new Registry() };
    const watches = new Watches(() => {}, telemetry, 1);
    for (const folder of [tempFolder(), tempFolder(), tempFolder()]) watches.renew(folder);
    expect(lines).toEqual([expect.stringContaining('by polling')]);
    expect(await telemetry.metrics.metrics()).toContain('skillhost_unwatched_folders 2');
    watches.remove(() => true);
  });
});
