import { existsSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { VersionStore } from '../../src/catalog/version-store.ts';
import { loadSkill } from '../../src/skill/load.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { open, versioned } from './open.ts';

test.each([
  ['small', ''],
  ['large', 'x'.repeat(2 ** 21)],
])(
  "a %s skill's snapshot holds what was loaded, whatever happened to the folder since",
  async (_size, asset) => {
    const { skill, root } = await open({ ...versioned('a', '1'), 'a/assets/big': asset });
    writeFiles(root, { 'a/exec.mjs': '// edited', 'a/assets': null });
    const snapshot = await skill('a').source.snapshot();
    expect(readFileSync(join(snapshot, 'exec.mjs'), 'utf8')).toBe('// first');
    expect((await loadSkill(snapshot)).skill?.digest).toBe(skill('a').digest);
  },
);

test('a snapshot loads as the skill that it was, though its folder has another name', async () => {
  const { skill } = await open({ 'plain_v1/skill.yaml': 'description: Plain.' });
  const { id, version, digest, source } = skill('plain');
  expect((await loadSkill(await source.snapshot(), { identity: { id, version } })).skill).toMatchObject({
    id,
    version,
    digest,
  });
});

test('services that share a data folder share a snapshot, and mend a damaged one', async () => {
  const first = await open(versioned('a', '1'));
  const second = await open({}, { top: first.top });
  const [path, same] = await Promise.all([first, second].map(({ skill }) => skill('a').source.snapshot()));
  expect(same).toBe(path);
  writeFileSync(join(path!, 'exec.mjs'), '');
  await (await open({}, { top: first.top })).skill('a').source.snapshot();
  expect(readFileSync(join(path!, 'exec.mjs'), 'utf8')).toBe('// first');
  expect(readdirSync(join(first.top, 'data/snapshots'))).toEqual([basename(path!)]);
});

test('a data folder that cannot be written fails the call and not the load, until it can be', async () => {
  const top = writeFiles(tempFolder(), { 'data/snapshots': 'a file in the way' });
  const { skill } = await open(versioned('a', '1'), { top });
  await expect(skill('a').source.snapshot()).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  writeFiles(top, { 'data/snapshots': null });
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
    await mine.keep('mine', contents, dataDir),
    await other.keep('other', contents, dataDir),
    await dead.keep('dead', contents, dataDir),
  ];
  for (const opener of openers) utimesSync(await opener(), 0, 0);
  const keptByOther = await (await other.keep('mine', contents, dataDir))();
  await other.sweep();
  await mine.sweep();
  expect(readdirSync(join(dataDir, 'snapshots')).sort()).toEqual(['mine', 'other']);
  expect(await openers[0]!()).toBe(keptByOther);
});

test('a snapshot that was deleted is made again, but never from other bytes', async () => {
  const { skill, top } = await open(versioned('a', '1'));
  const path = await skill('a').source.snapshot();
  writeFiles(top, { data: null });
  expect(await skill('a').source.snapshot()).toBe(path);
  expect(readFileSync(join(path, 'exec.mjs'), 'utf8')).toBe('// first');
  writeFiles(top, { data: null, 'skills/a/exec.mjs': '// edited' });
  await expect(skill('a').source.snapshot()).rejects.toMatchObject({ code: 'UNAVAILABLE' });
});
