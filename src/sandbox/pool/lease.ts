import type { Caller } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import { withStagedFiles, type RunFolder } from '../folders.ts';
import { WORKER_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';
import type { Task, TaskResult } from '../task.ts';
import type { Fleet, WorkerHolder } from './fleet.ts';
import { failQueued, PendingTask, queueTimeout, type TaskLocation } from './in-flight.ts';
import { Worker, type KillReason, type WorkerContext, type WorkerListener } from './worker.ts';

/**
 * Exclusive use of one worker process, for callers that need its state to last from task to task. The worker is
 * confined and limited like any other, and counts against `--max-workers`. It is never shared or replaced.
 */
export interface WorkerLease {
  /**
   * Runs a task in the leased process. Tasks beyond the skill's `concurrency` wait here, and are never pipelined.
   * Rejects with a `Failure`, which is `UNAVAILABLE` if the lease ended before the task started.
   */
  run(task: LeaseTask): Promise<TaskResult>;
  /** Kills the process, which cancels its tasks. Resolves when it has exited. Safe to call more than once. */
  release(): Promise<void>;
  /** Resolves when the process has exited: it was released, idle too long, stopped for a limit, or crashed. */
  readonly ended: Promise<KillReason>;
}

/** The code that a lease runs. `call` is the call that needs it: cancelling it ends the wait for a worker. */
export type LeaseRequest = Pick<Task, 'skill' | 'role' | 'call'> & {
  idleMs?: number;
  /** After its first task, it may be killed while idle to make room for other workers. */
  evictable?: boolean;
};
export type LeaseTask = Omit<Task, 'skill' | 'role'>;

/** Resolves when the worker is ready. Rejects with a `Failure`. */
export function acquireLease(
  request: LeaseRequest,
  program: Program,
  fleet: Fleet,
  runFolder: RunFolder,
): Promise<WorkerLease> {
  // Some room is always left for pools, beside the leased workers that cannot be evicted.
  const cap = fleet.shareCap(program);
  const isKept = (holder: WorkerHolder): boolean =>
    holder instanceof Lease && !(holder.isEvictable && holder.workers[0]!.isIdle);
  const kept = [...fleet.holders].filter(isKept);
  if (kept.length >= cap)
    return Promise.reject(new Failure('OVERLOADED', `At most ${cap} workers can be leased at once.`));
  const own = kept.filter(({ caller }) => caller.owner === request.call.caller.owner).length;
  if (fleet.hasSeveralCallers && own >= Math.ceil(cap * WORKER_LIMITS.poolShare))
    return Promise.reject(new Failure('OVERLOADED', `This caller has its share of ${own} leased workers.`));
  return new Lease(request, program, fleet, runFolder).acquire();
}

class Lease implements WorkerLease, WorkerHolder, WorkerListener, TaskLocation {
  readonly program: Program;
  readonly caller: Caller;
  readonly workers: Worker[] = [];
  readonly idleMs: number;
  readonly isNested: boolean;
  readonly isShadow: boolean;
  queue: PendingTask[] = [];
  ended!: Promise<KillReason>;
  readonly #request: LeaseRequest;
  readonly #fleet: Fleet;
  readonly #runFolder: RunFolder;
  readonly #requestedMs = monotonicMs();
  /** Set until `acquire` has settled. */
  #settleAcquire: ((failure?: Failure) => void) | undefined;
  #hasEnded = false;

  constructor(request: LeaseRequest, program: Program, fleet: Fleet, runFolder: RunFolder) {
    this.#request = request;
    this.program = program;
    this.idleMs = request.idleMs ?? WORKER_LIMITS.shortIdleMs;
    this.caller = request.call.caller;
    this.#fleet = fleet;
    this.#runFolder = runFolder;
    this.isNested = fleet.isNested(request.call);
    this.isShadow = request.call.purpose === 'shadow';
  }

  get isEvictable(): boolean {
    return this.#request.evictable === true && !!this.workers[0]?.finishedTasks;
  }

  async acquire(): Promise<WorkerLease> {
    const acquired = new Promise<Failure | undefined>((resolve) => (this.#settleAcquire = resolve));
    this.#fleet.holders.add(this);
    const unsubscribe = this.#request.call.onCancel((reason) => this.#end('cancelled', reason));
    if (!this.#hasEnded) this.#fleet.requestWorker(this);
    const failure = await acquired;
    this.#settleAcquire = undefined;
    unsubscribe();
    if (failure) throw failure;
    return this;
  }

  async run(task: LeaseTask): Promise<TaskResult> {
    const { skill, role, call } = this.#request;
    // A process's permissions are fixed when it starts.
    if (call.effectsAllowed && !task.call.effectsAllowed)
      throw new Failure(
        'PERMISSION_DENIED',
        'A call without effects cannot use a worker leased with effects.',
      );
    return withStagedFiles(this.#runFolder, task.files, (stagedFolder) => {
      if (this.#hasEnded) throw leaseEnded();
      const pending = new PendingTask({ ...task, skill, role }, stagedFolder);
      pending.location = this;
      this.queue.push(pending);
      pending.stopOnCancel();
      this.onChange();
      return pending.result;
    });
  }

  async release(): Promise<void> {
    this.#end('released', new Failure('CANCELLED', 'The worker was released.'));
    await this.ended;
  }

  stop(pending: PendingTask, reason: Failure): void {
    this.queue = failQueued(this.queue, reason, (queued) => queued === pending);
  }

  startWorker(context: WorkerContext): Worker {
    const worker = new Worker(this.program, this, context);
    this.workers.push(worker);
    this.ended = worker.exited;
    return worker;
  }

  onDenied(): void {
    this.#end('cancelled', new Failure('OVERLOADED', 'No worker is free.'));
  }

  sweep(nowMs: number): void {
    if (this.workers.length === 0 && nowMs - this.#requestedMs > WORKER_LIMITS.queueWaitMs)
      this.#end('cancelled', queueTimeout());
    this.queue = failQueued(this.queue, queueTimeout(), (pending) => pending.hasWaitedTooLong(nowMs));
  }

  close(reason: Failure): void {
    this.#end('shutdown', reason);
  }

  onReady(): void {
    this.#settleAcquire?.();
    this.#fleet.grantRequests();
  }

  onChange(): void {
    const [worker] = this.workers;
    const nowMs = monotonicMs();
    while (this.queue[0] && worker?.accepts(this.queue[0], 1, nowMs)) worker.send(this.queue.shift()!, nowMs);
    worker?.flush();
  }

  /** Only pipelined tasks can be reclaimed, and a lease has none. */
  onReclaimed(tasks: PendingTask[]): void {
    failQueued(tasks, leaseEnded());
  }

  onExit(worker: Worker, failure: Failure): void {
    this.#end('crashed', this.#settleAcquire ? failure : leaseEnded());
    this.#fleet.remove(worker);
  }

  #end(reason: KillReason, failure: Failure): void {
    this.#hasEnded = true;
    this.#fleet.cancelRequest(this);
    this.#fleet.holders.delete(this);
    this.#settleAcquire?.(failure);
    this.queue = failQueued(this.queue, failure);
    this.workers[0]?.abort(reason, failure);
  }
}

function leaseEnded(): Failure {
  return new Failure('UNAVAILABLE', 'The leased worker has exited.');
}
