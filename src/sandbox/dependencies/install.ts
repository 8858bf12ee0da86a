import { existsSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { lock } from 'proper-lockfile';
import { Failure } from '../../core/errors.ts';
import type { Language, Skill } from '../../skill/skill.ts';
import { createLauncher } from '../confine/launcher.ts';
import { createPathGuard } from '../confine/path-guard.ts';
import { INSTALL_LIMITS, type InstallDir, PACKAGE_MANAGERS, TEMP_FOLDER } from './package-managers.ts';
import { declarationsOf, type Requirements } from './requirements.ts';
import { type Environment, Runtimes, type RuntimesOptions } from './runtimes.ts';
import { pickVariables, variablesIn } from './settings.ts';

export interface InstallOptions extends RuntimesOptions {
  confine: boolean;
  /** Applies the operator's policy, which decides the variables that a skill's declarations may use. */
  admit: (skill: Skill) => { skill?: Skill };
}

export interface Installation {
  language: Language;
  /** `present`: the environment already existed, or the runtime has every package that the skill lists. */
  status: 'installed' | 'present';
}

export const LANGUAGES = ['node', 'python'] as const;
const LOCK_POLL_MS = 200;

/** Installs the packages that a skill declares. Throws `UNAVAILABLE` with the package manager's error. */
export async function installDependencies(
  skill: Skill,
  options: InstallOptions,
  runtimes = new Runtimes(options),
): Promise<Installation[]> {
  const installations: Installation[] = [];
  for (const language of LANGUAGES) {
    const environment = await runtimes.environmentOf(skill, language);
    if (!environment) continue;
    const installed = await createOnce(environment.folder, (staging) =>
      buildEnvironment(skill, environment, staging, runtimes, options),
    );
    installations.push({ language, status: installed ? 'installed' : 'present' });
  }
  return installations;
}

/**
 * Creates `folder` atomically under a file lock, so one process builds it while the others wait. Returns the
 * result of `build`, or false if the folder already exists.
 */
async function createOnce(folder: string, build: (staging: string) => Promise<boolean>): Promise<boolean> {
  if (existsSync(folder)) return false;
  await mkdir(dirname(folder), { recursive: true });
  let lockError: Error | undefined;
  const release = await lock(folder, {
    realpath: false,
    stale: INSTALL_LIMITS.staleLockMs,
    retries: { retries: INSTALL_LIMITS.timeoutMs / LOCK_POLL_MS, factor: 1, minTimeout: LOCK_POLL_MS },
    onCompromised: (error) => (lockError = error),
  });
  const staging = `${folder}.partial`;
  const removeStaging = (): Promise<void> => rm(staging, { recursive: true, force: true });
  try {
    if (existsSync(folder)) return false;
    await removeStaging();
    const installed = await build(staging);
    if (lockError) throw lockError;
    await rename(staging, folder);
    return installed;
  } finally {
    if (!lockError) await removeStaging().finally(release);
  }
}

/** Returns whether any package had to be installed. */
async function buildEnvironment(
  skill: Skill,
  { requirements }: Environment,
  folder: string,
  runtimes: Runtimes,
  options: InstallOptions,
): Promise<boolean> {
  const { confine, dataDir, env } = options;
  const variables = referencedVariables(skill, requirements, options);
  await mkdir(join(folder, TEMP_FOLDER), { recursive: true });
  // Copy only the files covered by the digest. Other skills share this environment, so no other file may
  // affect it.
  for (const [path, content] of requirements.files) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), content);
  }
  const runtime = await runtimes.base(requirements.language);
  const launcher = await createLauncher({ confine, runDir: folder, hidden: [dataDir] });
  try {
    const dir: InstallDir = {
      folder,
      requirements,
      runtime,
      launcher,
      env,
      variables,
      pathGuard: createPathGuard({ dataDir, env }),
    };
    const manager = PACKAGE_MANAGERS[requirements.language];
    const missing = await manager.findMissing(dir);
    const mustInstall = requirements.declared.length + missing.length > 0;
    if (mustInstall) await manager.install(dir, missing);
    await rm(join(folder, TEMP_FOLDER), { recursive: true, force: true });
    return mustInstall;
  } finally {
    await launcher.close();
  }
}

/** An installer can send a variable anywhere, so it gets only those that the policy would grant to the skill. */
function referencedVariables(
  skill: Skill,
  requirements: Requirements,
  { admit, env }: InstallOptions,
): Record<string, string> {
  const names = variablesIn(declarationsOf(requirements));
  const mayRead = (name: string): boolean =>
    !!admit({ ...skill, permissions: { ...skill.permissions, env: [name] } }).skill?.permissions.env.includes(
      name,
    );
  const denied = names.find((name) => !mayRead(name));
  if (denied !== undefined)
    throw new Failure('UNAVAILABLE', `The dependencies use \${${denied}}, which this skill may not read.`);
  return pickVariables(env, (name) => names.includes(name));
}
