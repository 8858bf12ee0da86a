import { execFile } from 'node:child_process';
import { accessSync, constants, existsSync, mkdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { promisify } from 'node:util';
import type { Settings } from '../app/settings.ts';
import { loadPolicy } from '../auth/policy.ts';
import { credentialNames } from '../sandbox/secrets.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { formatProblem, messageOf } from '../core/errors.ts';
import { LANDLOCK_ABI } from '../sandbox/confine/kernel/syscalls.ts';
import { ConfinementUnavailableError, createLauncher } from '../sandbox/confine/launcher.ts';
import { LANGUAGES } from '../sandbox/dependencies/install.ts';
import { findNpm } from '../sandbox/dependencies/package-managers.ts';
import { Runtimes } from '../sandbox/dependencies/runtimes.ts';
import type { Skill } from '../skill/skill.ts';

interface Check {
  name: string;
  /** `missing`: some skills or protections are unavailable. `failed`: the service would not start. */
  status: 'ok' | 'missing' | 'failed';
  detail: string;
}

interface DoctorReport {
  confined: boolean;
  landlock_abi: number | null;
  checks: Check[];
}

type WithCatalog = (run: (catalog: Catalog) => Promise<Check[]>) => Promise<Check[]>;

export async function diagnose(
  settings: Settings,
  env: NodeJS.ProcessEnv,
  withCatalog: WithCatalog,
): Promise<DoctorReport> {
  const runtimes = new Runtimes({ dataDir: settings.data, env });
  const { abi, checks: confinement } = await checkConfinement(settings.sandbox);
  const setup = await Promise.all(checkSetup(settings, env));
  const skills = setup.some(({ status }) => status === 'failed')
    ? []
    : await withCatalog((catalog) => checkSkills(catalog, runtimes, env)).catch((error): Check[] => [
        { name: 'service', status: 'failed', detail: messageOf(error) },
      ]);
  const tools = await Promise.all(checkTools(runtimes, env));
  return {
    confined: abi !== undefined,
    landlock_abi: abi ?? null,
    checks: [...confinement, ...tools, ...setup, ...skills],
  };
}

function checkSetup({ data, policy }: Settings, env: NodeJS.ProcessEnv): Promise<Check>[] {
  return [
    check('data folder', 'failed', () => {
      mkdirSync(data, { recursive: true, mode: 0o700 });
      accessSync(data, constants.W_OK);
      return data;
    }),
    check('policy', 'failed', () => {
      loadPolicy({ file: policy, dataDir: data, env });
      return policy ?? 'none: manifests may request any permission that is not always forbidden';
    }),
  ];
}

function checkTools(runtimes: Runtimes, env: NodeJS.ProcessEnv): Promise<Check>[] {
  return [
    check('node', 'missing', () => `${process.versions.node} at ${process.execPath}`),
    check('python', 'missing', () =>
      runtimes.python().then(({ version, executable }) => `${version} at ${executable}`),
    ),
    check(
      'npm',
      'missing',
      () => findNpm(env) ?? fail('not found; "skillhost deps" needs it for Node packages'),
    ),
    check('pip', 'missing', () =>
      runtimes
        .python()
        .then(({ executable }) => promisify(execFile)(executable, ['-I', '-m', 'pip', '--version']))
        .then(({ stdout }) => stdout.trim())
        .catch(() => fail('not found; "skillhost deps" needs it for Python packages')),
    ),
    check('model', 'missing', () =>
      env.SKILLHOST_MODEL_URL && env.SKILLHOST_MODEL
        ? env.SKILLHOST_MODEL
        : fail('model-backed skills need SKILLHOST_MODEL_URL and SKILLHOST_MODEL'),
    ),
  ];
}

async function checkSkills(
  { all, problems }: Catalog,
  runtimes: Runtimes,
  env: NodeJS.ProcessEnv,
): Promise<Check[]> {
  const errors = problems.filter(({ severity }) => severity === 'error');
  const checks: Check[] = [
    { name: 'skills', status: all.length > 0 ? 'ok' : 'missing', detail: `${all.length} loaded` },
    ...errors.map((problem): Check => ({
      name: 'skills',
      status: 'missing',
      detail: formatProblem(problem),
    })),
  ];
  for (const skill of all) {
    const name = `${skill.id}@${skill.version}`;
    const unset = credentialNames(skill).env.filter((variable) => env[variable] === undefined);
    if (unset.length > 0) checks.push({ name, status: 'missing', detail: `not set: ${unset.join(', ')}` });
    const packages = await check(name, 'missing', () => checkPackages(skill, runtimes));
    if (packages.status !== 'ok') checks.push(packages);
  }
  return checks;
}

async function checkPackages(skill: Skill, runtimes: Runtimes): Promise<string> {
  for (const language of LANGUAGES) {
    const environment = await runtimes.environmentOf(skill, language);
    if (environment && !existsSync(environment.folder))
      fail(`its ${language} packages are not installed: run "skillhost deps ${skill.id}@${skill.version}"`);
  }
  return 'installed';
}

function fail(detail: string): never {
  throw new Error(detail);
}

/** Starts a real confined process, and reports what this kernel enforces. */
async function checkConfinement(sandbox: 'on' | 'off'): Promise<{ abi?: number; checks: Check[] }> {
  const unconfined = 'skills run with the full permissions of your user';
  const notConfined = (status: Check['status'], detail: string) => ({
    checks: [{ name: 'sandbox', status, detail }],
  });
  if (sandbox === 'off') return notConfined('missing', `off: ${unconfined}`);
  try {
    const launcher = await createLauncher({ confine: true, runDir: tmpdir() });
    await launcher.close();
    return { abi: launcher.landlockAbi, checks: describeEnforcement(launcher.landlockAbi ?? 0) };
  } catch (error) {
    if (!(error instanceof ConfinementUnavailableError)) throw error;
    return notConfined('failed', `${error.reason}. With "skillhost serve --sandbox off", ${unconfined}`);
  }
}

function describeEnforcement(abi: number): Check[] {
  const mechanism = (needed: number): string => (abi >= needed ? 'Landlock' : 'seccomp');
  const enforced = {
    sandbox: `on: Landlock ABI ${abi} and seccomp, verified by a test launch`,
    files: `only the skill's own files and granted paths (Landlock; truncation by ${mechanism(LANDLOCK_ABI.truncate)})`,
    sockets: 'only with network: true; Unix sockets never reach the host (seccomp)',
    signals: `only to the skill's own processes (${mechanism(LANDLOCK_ABI.scopes)})`,
    processes: 'one process group per worker, killed with the worker; no capabilities (seccomp)',
    limits: 'memory, processes and disk are polled, with kernel limits as a fallback',
  };
  const checks = Object.entries(enforced).map(([name, detail]): Check => ({ name, status: 'ok', detail }));
  if (abi >= LANDLOCK_ABI.refer) return checks;
  const detail = 'before Linux 5.19, a skill cannot rename a file into another folder';
  return [...checks, { name: 'renaming', status: 'missing', detail }];
}

/** Runs one check. The detail is the result of `run`, or its error message with `statusOnError`. */
async function check(
  name: string,
  statusOnError: Check['status'],
  run: () => string | Promise<string>,
): Promise<Check> {
  try {
    return { name, status: 'ok', detail: await run() };
  } catch (error) {
    return { name, status: statusOnError, detail: messageOf(error) };
  }
}
