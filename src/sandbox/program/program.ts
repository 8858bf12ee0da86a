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
import { type Modules, buildModules } from './modules.ts';

/** An Agent Skills script needs both runtimes. */
export type ProgramKind = Language | 'script';

/** Everything that is fixed when a worker starts. Programs with the same `key` can share workers. */
export interface Program {
  readonly key: string;
  readonly skill: Skill;
  /** How many calls one worker runs concurrently. */
  readonly slots: number;
  readonly launch: Omit<LaunchOptions, 'cwd' | 'write'>;
  readonly setup: Omit<WorkerSetup, 'root'>;
  /** Whether the sandbox blocks sockets. */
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

const NODE_OVERHEAD_MB = 16;
const GUEST = builtFile('guest');
// `type` is deliberately removed from a skill's package.json (see modules.ts).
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
    node && (await buildModules({ skill, snapshot, nodeModules: node.nodeModules }, modulesDir, run));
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
  // A script needs exclusive use of the working directory.
  const slots = isolation === 'fresh' || kind === 'script' ? 1 : skill.concurrency;
  const pathOf = (file: SourceFile | undefined): string | undefined =>
    file?.language === kind ? join(codeDir, modules?.outputs.get(file.path) ?? file.path) : undefined;
  const config =
    kind === 'script' ? scriptConfig(snapshot, modules!, python) : expandConfig(skill.config, skill, env);
  const setup: Program['setup'] = {
    codeDir,
    entries: {
      handler: kind === 'script' ? join(GUEST, 'node/script.js') : pathOf(skill.implementation.entry),
      validator: pathOf(skill.validator),
    },
    config: stringifyJson(config),
    concurrency: slots,
    resultBytes: CALL_LIMITS.resultBytes,
    // Concurrent calls do not change `TMPDIR`, and a long call may still be using an old folder name, so
    // their names are never reused.
    folderNames: slots === 1 ? WORKER_LIMITS.folderNames : Number.MAX_SAFE_INTEGER,
  };
  // Landlock rules apply to inodes, not paths, so a recreated snapshot needs new workers.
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
 * With a heap limit, V8 collects garbage before it exceeds the memory limit. The flag makes Node start a
 * third slower, so it is omitted for a process that serves one call or only starts scripts.
 */
function heapFlags({ memoryBytes, isolation, kind }: Skill): string[] {
  if (isolation === 'fresh' || kind.runsScripts) return [];
  return [`--max-heap-size=${Math.max(NODE_OVERHEAD_MB, Math.floor(memoryBytes / MB) - NODE_OVERHEAD_MB)}`];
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
    // HOME is the worker's writable folder, where one call could leave code that a later process imports.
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
