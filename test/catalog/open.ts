import { join } from 'node:path';
import pino from 'pino';
import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { openSkillFolders, type SkillFoldersOptions } from '../../src/catalog/folders.ts';
import { VersionStore } from '../../src/catalog/version-store.ts';
import { SKILL_KINDS } from '../../src/kinds/kinds.ts';
import { codeSkill, type Files, tempFolder, writeFiles } from '../support/files.ts';

export function versioned(
  id: string,
  version: string,
  folder = id,
  code = 'export const run = () => 1;',
): Files {
  return codeSkill(id, code, `version: ${version}`, folder);
}

export function guide(name: string, folder = name, body = `Stored in ${folder}.`): Files {
  return { [`${folder}/SKILL.md`]: `---\nname: ${name}\ndescription: About ${name}.\n---\n${body}\n` };
}

export async function open(
  files: Files,
  { top = tempFolder(), ...options }: Partial<SkillFoldersOptions> & { top?: string } = {},
) {
  const root = writeFiles(join(top, 'skills'), files);
  const dataDir = options.dataDir ?? join(top, 'data');
  const folders = await openSkillFolders({
    roots: [root],
    dataDir,
    versionStore: new VersionStore(dataDir),
    kinds: SKILL_KINDS,
    watch: false,
    env: process.env,
    admit: (skill) => ({ skill, problems: [] }),
    telemetry: { log: pino({ level: 'silent' }), metrics: new Registry() },
    ...options,
  });
  onTestFinished(() => folders.close());
  return {
    top,
    root,
    folders,
    refs: () => folders.current.skills.map(({ id, version }) => `${id}@${version}`).sort(),
    skill: (id: string) => folders.current.skills.find((skill) => skill.id === id)!,
    problems: () =>
      folders.current.problems.map(
        ({ file, line, message }) => `${file.replace(`${root}/`, '')}:${line} ${message}`,
      ),
    write: (changes: Files) => (writeFiles(root, changes), folders.reload()),
  };
}
