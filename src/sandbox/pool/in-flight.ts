import { renameSync } from 'node:fs';
import { Failure } from '../../core/errors.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Observe } from '../../core/metrics.ts';
import { MB } from '../../core/units.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { RunFrame, WorkerSetup } from '../../guest/protocol.ts';
import { inFolder } from '../folders.ts';
import { optionalText } from '../frames.ts';
import { PIPELINE, TEXT_LIMITS, WORKER_LIMITS } from '../limits.ts';
import type { PrintLog } from '../prints.ts';
import { callerMessage, type ResultSource } from '../results.ts';
import { grantedSecrets, maskText } from '../secrets.ts';
import type { Task, TaskResult } from '../task.ts';
import { afterPendingReads, type Link } from './link.ts';

/** Node reads up to 2 MB from a pipe per event loop iteration. If it read under half of that, the pipe is empty. */
const FULL_READ_BYTES = MB;

/**
 * The tasks that have been sent to one worker and have no result yet.
 *
 * A worker with one slot runs the first task. Any others are pipelined: they wait in the worker, each with a start
 * deadline. The worker writes a result, then reads the clock, then starts the next task. So if the first result
 * has not arrived when that deadline has passed, the waiting tasks will never start and can be sent elsewhere.
 */
export class InFlightQueue {
  readonly tasks: PendingTask[] = [];
  /** When the first task started or, if there is none, when the last one finished. */
  sinceMs = 0;
  /** When the worker was last sent a reply to a request. */
  repliedMs = 0;
  readonly #slots: number;
  readonly #folderNames: number;
  readonly #onReclaimed: (tasks: PendingTask[]) => void;
  #lastNumber = 0;
  #sentLength = 0;
  #watchingDeadline = false;
  /** Tasks were reclaimed, so the worker drops pipelined tasks until it next receives a task while idle. */
  #reclaimed = false;

  constructor(
    { concurrency, folderNames }: Pick<WorkerSetup, 'concurrency' | 'folderNames'>,
    onReclaimed: (tasks: PendingTask[]) => void,
  ) {
    this.#slots = concurrency;
    this.#folderNames = folderNames;
    this.#onReclaimed = onReclaimed;
  }

  /** The number of pipelined tasks. */
  get waiting(): number {
    return Math.max(0, this.tasks.length - this.#slots);
  }

  canPipeline(depth: number, nowMs: number): boolean {
    const progressing =
      !this.#reclaimed && nowMs - Math.max(this.sinceMs, this.repliedMs) < PIPELINE.windowMs / 2;
    return progressing && this.tasks.length < depth && this.#sentLength < PIPELINE.bytes;
  }

  find(number: number): PendingTask | undefined {
    return this.tasks.find((pending) => pending.number === number);
  }

  send(pending: PendingTask, link: Link, root: string, nowMs: number): void {
    const { call, role, input } = pending.task;
    const pipelined = this.tasks.length >= this.#slots;
    const frame: RunFrame = {
      id: call.id,
      idempotencyKey: call.idempotencyKey,
      role: role === 'validator' ? role : 'handler',
      input,
      context: call.context,
      secrets: grantedSecrets(call, pending.task.skill),
      timeLeftMs: Math.floor(call.remainingMs()),
      startByMs: pipelined ? Math.ceil(nowMs + PIPELINE.windowMs) : undefined,
    };
    pending.number = ++this.#lastNumber;
    if (pending.stagedFolder) {
      frame.folder = `f${pending.number % this.#folderNames}`;
      inFolder(root, (path) => renameSync(pending.stagedFolder!, `${path}/${frame.folder}`));
    }
    pending.sentMs = nowMs;
    pending.startByMs = frame.startByMs ?? Infinity;
    pending.sentLength = link.queue('run', pending.number, frame);
    this.#sentLength += pending.sentLength;
    if (this.tasks.push(pending) === 1) {
      this.sinceMs = nowMs;
      this.#reclaimed = false;
    }
    if (pipelined && !this.#watchingDeadline) this.#watchDeadline(link, PIPELINE.windowMs);
  }

  remove(pending: PendingTask, nowMs: number): void {
    if (this.tasks[0] === pending) this.tasks.shift();
    else this.tasks.splice(this.tasks.indexOf(pending), 1);
    this.#sentLength -= pending.sentLength;
    this.sinceMs = nowMs;
  }

  /** Call when the worker has reported that it will start none of its pipelined tasks. */
  reclaimDropped(): void {
    if (this.tasks[0] && this.tasks[0].startByMs !== Infinity) this.reclaimFrom(0);
  }

  /** Only for tasks that are certain never to start in this worker. */
  reclaimFrom(index: number): void {
    const reclaimed = this.tasks.splice(index);
    for (const pending of reclaimed) this.#sentLength -= pending.sentLength;
    this.#reclaimed = true;
    if (reclaimed.length > 0) this.#onReclaimed(reclaimed);
  }

  #watchDeadline(link: Link, delayMs: number): void {
    this.#watchingDeadline = true;
    const { bytesRead } = link;
    afterPendingReads(delayMs + 1, (nowMs) => {
      this.#watchingDeadline = false;
      const next = this.tasks[1];
      if (!next) return;
      const drained = link.bytesRead - bytesRead < FULL_READ_BYTES;
      if (drained && nowMs > next.startByMs) this.reclaimFrom(1);
      else this.#watchDeadline(link, Math.max(0, next.startByMs - nowMs));
    });
  }
}

/** Where a task is right now: in a queue or in a worker. */
export interface TaskLocation {
  stop(pending: PendingTask, reason: Failure): void;
}

/** The state of a task from submission to result. It settles once; later results are ignored. */
export class PendingTask {
  readonly task: Task;
  readonly result: Promise<TaskResult>;
  readonly queuedMs: number = monotonicMs();
  /** A folder with the task's input files. It is moved into the worker's folder when the task is sent. */
  readonly stagedFolder: string | undefined;
  /** An ancestor call occupies a worker until this task finishes, so waiting for that worker would deadlock. */
  nested = false;
  /** Its place in a queue that several callers share. */
  turn = 0;
  location: TaskLocation | undefined;
  /** Identifies the task in frames. A task that is sent again gets a new number. */
  number = 0;
  sentMs = 0;
  sentLength = 0;
  startByMs = Infinity;
  /** Why the task was stopped. It overrides any result that the worker sends later. */
  stopped: Failure | undefined;
  cancelAcknowledged = false;
  prints: PrintLog | undefined;
  /** Requests to the host that have no reply yet. */
  openRequests = 0;
  replies = 0;
  /** How long at least one request has been open. Only valid while none is. */
  waitedMs = 0;
  /** By request number. If the handler rethrows one, the caller gets the host's original failure. */
  failedRequests: Map<number, Failure> | undefined;

