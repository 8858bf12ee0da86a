import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { DoneFrame } from '../../guest/protocol.ts';
import { GROWTH, PIPELINE, WORKER_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';
import { LoadBackoff } from './backoff.ts';
import type { Fleet } from './fleet.ts';
import { isDurable, type Holder, type Job } from './job.ts';
import { Pace } from './pace.ts';
import { Worker, type Owner } from './worker.ts';

/** Starting a spare takes the cores, so it waits until the call's answer has gone out. */
const SPARE_DELAY_MS = 5;

/** The workers of one program, and the jobs that wait for them. */
export class Pool implements Holder, Owner {
  readonly program: Program;
  readonly workers: Worker[] = [];
  queue: Job[] = [];
  /** `doubtful`: a module was missing, and may have been installed since. */
  standing: 'sound' | 'doubtful' | 'closed' = 'sound';
  readonly #fleet: Fleet;
  readonly #pace = new Pace();
  readonly #backoff = new LoadBackoff();
  #usedMs = monotonicMs();
  #dispatchDue = false;
  #review: NodeJS.Timeout | undefined;
  #reviewedMs = 0;

  constructor(program: Program, fleet: Fleet) {
    this.program = program;
    this.#fleet = fleet;
  }

  /** Workers that have not been killed. */
  get living(): Worker[] {
    return this.workers.filter((worker) => worker.state !== 'killed');
  }

  submit(job: Job): void {
    const { call } = job.task;
    job.holder = this;
    job.nested = call.parent !== undefined && this.#fleet.holdsWorker(call.parent);
    // A validator's or a retry's clock is already running.
    if (job.nested || call.startedAt !== undefined) {
      const before = this.queue.findIndex((queued) => !queued.nested);
      this.queue.splice(before === -1 ? this.queue.length : before, 0, job);
    } else this.queue.push(job);
    job.followCancellation();
    // A long turn of the event loop must not keep workers idle until its end.
    if (this.queue.length === PIPELINE.batch) this.#send();
    this.changed();
  }

  stop(job: Job, reason: Failure): void {
    this.#refuse(reason, (queued) => queued === job);
  }

  /** Jobs that arrive in one turn of the event loop reach a worker together. */
  changed(): void {
    if (this.#dispatchDue || this.queue.length === 0) return;
    this.#dispatchDue = true;
    setImmediate(this.#dispatch);
  }

  /** A worker has left the state `starting`, which lets another start. */
  started(): void {
    this.#reviewedMs = 0;
    this.#pace.noteStart(monotonicMs());
    this.#fleet.grantStarts();
  }

  answered(worker: Worker, { runMs, thrown }: DoneFrame, heldMs: number): void {
    this.#usedMs = worker.lineup.sinceMs;
    this.#pace.noteAnswer(runMs, heldMs, this.#usedMs);
    this.#backoff.noteSuccess();
    if (this.standing !== 'closed') this.standing = thrown?.missingModule ? 'doubtful' : 'sound';
    this.#fleet.shareOut(this, worker);
    if (this.program.skill.isolation === 'fresh') setTimeout(() => this.#addSpare(), SPARE_DELAY_MS).unref();
  }

  takeBack(jobs: Job[]): void {
    for (const job of jobs.toReversed()) {
      job.holder = this;
      if (job.stopped) job.settle(job.stopped);
      else this.queue.unshift(job);
    }
    this.queue.sort((a, b) => Number(b.nested) - Number(a.nested));
    this.changed();
  }

  failedToLoad(failure: Failure): void {
    if (this.standing === 'sound') this.standing = 'doubtful';
    this.#backoff.noteFailure(failure, monotonicMs());
  }

  ended(worker: Worker): void {
    this.workers.splice(this.workers.indexOf(worker), 1);
    this.#reviewedMs = 0;
    this.#fleet.remove(worker);
    this.changed();
  }

  /** The fleet has found room. */
  startWorker(): Worker {
    const preload = this.program.skill.isolation === 'fresh' && this.queue.length === 0;
    const role = preload && this.program.setup.entries.handler ? 'handler' : undefined;
    const worker = new Worker(this.program, role, this, this.#fleet.around);
    this.workers.push(worker);
    this.#pace.noteStart(monotonicMs());
    this.#reviewedMs = 0;
    this.changed();
    return worker;
  }

  /** The fleet has no room for jobs like these. */
  doWithoutWorker(): void {
    this.#fleet.setWanting(this, false);
    if (this.living.length === 0) this.#refuse(new Failure('OVERLOADED', 'No worker is free.'), () => true);
  }

  /** Ends long waits and idle workers. True if nothing is left of the pool. */
  sweep(nowMs: number): boolean {
    const { queueWaitMs, idleMs } = WORKER_LIMITS;
    // A step has its parent's deadline, and a durable job has been promised.
    const isOverdue = (job: Job): boolean =>
      nowMs - job.queuedMs > queueWaitMs && !job.task.call.parent && !isDurable(job);
    if (this.queue.some(isOverdue))
      this.#refuse(new Failure('OVERLOADED', `No worker came free in ${queueWaitMs / 1000} s.`), isOverdue);
    for (const worker of this.workers)
      if (worker.isIdle && nowMs - worker.lineup.sinceMs > idleMs) worker.kill('idle');
    return this.workers.length === 0 && this.queue.length === 0 && nowMs - this.#usedMs > idleMs;
  }

  close(reason: Failure): void {
    this.standing = 'closed';
    clearTimeout(this.#review);
    this.#refuse(reason, () => true);
    for (const { jobs } of this.workers) for (const job of jobs) job.stopped ??= reason;
    for (const worker of this.workers) worker.kill('shutdown');
  }

  readonly #dispatch = (): void => {
    this.#dispatchDue = false;
    this.#send();
    if (this.queue.length === 0) this.#fleet.setWanting(this, false);
    else this.#reviewGrowth(this.#usedMs);
  };

  #send(): void {
    const nowMs = (this.#usedMs = monotonicMs());
    const { queue } = this;
    const depth = this.program.slots === 1 ? this.#pace.depth : 1;
    let place = 0;
    // The first workers are filled first, so that the others fall idle and are reaped.
    for (const worker of this.workers) {
      if (queue.length === 0) break;
      // A worker beyond the cap was started for nested jobs. Other calls would take it and need yet another.
      const beyondCap = worker.state !== 'killed' && ++place > this.#fleet.poolCap;
      while (queue[0] && (!beyondCap || queue[0].nested) && worker.accepts(queue[0], depth, nowMs))
        worker.send(queue.shift()!, nowMs);
      worker.link?.flush();
    }
  }

  #reviewGrowth(nowMs: number): void {
    const { living } = this;
    // A pool with no worker has nothing to reconsider: it waits for the fleet.
    if (living.length > 0)
      this.#review ??= setTimeout(() => {
        this.#review = undefined;
        this.changed();
      }, GROWTH.reviewMs);
    const refusal = this.#backoff.refusal(nowMs);
    if (refusal && living.length === 0) return this.#refuse(refusal, () => true);
    if (living.length > 0 && nowMs - this.#reviewedMs < GROWTH.reviewMs / 2) return;
    this.#reviewedMs = nowMs;
    const next = this.queue[0]!;
    const starting = living.filter((worker) => worker.state === 'starting').length;
    const counted = next.nested ? living.filter((worker) => !worker.waitsForSkill) : living;
    const mayGrow =
      !refusal && counted.length < this.#fleet.poolCap && this.queue.length > starting * this.program.slots;
    const helps = (): boolean => counted.length === 0 || this.#pace.isWorthGrowing(living, this.queue, nowMs);
    this.#fleet.setWanting(this, mayGrow && helps());
  }

  #addSpare(): void {
    const hasOne = this.workers.some((worker) => worker.state === 'starting' || worker.state === 'serving');
    if (!hasOne && this.standing === 'sound') this.#fleet.startIfRoom(this);
  }

  #refuse(reason: Failure, chosen: (job: Job) => boolean): void {
    const refused = this.queue.filter(chosen);
    this.queue = this.queue.filter((job) => !chosen(job));
    for (const job of refused) job.settle(reason);
    if (this.queue.length === 0) this.#fleet.setWanting(this, false);
  }
}
