/** Runs what is being imported as a temporary skill, so that none of its code runs outside the sandbox. */
import { resolve } from 'node:path';
import type { Admit } from '../catalog/assemble.ts';
import { writeContents } from '../catalog/version-store.ts';
import { Failure } from '../core/errors.ts';
import { withTempFolder } from '../core/files.ts';
import { type JsonObject, stringifyJson } from '../core/json.ts';
import { SKILL_KINDS } from '../kinds/kinds.ts';
import type { SessionServices } from '../kinds/mcp/sessions.ts';
import { installDependencies, type InstallOptions } from '../sandbox/dependencies/install.ts';
import { loadSkill } from '../skill/load.ts';
import type { Skill } from '../skill/skill.ts';
import type { Files } from './sources.ts';

export interface ImportServices extends SessionServices, InstallOptions {
  admit: Admit;
}

/** What the command line gives to the imported code: further files, and grants. */
export interface CodeOptions {
  copy?: string[];
  read?: string[];
  write?: string[];
  network?: boolean;
  env?: string[];
}

/** Loads a folder with this manifest and these files, applies the policy, installs its packages, and runs `work`. */
export function withTrialSkill<Result>(
  { manifest, files }: { manifest: JsonObject; files: Files },
  services: ImportServices,
  work: (skill: Skill) => Promise<Result>,
): Promise<Result> {
  return withTempFolder(async (folder) => {
    const all = Object.entries({ ...files, 'skill.yaml': stringifyJson(manifest) });
    await writeContents(folder, new Map(all.map(([path, content]) => [path, Buffer.from(content)])));
    const loaded = await loadSkill(folder, { kinds: SKILL_KINDS });
    const { skill, problems } = loaded.skill ? services.admit(loaded.skill) : loaded;
    const errors = problems.filter(({ severity }) => severity === 'error').map(({ message }) => message);
    if (!skill) throw new Failure('INVALID_PARAMS', `Nothing was imported: ${errors.join('; ')}`);
    await installDependencies(skill, services);
    return work(skill);
  });
}

/** The manifest's `permissions`, or undefined if nothing is granted. */
export function permissionsOf({
  read = [],
  write = [],
  network,
  env = [],
}: CodeOptions): JsonObject | undefined {
  const absolute = (paths: string[]): string[] => paths.map((path) => resolve(path));
  const lists = Object.entries({ read: absolute(read), write: absolute(write), env });
  const granted = [...lists.filter(([, list]) => list.length > 0), ...(network ? [['network', true]] : [])];
  return granted.length > 0 ? (Object.fromEntries(granted) as JsonObject) : undefined;
}