  #started = false;
  #progressReports = 0;
  #lastProgressMs = 0;
  #resolve!: (result: TaskResult) => void;
  #reject!: (failure: Failure) => void;
  #unsubscribe: (() => void) | undefined;

  constructor(task: Task, stagedFolder: string | undefined) {
    this.task = task;
    this.stagedFolder = stagedFolder;
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /** It belongs to a job, so no client connection is waiting for it. */
  get isDurable(): boolean {
    return this.task.call.purpose === 'job';
  }

  /** A sub-call is bounded by its parent's deadline instead, and an accepted job must eventually run. */
  hasWaitedTooLong(nowMs: number): boolean {
    return nowMs - this.queuedMs > WORKER_LIMITS.queueWaitMs && !this.task.call.parent && !this.isDurable;
  }

  stopOnCancel(): void {
    this.#unsubscribe = this.task.call.onCancel((reason) => this.location?.stop(this, reason));
  }

  /** Starts the call's timeout, once. A pipelined task may have run for `ranMs` before the host learns of it. */
  markStarted(observeQueueWait: Observe, nowMs: number, ranMs = 0): void {
    if (this.#started) return;
    this.#started = true;
    const { call } = this.task;
    const waitedMs = Math.max(0, nowMs - ranMs - this.queuedMs);
    observeQueueWait(waitedMs / 1000);
    if (call.startedAt !== undefined) return;
    call.start();
    if (ranMs > 0) call.startedAt! -= nowMs - this.queuedMs - waitedMs;
  }

  reportProgress({ fraction, message }: JsonObject, source: ResultSource): void {
    const { onEvent } = this.task.call;
    const nowMs = monotonicMs();
    const tooSoon = nowMs - this.#lastProgressMs < TEXT_LIMITS.progressIntervalMs;
    if (!onEvent || (++this.#progressReports > TEXT_LIMITS.progressReports && tooSoon)) return;
    this.#lastProgressMs = nowMs;
    const text = optionalText(message);
    onEvent({
      type: 'progress',
      fraction: typeof fraction === 'number' ? Math.min(1, Math.max(0, fraction)) : 0,
      message: text && callerMessage(maskText(text, this.task.call.maskedValues), source),
    });
  }

  settle(result: TaskResult | Failure): void {
    this.#unsubscribe?.();
    this.prints?.end();
    if (result instanceof Failure) this.#reject(result);
    else this.#resolve(result);
  }

  /** Fails a task whose code may have done part of its work. */
  interrupt(reason: Failure): void {
    this.settle((this.stopped ?? reason).with({ interrupted: true }));
  }
}

/** Fails the queued tasks that match, and returns the others. */
export function failQueued(
  queue: readonly PendingTask[],
  reason: Failure,
  matches: (pending: PendingTask) => boolean = () => true,
): PendingTask[] {
  const remaining: PendingTask[] = [];
  for (const pending of queue) {
    if (matches(pending)) pending.settle(reason);
    else remaining.push(pending);
  }
  return remaining;
}

export function queueTimeout(): Failure {
  return new Failure(
    'OVERLOADED',
    `No worker became available within ${WORKER_LIMITS.queueWaitMs / 1000} s.`,
  );
}
