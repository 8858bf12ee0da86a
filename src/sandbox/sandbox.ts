import { realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { Failure } from '../core/errors.ts';
import type { CallFile } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Skill } from '../skill/skill.ts';
import { createLauncher } from './confine/launcher.ts';
import { Runtimes } from './dependencies/runtimes.ts';
import { RunFolder, writeCallFiles } from './folders.ts';
import type { Launcher } from './launch.ts';
import { defaultMaxWorkers } from './limits.ts';
import { sandboxMetrics } from './metrics.ts';
import { Fleet } from './pool/fleet.ts';
import { Job } from './pool/job.ts';
import type { Pool } from './pool/pool.ts';
import { removeStaleModules } from './program/modules.ts';
import { buildProgram, type ProgramKind, type ProgramSources } from './program/program.ts';
import type { Task, TaskResult } from './task.ts';

export interface SandboxOptions {
  dataDir: string;
  confine: boolean;
  /** Where granted variables come from. */
  env: NodeJS.ProcessEnv;
  maxWorkers?: number;
  /** The skills roots, which a worker must not read wherever they lie. */
  hidden?: readonly string[];
  telemetry: Telemetry;
}

/** The pool for each way of running one skill, or the promise of it. */
type Places = Partial<Record<ProgramKind, Pool | Promise<Pool>>>;

const MODULES_SWEEP_MS = 600_000;

export async function openSandbox(options: SandboxOptions): Promise<Sandbox> {
  const run = await RunFolder.open(options.dataDir, options.telemetry.log);
  try {
    const dataDir = await realpath(options.dataDir);
    const hidden = [dataDir, ...(options.hidden ?? [])];
    const [launcher] = await Promise.all([
      createLauncher({ confine: options.confine, runDir: run.path, hidden }),
      removeStaleModules(modulesDir(dataDir), run),
    ]);
    return new Sandbox({ ...options, dataDir }, run, launcher);
  } catch (error) {
    await run.close();
    throw error;
  }
}

/** Runs skills' code in worker processes. */
export class Sandbox {
  readonly confined: boolean;
  readonly runtimes: Runtimes;
  readonly #sources: ProgramSources;
  readonly #fleet: Fleet;
  readonly #withEffects = new WeakMap<Skill, Places>();
  readonly #withoutEffects = new WeakMap<Skill, Places>();
  readonly #sweeper: NodeJS.Timeout;
  #closed: Failure | undefined;

  constructor({ dataDir, env, maxWorkers, telemetry }: SandboxOptions, run: RunFolder, launcher: Launcher) {
    const { confined } = launcher;
    this.confined = confined;
    this.runtimes = new Runtimes({ dataDir, env });
    this.#sources = { runtimes: this.runtimes, env, confined, modulesDir: modulesDir(dataDir), run };
    const metrics = sandboxMetrics(telemetry.metrics, () => this.#fleet);
    const around = { launcher, run, log: telemetry.log, metrics, invokers: new WeakSet() };
    this.#fleet = new Fleet(maxWorkers ?? defaultMaxWorkers(), around);
    this.#sweeper = setInterval(
      () => void removeStaleModules(modulesDir(dataDir), run),
      MODULES_SWEEP_MS,
    ).unref();
  }

  /** Rejects with a `Failure`. */
  run(task: Task): Promise<TaskResult> {
    const pool = this.#placesFor(task)[kindOf(task)];
    if (!pool || pool instanceof Promise || pool.standing !== 'sound' || task.files?.length)
      return this.#prepareAndRun(task, task.files ?? []);
    return submit(task, pool, undefined);
  }

  /** Ends every worker, and with them the calls that are still running. */
  async close(): Promise<void> {
    this.#closed = new Failure('UNAVAILABLE', 'The service is shutting down.');
    clearInterval(this.#sweeper);
    await this.#fleet.close(this.#closed);
    await Promise.all([this.#fleet.around.launcher.close(), this.#sources.run.close()]);
  }

  async #prepareAndRun(task: Task, files: readonly CallFile[]): Promise<TaskResult> {
    const { run } = this.#sources;
    const staged = files.length > 0 ? run.newPath('files') : undefined;
    try {
      if (staged) await writeCallFiles(staged, files);
      const pool = await this.#findPool(task);
      if (this.#closed) throw this.#closed;
      return await submit(task, pool, staged);
    } catch (error) {
      // No worker may have taken the files.
      if (staged) await run.remove(staged);
      throw this.#closed ?? Failure.from(error);
    }
  }

  async #findPool(task: Task): Promise<Pool> {
    const [places, kind] = [this.#placesFor(task), kindOf(task)];
    const known = places[kind];
    if (known instanceof Promise || known?.standing === 'sound') return known;
    const finding = buildProgram(task.skill, kind, task.call.effectsAllowed, this.#sources);
    places[kind] = finding.then((program) => this.#fleet.poolFor(program));
    try {
      return (places[kind] = await places[kind]);
    } catch (error) {
      places[kind] = undefined;
      throw error;
    }
  }

  #placesFor({ skill, call }: Task): Places {
    const known = call.effectsAllowed ? this.#withEffects : this.#withoutEffects;
    let places = known.get(skill);
    if (!places) known.set(skill, (places = {}));
    return places;
  }
}

function submit(task: Task, pool: Pool, staged: string | undefined): Promise<TaskResult> {
  const job = new Job(task, staged);
  pool.submit(job);
  return job.result;
}

function kindOf({ role, skill: { implementation, validator } }: Task): ProgramKind {
  if (role === 'validator') return validator!.language;
  return implementation.kind === 'code' ? implementation.entry.language : 'script';
}

function modulesDir(dataDir: string): string {
  return join(dataDir, 'cache/modules');
}
