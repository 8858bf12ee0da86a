import type { Logger } from 'pino';
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { Call } from '../../core/call.ts';
import type { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { RunFolder } from '../folders.ts';
import type { Launcher } from '../launch.ts';
import { SCALING, WORKER_LIMITS } from '../limits.ts';
import type { PendingTask } from './in-flight.ts';
import { isRunnable, lowerPriority } from './monitor.ts';
import type { Worker, WorkerContext } from './worker.ts';

const SWEEP_MS = 1000;

/** Gets workers from the fleet and sends them tasks. A pool is one kind of holder, and a lease is another. */
export interface WorkerHolder {
  readonly workers: readonly Worker[];
  /** Tasks that have not been sent to a worker. */
  readonly queue: readonly PendingTask[];
  /** The fleet may kill its idle workers to make room. */
  readonly isEvictable: boolean;
  /** It needs a worker for a sub-call of a call that already occupies one. */
  readonly isNested: boolean;
  /** It needs a worker only for shadow runs, which never take one from live traffic. */
  readonly isShadow: boolean;
  /** Its request for a worker is granted. It must call `Fleet.remove` when that worker exits. */
  startWorker(context: WorkerContext): Worker;
  /** Its request for a worker is denied. */
  onDenied(): void;
  /** Called every second, to expire long waits. */
  sweep(nowMs: number): void;
  close(reason: Failure): void;
}

export interface FleetOptions {
  maxWorkers: number;
  cores: number;
  launcher: Launcher;
  runFolder: RunFolder;
  log: Logger;
  metrics: Registry;
}

/** All worker processes. Enforces the cap on their number and shares it fairly among holders. */
export class Fleet {
  readonly holders = new Set<WorkerHolder>();
  readonly cores: number;
  /** The most workers that one pool, or all leases together, may hold. */
  readonly shareCap: number;
  readonly #cap: number;
  readonly #context: WorkerContext;
  readonly #coldStarts: Counter<'skill'>;
  readonly #workers = new Set<Worker>();
  /** Holders that want another worker, oldest request first. */
  readonly #requests = new Set<WorkerHolder>();
  readonly #sweepTimer = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  #pollTimer: NodeJS.Timeout | undefined;

  constructor({ maxWorkers, cores, metrics, ...context }: FleetOptions) {
    this.cores = cores;
    this.#cap = maxWorkers;
    this.shareCap = Math.ceil(maxWorkers * WORKER_LIMITS.poolShare);
    const { coldStarts, kills, queueWait } = registerMetrics(metrics, this.#workers, this.holders);
    this.#coldStarts = coldStarts;
    this.#context = { ...context, kills, queueWait, invokers: new WeakSet() };
  }

  /** Whether an ancestor of `call` has used `ctx.invoke`, and so occupies a worker while it waits. */
  isNested({ parent }: Call): boolean {
    return parent !== undefined && (this.#context.invokers.has(parent) || this.isNested(parent));
  }

  requestWorker(holder: WorkerHolder): void {
    if (this.#requests.has(holder) && !holder.isNested) return;
    this.#requests.add(holder);
    this.grantRequests();
  }

  cancelRequest(holder: WorkerHolder): void {
    this.#requests.delete(holder);
  }

  /** Starts requested workers: for nested calls first, then for the holders with the fewest. Evicts at the cap. */
  grantRequests(): void {
    if (this.#requests.size === 0) return;
    // Starting more workers at once than there are cores would block the event loop and finish no sooner.
    let starts = this.cores - this.#count((worker) => worker.state === 'starting');
    let exiting = this.#count((worker) => worker.state === 'killed');
    const rank = (holder: WorkerHolder): number => (holder.isNested ? -1 : holder.workers.length);
    for (const holder of [...this.#requests].sort((a, b) => rank(a) - rank(b))) {
      if (starts-- <= 0) return;
      if (this.#workers.size < this.#cap) this.#start(holder);
      else if (holder.isShadow) {
        this.cancelRequest(holder);
        holder.onDenied();
      } else if (exiting > 0) exiting--;
      else if (!this.#evictIdle(holder) && this.#mayExceedCap(holder)) this.#start(holder);
    }
  }

  /** Starts a worker ahead of need, but only if there is room and no holder is waiting for one. */
  startSpare(holder: WorkerHolder): void {
    if (this.#workers.size < this.#cap && this.#requests.size === 0) this.#start(holder);
  }

  /** Call after `worker` has finished a task. At the cap, a busy holder must give it up to a smaller holder. */
  rebalance(holder: WorkerHolder, worker: Worker): void {
    if (this.#requests.size === 0 || this.#workers.size < this.#cap || worker.state !== 'serving') return;
    const usedTimeSlice = worker.inFlight.sinceMs - worker.readyMs > SCALING.timeSliceMs;
    const isStarved = ({ workers: { length } }: WorkerHolder): boolean =>
      length + 1 < holder.workers.length || (length === 0 && usedTimeSlice);
    const starved = [...this.#requests].filter(isStarved).length;
    if (starved === 0 || holder.queue.length + worker.tasks.length === 0) return this.grantRequests();
    const exiting = this.#count(({ state }) => state === 'killed' || state === 'draining');
    if (exiting < Math.min(starved, this.cores)) worker.drain('evicted');
  }

  remove(worker: Worker): void {
    this.#workers.delete(worker);
    if (this.#workers.size === 0) {
      clearInterval(this.#pollTimer);
      this.#pollTimer = undefined;
    }
    this.grantRequests();
  }

  async close(reason: Failure): Promise<void> {
    clearInterval(this.#sweepTimer);
    for (const holder of this.holders) holder.close(reason);
    await Promise.all([...this.#workers].map((worker) => worker.exited));
  }

  #start(holder: WorkerHolder): void {
    this.#requests.delete(holder);
    const worker = holder.startWorker(this.#context);
    this.#workers.add(worker);
    this.#coldStarts.inc({ skill: worker.program.skill.id });
    this.#pollTimer ??= setInterval(() => this.#poll(), WORKER_LIMITS.pollBusyMs).unref();
  }

  /** For a nested call, workers that wait for a sub-call do not count. Otherwise they could all deadlock. */
  #mayExceedCap(holder: WorkerHolder): boolean {
    return holder.isNested && this.#count((worker) => !worker.waitsForSubCall) < this.#cap;
  }

  /** Kills the worker that has been idle longest, unless its holder is about to use it. */
  #evictIdle(except?: WorkerHolder): boolean {
    const [oldest] = [...this.holders]
      .filter((holder) => holder !== except && holder.isEvictable && holder.queue.length === 0)
      .flatMap((holder) => holder.workers.filter((worker) => worker.isIdle))
      .sort((a, b) => a.inFlight.sinceMs - b.inFlight.sinceMs);
    oldest?.kill('evicted');
    return oldest !== undefined;
  }

  #poll(): void {
    const nowMs = monotonicMs();
    for (const worker of this.#workers) worker.checkLimits(nowMs);
    // If long computations would take every core, they get a lower priority so that short calls still run.
    const cpuBound = [...this.#workers].filter(
      (worker) =>
        worker.state !== 'killed' &&
        worker.tasks.length > 0 &&
        nowMs - worker.inFlight.sinceMs > SCALING.cpuBoundMs &&
        isRunnable(worker.pid),
    );
    if (cpuBound.length > this.cores) for (const { pid } of cpuBound) lowerPriority(pid);
  }

  #sweep(): void {
    const nowMs = monotonicMs();
    for (const holder of this.holders) holder.sweep(nowMs);
    for (const worker of this.#workers)
      if (worker.isIdle && nowMs - worker.inFlight.sinceMs > WORKER_LIMITS.idleMs) worker.kill('idle');
    // Nested calls may have pushed the number of workers over the cap.
    while (this.#count((worker) => worker.state !== 'killed') > this.#cap && this.#evictIdle());
    this.grantRequests();
  }

  #count(matches: (worker: Worker) => boolean): number {
    let count = 0;
    for (const worker of this.#workers) if (matches(worker)) count++;
    return count;
  }
}

function registerMetrics(
  registry: Registry,
  workers: ReadonlySet<Worker>,
  holders: ReadonlySet<WorkerHolder>,
): Pick<WorkerContext, 'kills' | 'queueWait'> & { coldStarts: Counter<'skill'> } {
  const registers = [registry];
  new Gauge({
    name: 'skillhost_workers',
    help: 'Worker processes.',
    labelNames: ['state'],
    registers,
    collect() {
      const counts = { starting: 0, busy: 0, idle: 0 };
      for (const { state, isIdle } of workers)
        if (state !== 'killed') counts[state === 'starting' ? state : isIdle ? 'idle' : 'busy']++;
      for (const [state, count] of Object.entries(counts)) this.set({ state }, count);
    },
  });
  new Gauge({
    name: 'skillhost_queue_depth',
    help: 'Calls waiting for a worker.',
    registers,
    collect() {
      this.set(0);
      for (const { queue } of holders) this.inc(queue.length);
      for (const { inFlight } of workers) this.inc(inFlight.waiting);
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
    queueWait: new Histogram({
      name: 'skillhost_queue_wait_seconds',
      help: 'How long calls waited for a worker.',
      buckets: [0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30],
      registers,
    }),
  };
}
