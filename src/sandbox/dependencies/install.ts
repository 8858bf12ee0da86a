import { existsSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { lock } from 'proper-lockfile';
import type { Language, Skill } from '../../skill/skill.ts';
import { createLauncher } from '../confine/launcher.ts';
import { createPathGuard } from '../confine/path-guard.ts';
import {
  INSTALL_LIMITS,
  type InstallDir,
  installWithNpm,
  installWithPip,
  missingFromNode,
  missingFromPython,
  SCRATCH,
} from './package-managers.ts';
import { type Environment, Runtimes, type RuntimesOptions } from './runtimes.ts';

export interface InstallOptions extends RuntimesOptions {
  confine: boolean;
}

export interface Installation {
  language: Language;
  /** `present`: it was there already, or the runtime has all that the skill lists. */
  status: 'installed' | 'present';
}

const INSTALLERS = {
  node: { missing: missingFromNode, install: installWithNpm },
  python: { missing: missingFromPython, install: installWithPip },
};
export const LANGUAGES = ['node', 'python'] as const;
const LOCK_POLL_MS = 200;

/** Makes the environments that the skill declares. Throws `UNAVAILABLE` with the installer's reason. */
export async function installDependencies(
  skill: Skill,
  options: InstallOptions,
  runtimes = new Runtimes(options),
): Promise<Installation[]> {
  const installations: Installation[] = [];
  for (const language of LANGUAGES) {
    const environment = await runtimes.environmentOf(skill, language);
    if (!environment) continue;
    const fetched = await once(environment.folder, (staging) =>
      assemble(environment, staging, runtimes, options),
    );
    installations.push({ language, status: fetched ? 'installed' : 'present' });
  }
  return installations;
}

/** Of all the processes that want `folder`, one makes it and the others wait. It appears whole or not at all. */
async function once(folder: string, make: (staging: string) => Promise<boolean>): Promise<boolean> {
  if (existsSync(folder)) return false;
  await mkdir(dirname(folder), { recursive: true });
  let lost: Error | undefined;
  const release = await lock(folder, {
    realpath: false,
    stale: INSTALL_LIMITS.staleLockMs,
    retries: { retries: INSTALL_LIMITS.timeoutMs / LOCK_POLL_MS, factor: 1, minTimeout: LOCK_POLL_MS },
    onCompromised: (error) => (lost = error),
  });
  const staging = `${folder}.partial`;
  const clear = (): Promise<void> => rm(staging, { recursive: true, force: true });
  try {
    if (existsSync(folder)) return false;
    await clear();
    const fetched = await make(staging);
    if (lost) throw lost;
    await rename(staging, folder);
    return fetched;
  } finally {
    if (!lost) await clear().finally(release);
  }
}

async function assemble(
  { needs }: Environment,
  folder: string,
  runtimes: Runtimes,
  { confine, dataDir, env }: InstallOptions,
): Promise<boolean> {
  await mkdir(join(folder, SCRATCH), { recursive: true });
  // Only the files that the environment's name depends on: no other may shape what other skills share.
  for (const [path, content] of needs.files) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), content);
  }
  const runtime = await runtimes.base(needs.language);
  const launcher = await createLauncher({ confine, runDir: folder, hidden: [dataDir] });
  try {
    const workshop: InstallDir = {
      folder,
      needs,
      runtime,
      launcher,
      env,
      offLimits: createPathGuard({ dataDir, env }),
    };
    const installer = INSTALLERS[needs.language];
    const missing = await installer.missing(workshop);
    const fetches = needs.declared.length + missing.length > 0;
    if (fetches) await installer.install(workshop, missing);
    await rm(join(folder, SCRATCH), { recursive: true, force: true });
    return fetches;
  } finally {
    await launcher.close();
  }
}
