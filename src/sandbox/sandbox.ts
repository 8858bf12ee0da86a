import { existsSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Skill } from '../skill/skill.ts';
import { createLauncher, type LauncherOptions } from './confine/launcher.ts';
import { Runtimes } from './dependencies/runtimes.ts';
import { RunFolder, withStagedFiles } from './folders.ts';
import type { Launcher } from './launch.ts';
import type { CapacityOptions } from './pool/capacity.ts';
import { Fleet } from './pool/fleet.ts';
import { acquireLease, type LeaseRequest, type WorkerLease } from './pool/lease.ts';
import { Pool } from './pool/pool.ts';
import { removeStaleModules } from './program/modules.ts';
import {
  buildProgram,
  type Program,
  type ProgramKind,
  programKindOf,
  type ProgramSources,
  spareLaunch,
} from './program/program.ts';
import { baseTemplate } from './program/python.ts';
import type { Task, TaskResult } from './task.ts';

export interface SandboxOptions extends CapacityOptions, Pick<LauncherOptions, 'confine' | 'supervisor'> {
  dataDir: string;
  /** The source of the variables that skills are granted. */
  env: NodeJS.ProcessEnv;
  idleSeconds?: number;
  /** The number of cores that pools scale to. By default, all that this process may use. */
  cores?: number;
  /** The skill root folders, which workers must not be able to read, wherever they are. */
  hidden?: readonly string[];
  telemetry: Telemetry;
}

/** A skill's pool for each kind of program. It is a promise while the program is being built. */
type SkillPools = Partial<Record<ProgramKind, Pool | Promise<Pool>>>;

const MODULE_CLEANUP_MS = 600_000;

export async function openSandbox(options: SandboxOptions): Promise<Sandbox> {
  const run = await RunFolder.open(options.dataDir, options.telemetry.log);
  try {
    const dataDir = await realpath(options.dataDir);
    const hidden = [dataDir, ...(options.hidden ?? [])];
    const [launcher] = await Promise.all([
      createLauncher({ ...options, runDir: run.path, hidden, log: options.telemetry.log }),
      removeStaleModules(modulesDir(dataDir), run),
    ]);
    return new Sandbox({ ...options, dataDir }, run, launcher);
  } catch (error) {
    await run.close();
    throw error;
  }
}

/** Runs skill code in worker processes. */
export class Sandbox {
  readonly confined: boolean;
  readonly runtimes: Runtimes;
  readonly isFromWorker: Launcher['isFromWorker'];
  readonly #sources: ProgramSources;
  readonly runFolder: RunFolder;
  readonly #launcher: Launcher;
  readonly #fleet: Fleet;
  /** By owner and `Program.key`. */
  readonly #pools = new Map<string, Pool>();
  // These caches let a call find its pool without building the program again.
  readonly #withEffects = new WeakMap<Skill, Map<string, SkillPools>>();
  readonly #withoutEffects = new WeakMap<Skill, Map<string, SkillPools>>();
  readonly #cleanupTimer: NodeJS.Timeout;
  #closed: Failure | undefined;

  constructor(options: SandboxOptions, run: RunFolder, launcher: Launcher) {
    const { dataDir, env, cores = availableParallelism() } = options;
    const { log, metrics } = options.telemetry;
    const { confined } = launcher;
    this.confined = confined;
    this.runtimes = new Runtimes({ dataDir, env });
    this.#sources = { runtimes: this.runtimes, env, confined, modulesDir: modulesDir(dataDir), run };
    this.runFolder = run;
    this.#launcher = launcher;
    this.isFromWorker = launcher.isFromWorker;
    this.#fleet = new Fleet({ ...options, cores, launcher, runFolder: run, log, metrics });
    const cleanUp = (): void => void removeStaleModules(modulesDir(dataDir), run);
    this.#cleanupTimer = setInterval(cleanUp, MODULE_CLEANUP_MS).unref();
  }

