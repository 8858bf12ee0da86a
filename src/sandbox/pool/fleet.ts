import type { Call } from '../../core/call.ts';
import type { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import { CORES, GROWTH, WORKER_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';
import type { Job } from './job.ts';
import { demoteHogs, Monitor } from './monitor.ts';
import { Pool } from './pool.ts';
import type { Surroundings } from './surroundings.ts';
import type { Worker } from './worker.ts';

const SWEEP_MS = 1000;

/** All pools and workers. It holds them under one cap, and shares that out. */
export class Fleet {
  readonly around: Surroundings;
  readonly pools = new Map<string, Pool>();
  readonly workers = new Set<Worker>();
  readonly poolCap: number;
  readonly #cap: number;
  /** Pools that would start a worker, in the order in which they asked. */
  readonly #wanting = new Set<Pool>();
  readonly #monitor = new Monitor();
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  #watcher: NodeJS.Timeout | undefined;

  constructor(cap: number, around: Surroundings) {
    this.around = around;
    this.#cap = cap;
    this.poolCap = Math.ceil(cap * WORKER_LIMITS.poolShare);
  }

  poolFor(program: Program): Pool {
    let pool = this.pools.get(program.key);
    if (!pool) this.pools.set(program.key, (pool = new Pool(program, this)));
    return pool;
  }

  /** Whether this call, or one above it, waits in a worker for a skill that it called. */
  holdsWorker(call: Call): boolean {
    return this.around.invokers.has(call) || (call.parent !== undefined && this.holdsWorker(call.parent));
  }

  setWanting(pool: Pool, wants: boolean): void {
    if (!wants) this.#wanting.delete(pool);
    else if (!this.#wanting.has(pool) || pool.queue[0]?.nested) {
      this.#wanting.add(pool);
      this.grantStarts();
    }
  }

  /** Starts workers for the pools that want them, the smallest pool first, and makes room where it can. */
  grantStarts(): void {
    if (this.#wanting.size === 0) return;
    // Many starts at once would hold the event loop, and finish no sooner.
    let turns = CORES - this.#count((worker) => worker.state === 'starting');
    let leaving = this.#count((worker) => worker.state === 'killed');
    const urgency = (pool: Pool): number => (pool.queue[0]?.nested ? -1 : pool.workers.length);
    for (const pool of [...this.#wanting].sort((a, b) => urgency(a) - urgency(b))) {
      if (turns-- <= 0) return;
      if (this.workers.size < this.#cap) this.#start(pool);
      else if (pool.queue.every(isShadow)) pool.doWithoutWorker();
      else if (leaving > 0) leaving--;
      else if (!this.#evictIdle(pool) && this.#mayPassCap(pool)) this.#start(pool);
    }
  }

  startIfRoom(pool: Pool): void {
    if (this.workers.size < this.#cap && this.#wanting.size === 0) this.#start(pool);
  }

  /** At the cap with no worker idle, a busy pool gives up a worker that has just answered. */
  shareOut(pool: Pool, worker: Worker): void {
    if (this.#wanting.size === 0 || this.workers.size < this.#cap || worker.state !== 'serving') return;
    const hadItsTurn = worker.lineup.sinceMs - worker.readyMs > GROWTH.turnMs;
    const isOwed = ({ workers: { length } }: Pool): boolean =>
      length + 1 < pool.workers.length || (length === 0 && hadItsTurn);
    const owed = [...this.#wanting].filter(isOwed).length;
    if (owed === 0 || pool.queue.length + worker.jobs.length === 0) return this.grantStarts();
    const leaving = this.#count(({ state }) => state === 'killed' || state === 'retiring');
    if (leaving < Math.min(owed, CORES)) worker.retire('evicted');
  }

  remove(worker: Worker): void {
    this.workers.delete(worker);
    if (this.workers.size === 0) {
      clearInterval(this.#watcher);
      this.#watcher = undefined;
    }
    this.grantStarts();
  }

  async close(reason: Failure): Promise<void> {
    clearInterval(this.#sweeper);
    for (const pool of this.pools.values()) pool.close(reason);
    await Promise.all([...this.workers].map((worker) => worker.ended));
  }

  #start(pool: Pool): void {
    this.#wanting.delete(pool);
    this.around.metrics.coldStarts.inc({ skill: pool.program.skill.id });
    this.workers.add(pool.startWorker());
    this.#watcher ??= setInterval(() => {
      const nowMs = monotonicMs();
      for (const worker of this.workers) this.#monitor.look(worker, nowMs);
      demoteHogs(this.workers, nowMs);
    }, WORKER_LIMITS.watchBusyMs).unref();
  }

  /** Workers that wait for a nested call do not count against it, or none might ever come free. */
  #mayPassCap(pool: Pool): boolean {
    return pool.queue[0]?.nested === true && this.#count((worker) => !worker.waitsForSkill) < this.#cap;
  }

  /** Ends the worker that has been idle longest, unless its own pool is about to use it. */
  #evictIdle(except?: Pool): boolean {
    const [idlest] = [...this.pools.values()]
      .filter((pool) => pool !== except && pool.queue.length === 0)
      .flatMap((pool) => pool.workers.filter((worker) => worker.isIdle))
      .sort((a, b) => a.lineup.sinceMs - b.lineup.sinceMs);
    idlest?.kill('evicted');
    return idlest !== undefined;
  }

  #sweep(): void {
    const nowMs = monotonicMs();
    for (const [key, pool] of this.pools) {
      if (!pool.sweep(nowMs)) continue;
      pool.standing = 'closed';
      this.pools.delete(key);
    }
    // Nested calls may have taken it past the cap.
    while (this.#count((worker) => worker.state !== 'killed') > this.#cap && this.#evictIdle());
    this.grantStarts();
  }

  #count(chosen: (worker: Worker) => boolean): number {
    let count = 0;
    for (const worker of this.workers) if (chosen(worker)) count++;
    return count;
  }
}

/** A shadow run never costs live traffic a worker. */
function isShadow(job: Job): boolean {
  return job.task.call.purpose === 'shadow';
}
