import { renameSync } from 'node:fs';
import { MB } from '../../core/units.ts';
import type { RunFrame, WorkerSetup } from '../../guest/protocol.ts';
import { PIPELINE } from '../limits.ts';
import { afterDrain } from './drain.ts';
import type { Job } from './job.ts';
import type { Link } from './link.ts';

/** Node reads up to 2 MB from a pipe in one turn. If it read less than half of that, nothing was left. */
const ONE_TURN_BYTES = MB;

/**
 * The jobs that one worker has been sent. With one slot, the first is running and the others wait behind it,
 * each with a time by which it must start. The worker writes an answer, then reads the clock, then starts the
 * next. So if the first has not answered when that time has passed, the others never will start.
 */
export class Lineup {
  readonly jobs: Job[] = [];
  /** When the first job began, or when the last one ended. */
  sinceMs = 0;
  readonly #slots: number;
  readonly #folderNames: number;
  readonly #giveBack: (jobs: Job[]) => void;
  #lastNumber = 0;
  #sentLength = 0;
  #watching = false;
  /** Jobs were taken back, so the worker drops all that wait until it is next sent one while idle. */
  #tookBack = false;

  constructor(
    { concurrency, folderNames }: Pick<WorkerSetup, 'concurrency' | 'folderNames'>,
    giveBack: (jobs: Job[]) => void,
  ) {
    this.#slots = concurrency;
    this.#folderNames = folderNames;
    this.#giveBack = giveBack;
  }

  get waiting(): number {
    return Math.max(0, this.jobs.length - this.#slots);
  }

  hasRoomBehind(depth: number, nowMs: number): boolean {
    const moving = !this.#tookBack && nowMs - this.sinceMs < PIPELINE.windowMs / 2;
    return moving && this.jobs.length < depth && this.#sentLength < PIPELINE.bytes;
  }

  find(number: number): Job | undefined {
    return this.jobs.find((job) => job.number === number);
  }

  send(job: Job, link: Link, root: string, nowMs: number): void {
    const { call, role, input } = job.task;
    const waits = this.jobs.length >= this.#slots;
    const order: RunFrame = {
      id: call.id,
      role: role === 'validator' ? role : 'handler',
      input,
      context: call.context,
      timeLeftMs: Math.floor(call.remainingMs()),
      startByMs: waits ? Math.ceil(nowMs + PIPELINE.windowMs) : undefined,
    };
    job.number = ++this.#lastNumber;
    if (job.staged) {
      order.folder = `f${job.number % this.#folderNames}`;
      renameSync(job.staged, `${root}/${order.folder}`);
    }
    job.sentMs = nowMs;
    job.startByMs = order.startByMs ?? Infinity;
    job.sentLength = link.queue('run', job.number, order);
    this.#sentLength += job.sentLength;
    if (this.jobs.push(job) === 1) {
      this.sinceMs = nowMs;
      this.#tookBack = false;
    }
    if (waits && !this.#watching) this.#watch(link, PIPELINE.windowMs);
  }

  remove(job: Job, nowMs: number): void {
    if (this.jobs[0] === job) this.jobs.shift();
    else this.jobs.splice(this.jobs.indexOf(job), 1);
    this.#sentLength -= job.sentLength;
    this.sinceMs = nowMs;
  }

  /** The worker has said that it will start none of the jobs that were sent to wait. */
  noteDropped(): void {
    if (this.jobs[0] && this.jobs[0].startByMs !== Infinity) this.takeBackFrom(0);
  }

  /** Only for jobs that are known never to start here. */
  takeBackFrom(index: number): void {
    const taken = this.jobs.splice(index);
    for (const job of taken) this.#sentLength -= job.sentLength;
    this.#tookBack = true;
    if (taken.length > 0) this.#giveBack(taken);
  }

  #watch(link: Link, delayMs: number): void {
    this.#watching = true;
    const { bytesRead } = link;
    afterDrain(delayMs + 1, (nowMs) => {
      this.#watching = false;
      const next = this.jobs[1];
      if (!next) return;
      const drained = link.bytesRead - bytesRead < ONE_TURN_BYTES;
      if (drained && nowMs > next.startByMs) this.takeBackFrom(1);
      else this.#watch(link, Math.max(0, next.startByMs - nowMs));
    });
  }
}
