import { join, relative } from 'node:path';
import { expect } from 'vitest';
import { SKILL_KINDS } from '../../src/kinds/kinds.ts';
import { loadSkill } from '../../src/skill/load.ts';
import { tempFolder, writeFiles, type Files } from '../support/files.ts';

export const HANDLER = { 'exec.js': 'export const run = () => ({});' };

/** Loads one folder. Each problem is formatted as `file:line severity: message`. */
export async function load(files: Files, name = 'sample') {
  const folder = writeFiles(join(tempFolder(), name), files);
  const loaded = await loadSkill(folder, { kinds: SKILL_KINDS });
  const problems = loaded.problems.map(
    ({ file, line, severity, message }) => `${relative(folder, file)}:${line} ${severity}: ${message}`,
  );
  return { ...loaded, folder, problems };
}

/** Loads a manifest and expects no problems. */
export async function skillOf(manifest: string | Buffer, files: Files = HANDLER, name?: string) {
  const { skill, problems } = await load({ 'skill.yaml': manifest, ...files }, name);
  expect(problems).toEqual([]);
  return skill!;
}

export async function problemsOf(manifest: string | Buffer, files: Files = HANDLER) {
  return (await load({ 'skill.yaml': manifest, ...files })).problems;
}