  /** Starts a spare Node process and the Python template, so that a first call need not wait for them. */
  warmUp(): void {
    void this.runtimes
      .base('node')
      .then((node) => this.#closed ?? this.#fleet.spares.enable(spareLaunch(node)));
    this.runtimes.python().then(
      ({ executable }) => this.#launcher.warmUp(executable, baseTemplate(this.confined)!),
      () => {},
    );
  }

  /** Runs a task in any worker of its skill's pool. Rejects with a `Failure`. */
  run(task: Task): Promise<TaskResult> {
    const pool = this.#poolsOf(task)[programKindOf(task)];
    if (!pool || pool instanceof Promise || !isUsable(pool) || task.files?.length)
      return this.#prepareAndRun(task);
    return pool.run(task);
  }

  /** Starts a worker for the caller's exclusive use, until it is released. Rejects with a `Failure`. */
  async acquire(request: LeaseRequest, program?: Program): Promise<WorkerLease> {
    try {
      program ??= await this.#buildProgram(request);
      if (this.#closed) throw this.#closed;
      return await acquireLease(request, program, this.#fleet, this.runFolder);
    } catch (error) {
      throw this.#closed ?? Failure.from(error);
    }
  }

  /** Kills every worker. Calls that are still running fail. */
  async close(): Promise<void> {
    this.#closed = new Failure('UNAVAILABLE', 'The service is shutting down.');
    clearInterval(this.#cleanupTimer);
    await this.#fleet.close(this.#closed);
    await Promise.all([this.#launcher.close(), this.runFolder.close()]);
  }

  async #prepareAndRun(task: Task): Promise<TaskResult> {
    try {
      return await withStagedFiles(this.runFolder, task.files, async (stagedFolder) => {
        const pool = await this.#findPool(task);
        if (this.#closed) throw this.#closed;
        return pool.run(task, stagedFolder);
      });
    } catch (error) {
      throw this.#closed ?? Failure.from(error);
    }
  }

  async #findPool(task: Task): Promise<Pool> {
    const [pools, kind] = [this.#poolsOf(task), programKindOf(task)];
    const cached = pools[kind];
    if (cached instanceof Promise || (cached && isUsable(cached))) return cached;
    pools[kind] = this.#buildProgram(task).then((program) => this.#poolFor(program, task));
    try {
      return (pools[kind] = await pools[kind]);
    } catch (error) {
      pools[kind] = undefined;
      throw error;
    }
  }

  #poolFor(program: Program, task: Task): Pool {
    const [owner, byOwner] = [poolOwner(task), this.#poolsByOwner(task)];
    const key = `${owner} ${program.key}`;
    let pool = this.#pools.get(key);
    if (pool) return pool;
    this.#expireEarlierEdits(program.skill);
    pool = new Pool(program, task.call.caller, this.#fleet, () => {
      this.#pools.delete(key);
      byOwner.delete(owner);
    });
    this.#pools.set(key, pool);
    return pool;
  }

  /** Only calls under way, and agents that are pinned to it, can still need a skill as it was before an edit. */
  #expireEarlierEdits({ id, version, digest }: Skill): void {
    for (const pool of this.#pools.values()) {
      const { skill } = pool.program;
      if (skill.id === id && skill.version === version && skill.digest !== digest) pool.supersede();
    }
  }

  #poolsOf(task: Task): SkillPools {
    const [owner, byOwner] = [poolOwner(task), this.#poolsByOwner(task)];
    let pools = byOwner.get(owner);
    if (!pools) byOwner.set(owner, (pools = {}));
    return pools;
  }

  #poolsByOwner({ skill, call }: Task): Map<string, SkillPools> {
    const cache = call.effectsAllowed ? this.#withEffects : this.#withoutEffects;
    let byOwner = cache.get(skill);
    if (!byOwner) cache.set(skill, (byOwner = new Map<string, SkillPools>()));
    return byOwner;
  }

  #buildProgram(request: LeaseRequest): Promise<Program> {
    return buildProgram(request.skill, programKindOf(request), request.call.effectsAllowed, this.#sources);
  }
}

/** The caller that a task's workers belong to. A `fresh` worker runs one call, so its pool can serve everyone. */
function poolOwner({ skill, call }: Task): string {
  return skill.isolation === 'warm' ? call.caller.owner : '';
}

function isUsable({ health, program }: Pool): boolean {
  return health === 'ok' && !program.missingFolders.some(existsSync);
}

function modulesDir(dataDir: string): string {
  return join(dataDir, 'cache/modules');
}
