import { realpath, stat } from 'node:fs/promises';
import { delimiter, extname, join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { builtFile, packageRoot } from '../../core/files.ts';
import { stringifyJson } from '../../core/json.ts';
import { MB } from '../../core/units.ts';
import type { ScriptConfig, WorkerSetup } from '../../guest/protocol.ts';
import type { Language, Skill, SourceFile } from '../../skill/skill.ts';
import { BACKSTOP } from '../confine/limits.ts';
import type { Runtime, Runtimes } from '../dependencies/runtimes.ts';
import type { RunFolder } from '../folders.ts';
import type { LaunchOptions } from '../launch.ts';
import { CALL_LIMITS, WORKER_LIMITS } from '../limits.ts';
import { expandConfig, grantedVariables, secretMask } from '../secrets.ts';
import { type Modules, modulesFor } from './modules.ts';

/** An Agent Skills script needs both runtimes. */
export type ProgramKind = Language | 'script';

/** All that is fixed when a worker starts. Calls whose programs have one `key` can share workers. */
export interface Program {
  readonly key: string;
  readonly skill: Skill;
  /** Calls that one worker runs at once. */
  readonly slots: number;
  readonly launch: Omit<LaunchOptions, 'cwd' | 'write'>;
  readonly setup: Omit<WorkerSetup, 'root'>;
  /** The kernel refuses it sockets. */
  readonly offline: boolean;
  readonly mask: (text: string) => string;
}

export interface ProgramSources {
  runtimes: Runtimes;
  env: NodeJS.ProcessEnv;
  confined: boolean;
  modulesDir: string;
  run: RunFolder;
}

const NODE_OWN_MB = 16;
const GUEST = builtFile('guest');
// A skill's files have no `type`, on purpose.
const NODE_FLAGS = ['--disable-warning=MODULE_TYPELESS_PACKAGE_JSON'];

export async function buildProgram(
  skill: Skill,
  kind: ProgramKind,
  effects: boolean,
  { runtimes, env, confined, modulesDir, run }: ProgramSources,
): Promise<Program> {
  const [snapshot, node, python] = await Promise.all([
    skill.source.snapshot().then((path) => realpath(path)),
    kind === 'python' ? undefined : runtimes.for(skill, 'node'),
    kind === 'node' ? undefined : pythonFor(skill, kind, runtimes),
  ]);
  const modules =
    node && (await modulesFor({ skill, snapshot, nodeModules: node.nodeModules }, modulesDir, run));
  const codeDir = modules?.codeDir ?? snapshot;
  const { permissions, memoryBytes, isolation } = skill;
  const { read, write } = permissions;
  const launch: Program['launch'] = {
    command: (node ?? python)!.command,
    args: node
      ? [...NODE_FLAGS, ...heapFlags(skill), join(GUEST, 'node/worker.js')]
      : [join(GUEST, 'python/worker.py')],
    env: {
      LANG: 'C.UTF-8',
      OPENBLAS_NUM_THREADS: String(BACKSTOP.blasThreads),
      ...(kind === 'script' && { NODE_OPTIONS: NODE_FLAGS.join(' ') }),
      ...node?.env,
      ...(python && pythonEnv(python, kind === 'script' ? [snapshot] : [], confined)),
      ...grantedVariables(skill, env),
    },
    read: [GUEST, join(packageRoot, 'package.json'), snapshot].concat(
      modules?.folder ?? [],
      node?.read ?? [],
      python?.read ?? [],
    ),
    granted: effects ? { read, write } : { read: [...read, ...write], write: [] },
    sockets: effects && permissions.network === true,
    memoryBytes,
    fileBytes: CALL_LIMITS.folderBytes,
  };
  // A script has the working directory to itself.
  const slots = isolation === 'fresh' || kind === 'script' ? 1 : skill.concurrency;
  const pathOf = (file: SourceFile | undefined): string | undefined =>
    file?.language === kind ? join(codeDir, modules?.outputs.get(file.path) ?? file.path) : undefined;
  const entry = skill.implementation.kind === 'code' ? skill.implementation.entry : undefined;
  const config =
    kind === 'script' ? scriptConfig(snapshot, modules!, python) : expandConfig(skill.config, skill, env);
  const setup: Program['setup'] = {
    codeDir,
    entries: {
      handler: kind === 'script' ? join(GUEST, 'node/script.js') : pathOf(entry),
      validator: pathOf(skill.validator),
    },
    config: stringifyJson(config),
    concurrency: slots,
    resultBytes: CALL_LIMITS.resultBytes,
    // Calls that share a worker leave `TMPDIR` alone, and one of them may outlast any round of names.
    folderNames: slots === 1 ? WORKER_LIMITS.folderNames : Number.MAX_SAFE_INTEGER,
  };
  // Rights cling to a folder and not to its name, so a snapshot that was made anew needs new workers.
  const { ino } = await stat(snapshot);
  const key = JSON.stringify([
    skill.id,
    skill.version,
    isolation,
    ino,
    node?.key,
    python?.key,
    launch,
    setup,
  ]);
  return {
    key,
    skill,
    slots,
    launch,
    setup,
    offline: confined && !launch.sockets,
    mask: secretMask(skill, env),
  };
}

/**
 * Told the limit, V8 collects garbage before that passes it. The flag slows Node's start by a third, so a
 * process that serves one call, or only starts scripts, does without.
 */
function heapFlags({ memoryBytes, isolation, implementation }: Skill): string[] {
  if (isolation === 'fresh' || implementation.kind === 'script') return [];
  return [`--max-heap-size=${Math.max(NODE_OWN_MB, Math.floor(memoryBytes / MB) - NODE_OWN_MB)}`];
}

/** Shell and Node scripts still run on a machine without Python. */
async function pythonFor(skill: Skill, kind: ProgramKind, runtimes: Runtimes): Promise<Runtime | undefined> {
  try {
    return await runtimes.for(skill, 'python');
  } catch (error) {
    if (kind === 'script' && Failure.from(error).code === 'UNAVAILABLE') return undefined;
    throw error;
  }
}

function pythonEnv(python: Runtime, roots: string[], confined: boolean): Record<string, string> {
  const shims = confined ? [join(GUEST, 'python/shims')] : [];
  const path = [...shims, ...roots, python.env.PYTHONPATH ?? []].flat();
  return {
    ...python.env,
    PYTHONPATH: path.join(delimiter),
    PYTHONUTF8: '1',
    PYTHONDONTWRITEBYTECODE: '1',
    // HOME is the worker's own folder, where a call could leave code for the next program to run.
    PYTHONNOUSERSITE: '1',
  };
}

function scriptConfig(
  root: string,
  { codeDir, outputs }: Modules,
  python: Runtime | undefined,
): ScriptConfig {
  const runnable = [...outputs].filter(([, output]) => /^(\.[cm]?js)?$/.test(extname(output)));
  const modules = Object.fromEntries(runnable.map(([file, output]) => [file, join(codeDir, output)]));
  return { root, python: python?.command ?? null, modules };
}
