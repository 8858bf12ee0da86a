import { hash } from 'node:crypto';
import { realpath, stat } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { builtFile, packageRoot } from '../../core/files.ts';
import { stringifyJson } from '../../core/json.ts';
import { MB } from '../../core/units.ts';
import type { ScriptConfig, WorkerSetup } from '../../guest/protocol.ts';
import { DEFAULT_MEMORY_BYTES } from '../../skill/load.ts';
import type { Language, Skill, SourceFile } from '../../skill/skill.ts';
import { BACKSTOP } from '../confine/limits.ts';
import type { Runtime, Runtimes } from '../dependencies/runtimes.ts';
import type { RunFolder } from '../folders.ts';
import type { LaunchOptions } from '../launch.ts';
import { CALL_LIMITS, WORKER_LIMITS } from '../limits.ts';
import { expandConfig, grantedVariables, secretMask } from '../secrets.ts';
import type { Task } from '../task.ts';
import { type Modules, buildModules } from './modules.ts';
import { baseTemplate, handlerImports, isPythonScript, pythonEnv, scriptImports } from './python.ts';

/** A handler or validator in that language, one script of an Agent Skill, or an MCP server. */
export type ProgramKind = Language | 'mcp' | `script:${string}`;

/** Everything that is fixed when a worker starts. Programs with the same `key` can share workers. */
export interface Program {
  readonly key: string;
  readonly skill: Skill;
  /** How many calls one worker runs concurrently. */
  readonly slots: number;
  readonly launch: Omit<LaunchOptions, 'cwd' | 'write'>;
  readonly setup: Omit<WorkerSetup, 'root'>;
  /** If set, its workers' folders must be inside this one. */
  readonly parentFolder?: string;
  /** Whether the sandbox blocks sockets. */
  readonly offline: boolean;
  /** The folders of declared packages that are not installed. When one appears, the program is out of date. */
  readonly missingFolders: readonly string[];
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
const SCRIPT_RULES = { outputBytes: 8 * MB, lingerMs: 250, cacheFolders: ['.cache', '.npm', '__pycache__'] };
const GUEST = builtFile('guest');
const PYTHON_SCRIPT_HANDLER = 'python/skillhost/_worker/script.py';
// `type` is deliberately removed from a skill's package.json (see modules.ts).
const NODE_FLAGS = ['--disable-warning=MODULE_TYPELESS_PACKAGE_JSON'];

/** A script's task has the script's path as `input.script`. */
export function programKindOf({
  role,
  skill,
  input,
}: Pick<Task, 'role' | 'skill'> & Partial<Task>): ProgramKind {
  if (role === 'validator') return skill.validator!.language;
  if (role === 'mcp') return role;
  return (
    skill.implementation.entry?.language ??
    `script:${(input as { script?: string } | undefined)?.script ?? ''}`
  );
}

export async function buildProgram(
  skill: Skill,
  kind: ProgramKind,
  effects: boolean,
  { runtimes, env, confined, modulesDir, run }: ProgramSources,
): Promise<Program> {
  const script = kind.startsWith('script:') ? kind.slice('script:'.length) : undefined;
  const isScript = script !== undefined;
  // Any script may start either runtime.
  const [snapshot, node, python] = await Promise.all([
    skill.source.snapshot().then((path) => realpath(path)),
    kind === 'python' ? undefined : runtimes.for(skill, 'node'),
    kind === 'node' ? undefined : pythonFor(skill, kind !== 'python', runtimes),
  ]);
  const modules =
    node && (await buildModules({ skill, snapshot, nodeModules: node.nodeModules }, modulesDir, run));
  const codeDir = modules?.codeDir ?? snapshot;
  const runsPython = kind === 'python' || (!!script && (await isPythonScript(snapshot, script)));
  if (runsPython && !python)
    throw new Failure('UNAVAILABLE', `${script} needs Python 3, which is not installed.`);
  const variables = grantedVariables(skill, env);
  const { permissions, memoryBytes, isolation, inspectPort } = skill;
  const sourceMaps = !!modules && [...modules.outputs].some(([file, output]) => file !== output);
  const scriptFlags = [...NODE_FLAGS, ...(sourceMaps ? ['--enable-source-maps'] : [])];
  const { read, write } = permissions;
  const launch: Program['launch'] = {
    command: (runsPython ? python : node)!.command,
    args: runsPython
      ? [join(GUEST, 'python/worker.py'), ...(isScript ? ['scripts'] : [])]
      : [...NODE_FLAGS, ...(kind === 'mcp' ? [] : heapFlags(skill)), join(GUEST, 'node/worker.cjs')],
    env: {
      LANG: 'C.UTF-8',
      OPENBLAS_NUM_THREADS: String(BACKSTOP.blasThreads),
      ...(isScript && { NODE_OPTIONS: scriptFlags.join(' '), SKILL_DIR: codeDir, CLAUDE_SKILL_DIR: codeDir }),
      ...node?.env,
      ...(python && pythonEnv(python, isScript ? [snapshot] : [], confined)),
      ...variables,
    },
    read: [GUEST, join(packageRoot, 'package.json'), snapshot].concat(
      modules?.folder ?? [],
      node?.read ?? [],
      python?.read ?? [],
    ),
    granted: effects ? { read, write } : { read: [...read, ...write], write: [] },
    sockets: effects && (permissions.network === true || (kind === 'node' && inspectPort !== undefined)),
    unixSockets: permissions.browser ? 'browser' : isScript ? 'inert' : undefined,
    memoryBytes,
    fileBytes: CALL_LIMITS.folderBytes,
    template: runsPython ? baseTemplate(confined, variables) : undefined,
  };
  // A script needs exclusive use of the working directory.
  const slots = isolation === 'fresh' || isScript ? 1 : skill.concurrency;
  const pathOf = (file: SourceFile | undefined): string | undefined =>
    file?.language === kind ? join(codeDir, modules?.outputs.get(file.path) ?? file.path) : undefined;
  const config = isScript ? scriptConfig(snapshot, modules!) : expandConfig(skill.config, skill, env);
  const setup: Program['setup'] = {
    codeDir,
    entries: {
      handler: isScript
        ? join(GUEST, runsPython ? PYTHON_SCRIPT_HANDLER : 'node/script.js')
        : pathOf(skill.implementation.entry),
      validator: pathOf(skill.validator),
    },
    config: stringifyJson(config),
    concurrency: slots,
    sourceMaps,
    inspectPort,
    resultBytes: CALL_LIMITS.resultBytes,
    // Concurrent calls do not change `TMPDIR`, and a long call may still be using an old folder name, so
    // their names are never reused.
    folderNames: slots === 1 ? WORKER_LIMITS.folderNames : Number.MAX_SAFE_INTEGER,
  };
  if (kind === 'mcp') {
    setup.entries.handler = join(GUEST, 'node/mcp.js');
    setup.config = stringifyJson({ ...scriptConfig(snapshot, modules!), python: python?.command });
    setup.keepsChildren = true;
  }
  const mainFile = [skill.implementation.entry, skill.validator].find((file) => file?.language === kind);
  const imports = !launch.template
    ? []
    : await (isScript
        ? scriptImports(skill, snapshot, script)
        : handlerImports(skill, snapshot, mainFile!.path));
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
    imports,
  ]);
  const parentFolder =
    imports.length > 0 ? join(run.path, `t${hash('sha256', key).slice(0, 16)}`) : undefined;
  const eager = isScript || isolation === 'fresh';
  const preload = parentFolder && { imports, folder: parentFolder, eager, waitMs: skill.timeoutMs };
  return {
    key,
    skill,
    slots,
    launch: preload ? { ...launch, template: { ...launch.template!, preload } } : launch,
    setup,
    parentFolder,
    offline: confined && !launch.sockets,
    missingFolders: [node, python].flatMap((runtime) => runtime?.missingFolder ?? []),
    mask: secretMask(skill, env),
  };
}

