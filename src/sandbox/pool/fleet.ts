import type { Logger } from 'pino';
import { Counter, Gauge, type Registry } from 'prom-client';
import type { Call, Caller } from '../../core/call.ts';
import type { Failure } from '../../core/errors.ts';
import { createHistogram } from '../../core/metrics.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { Skill } from '../../skill/skill.ts';
import type { RunFolder } from '../folders.ts';
import type { Launcher } from '../launch.ts';
import { CAPACITY, SCALING, WORKER_LIMITS } from '../limits.ts';
import { memoryOf } from '../proc.ts';
import type { Program } from '../program/program.ts';
import { Capacity, type CapacityOptions, type Usage } from './capacity.ts';
import type { PendingTask } from './in-flight.ts';
import { launchAt } from './link.ts';
import { MonitorSchedule } from './monitor.ts';
import { Spares } from './spares.ts';
import type { Worker, WorkerContext } from './worker.ts';

const SWEEP_MS = 1000;

/** Gets workers from the fleet and sends them tasks. A pool is one kind of holder, and a lease is another. */
export interface WorkerHolder {
  readonly program: Program;
  /** The caller that it needs its next worker for. That worker counts toward this caller's share. */
  readonly caller: Caller;
  readonly workers: readonly Worker[];
  /** Tasks that have not been sent to a worker. */
  readonly queue: readonly PendingTask[];
  /** The fleet may kill its idle workers to make room. */
  readonly isEvictable: boolean;
  /** It needs a worker for a sub-call of a call that already occupies one. */
  readonly isNested: boolean;
  /** It needs a worker only for shadow runs, which never take one from live traffic. */
  readonly isShadow: boolean;
  /** Its workers are killed after this long without a task. */
  readonly idleMs: number;
  /** Its request for a worker is granted. It must call `Fleet.remove` when that worker exits. */
  startWorker(context: WorkerContext): Worker;
  /** Its request for a worker is denied. */
  onDenied(): void;
  /** Called every second, to expire long waits. */
  sweep(nowMs: number): void;
  close(reason: Failure): void;
}

export interface FleetOptions extends CapacityOptions {
  idleSeconds?: number;
  cores: number;
  launcher: Launcher;
  runFolder: RunFolder;
  log: Logger;
  metrics: Registry;
}

/** What a worker is charged to its caller's share. */
interface Charge {
  readonly owner: string;
  bytes: number;
}

/** All worker processes. Keeps them within the capacity, and shares it fairly among callers, then among holders. */
export class Fleet {
  readonly holders = new Set<WorkerHolder>();
  readonly cores: number;
  /** How long pools keep an idle worker. */
  readonly idleMs: number;
  readonly log: Logger;
  readonly spares: Spares;
  /** How many tasks have finished in all pools. */
  results = 0;
  readonly #launcher: Launcher;
  readonly #capacity: Capacity;
  readonly #monitor: MonitorSchedule;
  readonly #context: WorkerContext;
  readonly #coldStarts: Counter<'skill'>;
  readonly #workers = new Map<Worker, Charge>();
  /** The memory that a worker of each skill was last seen to use. */
  readonly #workerBytes = new WeakMap<Skill, number>();
  /** Holders that want another worker, oldest request first. */
  readonly #requests = new Set<WorkerHolder>();
  readonly #sweepTimer = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  /** Until a second caller needs a worker, one that is not an agent may use them all. */
  hasSeveralCallers = false;
  #soleOwner: string | undefined;

