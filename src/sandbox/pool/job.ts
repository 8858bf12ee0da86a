import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { SandboxMetrics } from '../metrics.ts';
import type { Prints } from '../prints.ts';
import type { Task, TaskResult } from '../task.ts';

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
  sentMs = 0;
  sentLength = 0;
  startByMs = Infinity;
  /** Why it must stop. Whatever its worker then answers, this is the result. */
  stopped: Failure | undefined;
  heard = false;
  prints: Prints | undefined;
  progressReports = 0;
  lastProgressMs = 0;
  openRequests = 0;
  failedReplies: Map<number, Failure> | undefined;

  #began = false;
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

  /** Its wait is over. One that waited behind another may have run for `ranMs` before the host hears of it. */
  begin(metrics: SandboxMetrics, nowMs: number, ranMs = 0): void {
    if (this.#began) return;
    this.#began = true;
    const { call } = this.task;
    const waitedMs = Math.max(0, nowMs - ranMs - this.queuedMs);
    metrics.queueWait.observe(waitedMs / 1000);
    if (call.startedAt !== undefined) return;
    call.start();
    if (ranMs > 0) call.startedAt! -= nowMs - this.queuedMs - waitedMs;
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

/** It belongs to a stored invocation, for which no connection is waiting. */
export function isDurable(job: Job): boolean {
  return job.task.call.purpose === 'job';
}
