import { existsSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { VersionStore } from '../../src/catalog/version-store.ts';
import { SKILL_KINDS } from '../../src/kinds/kinds.ts';
import { loadSkill } from '../../src/skill/load.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { open, versioned } from './open.ts';

test.each([
  ['small', ''],
  ['large', 'x'.repeat(2 ** 21)],
])(
  "a %s skill's snapshot has the files that were loaded, even if the folder has changed since",
  async (_size, asset) => {
    const { skill, root } = await open({ ...versioned('a', '1'), 'a/assets/big': asset });
    writeFiles(root, { 'a/exec.mjs': '// edited', 'a/assets': null });
    const snapshot = await skill('a').source.snapshot();
    expect(readFileSync(join(snapshot, 'exec.mjs'), 'utf8')).toBe('export const run = () => 1;');
    expect((await loadSkill(snapshot, { kinds: SKILL_KINDS })).skill?.digest).toBe(skill('a').digest);
  },
);

test('a snapshot loads as the same skill, although its folder has a different name', async () => {
  const { skill } = await open({ 'plain_v1/skill.yaml': 'description: Plain.' });
  const { id, version, digest, source } = skill('plain');
  expect(
    (await loadSkill(await source.snapshot(), { kinds: SKILL_KINDS, identity: { id, version } })).skill,
  ).toMatchObject({
    id,
    version,
    digest,
  });
});

test('services that share a data folder share a snapshot, and repair a damaged one', async () => {
  const first = await open(versioned('a', '1'));
  const second = await open({}, { top: first.top });
  const [path, same] = await Promise.all([first, second].map(({ skill }) => skill('a').source.snapshot()));
  expect(same).toBe(path);
  writeFileSync(join(path!, 'exec.mjs'), '');
  await (await open({}, { top: first.top })).skill('a').source.snapshot();
  expect(readFileSync(join(path!, 'exec.mjs'), 'utf8')).toBe('export const run = () => 1;');
  expect(readdirSync(join(first.top, 'data/versions'))).toEqual([basename(path!)]);
});

test('an unwritable data folder fails the call but not the load, until it becomes writable', async () => {
  const top = writeFiles(tempFolder(), { 'data/versions': 'a file in the way' });
  const { skill } = await open(versioned('a', '1'), { top });
  await expect(skill('a').source.snapshot()).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  writeFiles(top, { 'data/versions': null });
  expect(existsSync(await skill('a').source.snapshot())).toBe(true);
});

test('a sweep deletes only the snapshots that no process uses', async () => {
  const dataDir = tempFolder();
  const [mine, other, dead] = [
    new VersionStore(dataDir),
    new VersionStore(dataDir),
    new VersionStore(dataDir),
  ];
  const contents = new Map([['file', Buffer.from('x')]]);
  const openers = [
    await mine.add('mine', contents, dataDir),
    await other.add('other', contents, dataDir),
    await dead.add('dead', contents, dataDir),
  ];
  for (const opener of openers) utimesSync(await opener(), 0, 0);
  const sharedWithOther = await (await other.add('mine', contents, dataDir))();
  await other.sweep();
  await mine.sweep();
  expect(readdirSync(join(dataDir, 'versions')).sort()).toEqual(['mine', 'other']);
  expect(await openers[0]!()).toBe(sharedWithOther);
});

test('a deleted snapshot is written again, but never from changed files', async () => {
  const { skill, top } = await open(versioned('a', '1'));
  const path = await skill('a').source.snapshot();
  writeFiles(top, { data: null });
  expect(await skill('a').source.snapshot()).toBe(path);
  expect(readFileSync(join(path, 'exec.mjs'), 'utf8')).toBe('export const run = () => 1;');
  writeFiles(top, { data: null, 'skills/a/exec.mjs': '// edited' });
  await expect(skill('a').source.snapshot()).rejects.toMatchObject({ code: 'UNAVAILABLE' });
});

test('a sweep keeps a stored version until it is released, and a temporary folder while it is in use', async () => {
  const store = new VersionStore(tempFolder());
  const folder = await store.retain('stored', async (target) => void writeFiles(target, { file: 'x' }))();
  await store.withTempFolder(async (temp) => {
    for (const path of [folder, temp]) utimesSync(path, 0, 0);
    await store.sweep();
    expect([existsSync(folder), existsSync(temp)]).toEqual([true, true]);
  });
  store.release('stored');
  utimesSync(folder, 0, 0);
  await store.sweep();
  expect(readdirSync(store.root)).toEqual([]);
});

test("a sweep frees an older release's snapshots/ folder once no process uses it", async () => {
  const dataDir = writeFiles(tempFolder(), { 'snapshots/used/file': 'x', 'snapshots/unused/file': 'x' });
  const store = new VersionStore(dataDir);
  utimesSync(join(dataDir, 'snapshots/unused'), 0, 0);
  await store.sweep();
  expect(readdirSync(join(dataDir, 'snapshots'))).toEqual(['used']);
  utimesSync(join(dataDir, 'snapshots/used'), 0, 0);
  await store.sweep();
  expect(readdirSync(dataDir)).toEqual([]);
});

test('a folder and its stored version share one snapshot, which the database can restore', async () => {
  const s = await startService({ skills: versioned('a', '1') });
  onTestFinished(() => s.close());
  await s.admin('PUT', '/v1/skills/a/release', { stable: '1.0.0' });
  const { view, state } = s.service.registry.catalog;
  const inFolder = view.resolve('a');
  const stored = state.stored(inFolder)!;
  const path = await inFolder.source.snapshot();
  expect(await stored.source.snapshot()).toBe(path);
  expect(readdirSync(join(s.dataDir, 'versions'))).toEqual([inFolder.digest]);
  await s.write({ a: null });
  writeFiles(s.dataDir, { versions: null });
  expect(readFileSync(join(await stored.source.snapshot(), 'exec.mjs'), 'utf8')).toBe(
    'export const run = () => 1;',
  );
});