  constructor(options: FleetOptions) {
    const { cores, metrics, launcher, runFolder, log } = options;
    this.cores = cores;
    this.idleMs = options.idleSeconds ? options.idleSeconds * 1000 : WORKER_LIMITS.idleMs;
    this.log = log;
    this.#launcher = launcher;
    this.#capacity = new Capacity(options);
    this.spares = new Spares(launcher, runFolder, () => this.#capacity.room(CAPACITY.assumedWorkerBytes));
    this.#monitor = new MonitorSchedule(cores);
    const { coldStarts, ...shared } = registerMetrics(metrics, this.#workers, this.holders, this.#capacity);
    this.#coldStarts = coldStarts;
    this.#context = {
      ...shared,
      startProcess: (program) => {
        const spare = this.spares.take(program);
        if (spare) return spare;
        const root = runFolder.newPath('w', program.parentFolder);
        return { program, root, folder: root, launched: launchAt(launcher, program.launch, root) };
      },
      runFolder,
      log,
      invokers: new WeakSet(),
      monitor: this.#monitor,
      onMeasured: (worker, bytes) => this.#onMeasured(worker, bytes),
    };
  }

  /** The most workers of this program that one pool, or all leases together, may hold. */
  shareCap(program: Program): number {
    return this.#capacity.share(this.#expectedBytes(program));
  }

  /** Whether an ancestor of `call` has used `ctx.invoke`, and so occupies a worker while it waits. */
  isNested({ parent }: Call): boolean {
    return parent !== undefined && (this.#context.invokers.has(parent) || this.isNested(parent));
  }

  requestWorker(holder: WorkerHolder): void {
    if (this.#requests.has(holder) && !holder.isNested) return;
    const { role, owner } = holder.caller;
    this.hasSeveralCallers ||= role === 'agent' || owner !== (this.#soleOwner ??= owner);
    this.#requests.add(holder);
    this.grantRequests();
  }

  cancelRequest(holder: WorkerHolder): void {
    this.#requests.delete(holder);
  }

  /** Starts requested workers: for nested calls first, then for the callers and holders with the fewest. */
  grantRequests(): void {
    if (this.#requests.size === 0) return;
    // Starting many more workers at once than there are cores would block the event loop and finish no sooner.
    let starts = this.cores;
    for (const { state, program } of this.#workers.keys())
      if (state === 'starting') starts -= coresToStart(program);
    if (starts <= 0) return;
    let exiting = this.#usage(({ state }) => state === 'killed').workers;
    const withoutIdle = new Set<string | undefined>();
    const rank = (holder: WorkerHolder): number => (holder.isNested ? -1 : this.#heldBy(holder.caller.owner));
    const ranked = [...this.#requests].sort(
      (a, b) => rank(a) - rank(b) || a.workers.length - b.workers.length,
    );
    for (const holder of ranked) {
      if (starts <= 0) return;
      // A caller that has used its share can only replace one of its own workers.
      const owner = this.#isWithinShare(holder) ? undefined : holder.caller.owner;
      if (owner === undefined && this.#hasRoom(holder)) this.#start(holder);
      else if (holder.isShadow) {
        this.cancelRequest(holder);
        holder.onDenied();
      } else if (exiting > 0) exiting--;
      else if (withoutIdle.has(owner) || !this.#evictIdle(owner)) {
        withoutIdle.add(owner);
        if (!this.#mayExceedCapacity(holder)) continue;
        this.#start(holder);
      }
      starts -= coresToStart(holder.program);
    }
  }

  /** Starts a worker ahead of need, but only if there is room and no holder is waiting for one. */
  startAhead(holder: WorkerHolder): void {
    if (this.#requests.size === 0 && this.#mayStart(holder)) this.#start(holder);
  }

  /** Call after `worker` has finished a task. Without room, a busy holder must give it up to a smaller one. */
  rebalance(holder: WorkerHolder, worker: Worker): void {
    if (this.#requests.size === 0 || worker.state !== 'serving') return;
    const blocked = [...this.#requests].filter((request) => !this.#mayStart(request));
    if (blocked.length === 0) return;
    const { owner } = this.#workers.get(worker)!;
    const usedTimeSlice = worker.inFlight.sinceMs - worker.readyMs > SCALING.timeSliceMs;
    const isStarved = ({ caller, workers }: WorkerHolder): boolean => {
      const lead =
        caller.owner === owner
          ? holder.workers.length - workers.length
          : this.#heldBy(owner) - this.#heldBy(caller.owner);
      return lead > 1 || (lead > 0 && workers.length === 0 && usedTimeSlice);
    };
    const starved = blocked.filter(isStarved).length;
    if (starved === 0 || holder.queue.length + worker.tasks.length === 0) return this.grantRequests();
    const exiting = this.#usage(({ state }) => state === 'killed' || state === 'draining').workers;
    if (exiting < Math.min(starved, this.cores)) worker.drain('evicted');
  }

  remove(worker: Worker): void {
    const { owner, bytes } = this.#workers.get(worker)!;
    this.#capacity.charge(owner, -1, -bytes);
    this.#workers.delete(worker);
    this.#monitor.remove(worker);
    this.grantRequests();
  }

  async close(reason: Failure): Promise<void> {
    clearInterval(this.#sweepTimer);
    for (const holder of this.holders) holder.close(reason);
    await Promise.all([this.spares.close(), ...[...this.#workers.keys()].map((worker) => worker.exited)]);
  }

  #start(holder: WorkerHolder): void {
    const charge = { owner: holder.caller.owner, bytes: this.#expectedBytes(holder.program) };
    this.#requests.delete(holder);
    const worker = holder.startWorker(this.#context);
    this.#workers.set(worker, charge);
    this.#capacity.charge(charge.owner, 1, charge.bytes);
    this.spares.trim();
    this.#coldStarts.inc({ skill: worker.program.skill.id });
  }

  #onMeasured(worker: Worker, measuredBytes: number): void {
    const charge = this.#workers.get(worker);
    if (!charge) return;
    // Before its first result, a worker is still growing to its usual size.
    const bytes = worker.finishedTasks > 0 ? measuredBytes : Math.max(measuredBytes, charge.bytes);
    this.#capacity.charge(charge.owner, 0, bytes - charge.bytes);
    this.#workerBytes.set(worker.program.skill, (charge.bytes = bytes));
  }

  #expectedBytes({ skill }: Program): number {
    return this.#workerBytes.get(skill) ?? CAPACITY.assumedWorkerBytes;
  }

  #heldBy(owner: string): number {
    return this.#capacity.usageOf(owner).workers;
  }

  #mayStart(holder: WorkerHolder): boolean {
    return this.#hasRoom(holder) && this.#isWithinShare(holder);
  }

  /** There is always room for the first worker. */
  #hasRoom({ program }: WorkerHolder): boolean {
    return this.#workers.size === 0 || this.#capacity.room(this.#expectedBytes(program)) > 0;
  }

  #isWithinShare({ caller: { owner }, isNested, program }: WorkerHolder): boolean {
    return (
      isNested || !this.hasSeveralCallers || this.#capacity.isWithinShare(owner, this.#expectedBytes(program))
    );
  }

  /**
   * For a nested call, workers that wait for a sub-call do not count. Otherwise they could all deadlock. They
   * still use memory, so when that is short only enough sub-calls run to keep the cores busy.
   */
  #mayExceedCapacity({ isNested, program }: WorkerHolder): boolean {
    if (!isNested) return false;
    const cap = this.#capacity.hasMemory(this.#expectedBytes(program)) ? Infinity : this.cores;
    return (
      this.#usage((worker) => !worker.waitsForSubCall).workers < Math.min(cap, this.#capacity.maxWorkers)
    );
  }

  /**
   * Kills the idle worker that is least likely to be missed: little used, long idle, and one of many that its
   * caller has. With `onlyOwner`, only that caller's workers are considered.
   */
  #evictIdle(onlyOwner?: string): boolean {
    const nowMs = monotonicMs();
    let victim: Worker | undefined;
    let lowest = Infinity;
    for (const holder of this.holders) {
      if (!holder.isEvictable || holder.queue.length > 0) continue;
      for (const worker of holder.workers) {
        if (!worker.isIdle) continue;
        const { owner } = this.#workers.get(worker)!;
        const idleMs = Math.max(1, nowMs - worker.inFlight.sinceMs);
        const value = Math.sqrt(1 + worker.finishedTasks) / idleMs / this.#heldBy(owner);
        if (value < lowest && (onlyOwner ?? owner) === owner) [victim, lowest] = [worker, value];
      }
    }
    victim?.kill('evicted');
    return victim !== undefined;
  }

  #sweep(): void {
    const nowMs = monotonicMs();
    for (const holder of this.holders) {
      holder.sweep(nowMs);
      for (const worker of holder.workers)
        if (worker.isIdle && nowMs - worker.inFlight.sinceMs > holder.idleMs) worker.kill('idle');
    }
    this.#monitor.checkIdle(nowMs);
    const helperBytes = this.#launcher.helperPids().map((pid) => memoryOf(pid).residentBytes);
    this.#capacity.refresh(helperBytes.reduce((sum, bytes) => sum + bytes, 0));
    this.spares.trim();
    this.#shrinkToFit();
    this.grantRequests();
  }

  /** Nested calls, growing workers and other programs can all leave too little room. No running call is stopped. */
  #shrinkToFit(): void {
    const isExiting = ({ state }: Worker): boolean => state === 'killed' || state === 'draining';
    while (this.#capacity.isExceeded() && this.#capacity.isExceeded(this.#usage(isExiting))) {
      if (this.#evictIdle()) continue;
      const [largest] = [...this.holders]
        .filter((holder) => holder.isEvictable && holder.workers.length > 1)
        .map((holder) => holder.workers.filter(({ state }) => state === 'serving'))
        .sort((a, b) => b.length - a.length);
      if (!largest || largest.length < 2) return;
      largest.at(-1)!.drain('evicted');
    }
  }

  #usage(matches: (worker: Worker) => boolean): Usage {
    const usage = { workers: 0, bytes: 0 };
    this.#workers.forEach(({ bytes }, worker) => {
      if (!matches(worker)) return;
      usage.workers++;
      usage.bytes += bytes;
    });
    return usage;
  }
}

function coresToStart({ launch }: Program): number {
  return 1 / (launch.template ? SCALING.forksPerCore : SCALING.startsPerCore);
}

function registerMetrics(
  registry: Registry,
  workers: ReadonlyMap<Worker, Charge>,
  holders: ReadonlySet<WorkerHolder>,
  capacity: Capacity,
): Pick<WorkerContext, 'kills' | 'observeQueueWait'> & { coldStarts: Counter<'skill'> } {
  const registers = [registry];
  new Gauge({
    name: 'skillhost_workers',
    help: 'Worker processes.',
    labelNames: ['state'],
    registers,
    collect() {
      const counts = { starting: 0, busy: 0, idle: 0 };
      for (const { state, isIdle } of workers.keys())
        if (state !== 'killed') counts[state === 'starting' ? state : isIdle ? 'idle' : 'busy']++;
      for (const [state, count] of Object.entries(counts)) this.set({ state }, count);
    },
  });
  new Gauge({
    name: 'skillhost_worker_memory_bytes',
    help: 'The memory that all workers use.',
    registers,
    collect() {
      this.set(capacity.total.bytes);
    },
  });
  new Gauge({
    name: 'skillhost_queue_depth',
    help: 'Calls waiting for a worker.',
    registers,
    collect() {
      this.set(0);
      for (const { queue } of holders) this.inc(queue.length);
      for (const { inFlight } of workers.keys()) this.inc(inFlight.waiting);
    },
  });
  return {
    coldStarts: new Counter({
      name: 'skillhost_cold_starts_total',
      help: 'Worker processes started.',
      labelNames: ['skill'],
      registers,
    }),
    kills: new Counter({
      name: 'skillhost_worker_kills_total',
      help: 'Worker processes ended.',
      labelNames: ['reason'],
      registers,
    }),
    observeQueueWait: createHistogram(
      registry,
      { name: 'skillhost_queue_wait_seconds', help: 'How long calls waited for a worker.' },
      [0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30],
    ),
  };
}
