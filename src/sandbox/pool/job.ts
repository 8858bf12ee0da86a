import { Failure } from '../../core/errors.ts';
import type { Prints } from '../results/prints.ts';
import type { Task, TaskResult } from '../task.ts';
import { monotonicMs } from './clock.ts';

/** Whoever has a job just now: a pool's queue, or a worker. */
export interface Holder {
  stop(job: Job, reason: Failure): void;
}

/** A task on its way through a pool. It is settled once; later verdicts are ignored. */
export class Job {
  readonly task: Task;
  readonly result: Promise<TaskResult>;
  readonly queuedMs: number = monotonicMs();
  /** A folder that holds the task's files, until a worker is given it. */
  staged: string | undefined;
  /** An ancestor of its call is holding a worker until it ends, so it must not wait for that one. */
  nested = false;
  holder: Holder | undefined;
  /** Its name on one worker's channel. A job that is sent again gets a new one. */
  number = 0;
  sentLength = 0;
  startByMs = Infinity;
  began = false;
  /** Why it must stop. Whatever its worker then answers, this is the result. */
  stopped: Failure | undefined;
  heard = false;
  prints: Prints | undefined;
  progressReports = 0;
  lastProgressMs = 0;
  openRequests = 0;
  failedReplies: Map<number, Failure> | undefined;

  #resolve!: (result: TaskResult) => void;
  #reject!: (failure: Failure) => void;
  #unlisten: (() => void) | undefined;

  constructor(task: Task, staged: string | undefined) {
    this.task = task;
    this.staged = staged;
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  followCancellation(): void {
    this.#unlisten = this.task.call.onCancel((reason) => this.holder?.stop(this, reason));
  }

  settle(result: TaskResult | Failure): void {
    this.#unlisten?.();
    this.prints?.end();
    if (result instanceof Failure) this.#reject(result);
    else this.#resolve(result);
  }

  /** Fails a job whose code may have done part of its work. */
  interrupt(reason: Failure): void {
    this.settle((this.stopped ?? reason).with({ interrupted: true }));
  }
}