/**
 * With a heap limit, V8 collects garbage before it exceeds the memory limit. The flag makes Node start a
 * third slower, so it is omitted for a process that serves one call or only starts scripts.
 */
function heapFlags({ memoryBytes, isolation, kind }: Skill): string[] {
  return isolation === 'fresh' || kind.runsScripts ? [] : heapLimit(memoryBytes);
}

/** How a Node worker is started for a skill with default settings, without that skill's code. */
export function spareLaunch(node: Runtime): Program['launch'] {
  return {
    command: node.command,
    args: [...NODE_FLAGS, ...heapLimit(DEFAULT_MEMORY_BYTES), join(GUEST, 'node/worker.cjs')],
    env: { LANG: 'C.UTF-8', ...node.env },
    read: [GUEST, join(packageRoot, 'package.json'), ...node.read],
    granted: { read: [], write: [] },
    sockets: false,
    memoryBytes: DEFAULT_MEMORY_BYTES,
    fileBytes: CALL_LIMITS.folderBytes,
  };
}

function heapLimit(memoryBytes: number): string[] {
  return [`--max-heap-size=${Math.max(NODE_OVERHEAD_MB, Math.floor(memoryBytes / MB) - NODE_OVERHEAD_MB)}`];
}

/** Shell and Node scripts still run on a machine without Python. */
async function pythonFor(
  skill: Skill,
  isOptional: boolean,
  runtimes: Runtimes,
): Promise<Runtime | undefined> {
  try {
    return await runtimes.for(skill, 'python');
  } catch (error) {
    if (isOptional && Failure.from(error).code === 'UNAVAILABLE') return undefined;
    throw error;
  }
}

function scriptConfig(snapshot: string, { codeDir, outputs }: Modules): ScriptConfig {
  const runnable = [...outputs].filter(([, output]) => /^(\.[cm]?js)?$/.test(extname(output)));
  const modules = Object.fromEntries(runnable.map(([file, output]) => [file, join(codeDir, output)]));
  return { root: codeDir, snapshot, modules, ...SCRIPT_RULES };
}
