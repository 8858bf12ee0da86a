import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { DoneFrame } from '../../guest/protocol.ts';
import { LOAD_BACKOFF, PIPELINE, SCALING, WORKER_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';
import type { Task, TaskResult } from '../task.ts';
import type { Fleet, WorkerHolder } from './fleet.ts';
import { failQueued, PendingTask, queueTimeout, type TaskLocation } from './in-flight.ts';
import { isRunnable } from './monitor.ts';
import { Worker, type WorkerContext, type WorkerListener } from './worker.ts';

/** Starting a spare worker uses the CPU, so it waits until the call's response has been sent. */
const SPARE_DELAY_MS = 5;
/** Samples are capped, so that one preempted call does not make a fast skill look slow. */
const MAX_SAMPLE_MS = 8 * PIPELINE.fastMs;
const SAMPLE_WEIGHT = 0.1;

/** The interchangeable workers of one program, and the queue of tasks that wait for them. */
export class Pool implements WorkerHolder, WorkerListener, TaskLocation {
  readonly workers: Worker[] = [];
  readonly isEvictable = true;
  queue: PendingTask[] = [];
  /** `suspect`: loading failed or a module was missing. Packages may have been installed since, so resolve again. */
  health: 'ok' | 'suspect' | 'closed' = 'ok';
  readonly #program: Program;
  readonly #fleet: Fleet;
  readonly #onUnused: () => void;
  readonly #scaler: Autoscaler;
  readonly #backoff = new LoadBackoff();
  #lastUsedMs = monotonicMs();
  #dispatchScheduled = false;
  #scaleTimer: NodeJS.Timeout | undefined;
  #scaleCheckedMs = 0;

  /** `onUnused` is called when the pool closes itself, after a period with no workers and no tasks. */
  constructor(program: Program, fleet: Fleet, onUnused: () => void) {
    this.#program = program;
    this.#fleet = fleet;
    this.#onUnused = onUnused;
    this.#scaler = new Autoscaler(fleet.cores);
    fleet.holders.add(this);
  }

  get isNested(): boolean {
    return this.queue[0]?.nested === true;
  }

  get isShadow(): boolean {
    return this.queue.every((pending) => pending.task.call.purpose === 'shadow');
  }

  /** `stagedFolder` holds the task's input files, if it has any. */
  run(task: Task, stagedFolder?: string): Promise<TaskResult> {
    const pending = new PendingTask(task, stagedFolder);
    pending.location = this;
    pending.nested = this.#fleet.isNested(task.call);
    // The timeout of a validator or a retry is already running, so it skips the queue as a nested call does.
    if (pending.nested || task.call.startedAt !== undefined) {
      const index = this.queue.findIndex((queued) => !queued.nested);
      this.queue.splice(index === -1 ? this.queue.length : index, 0, pending);
    } else this.queue.push(pending);
    pending.stopOnCancel();
    // Workers must not sit idle until the end of a long event loop iteration.
    if (this.queue.length === PIPELINE.batch) this.#sendQueued();
    this.onChange();
    return pending.result;
  }

  stop(pending: PendingTask, reason: Failure): void {
    this.#failQueued(reason, (queued) => queued === pending);
  }

  startWorker(context: WorkerContext): Worker {
    const { skill, setup } = this.#program;
    const isSpare = skill.isolation === 'fresh' && this.queue.length === 0;
    const preload = isSpare && setup.entries.handler ? 'handler' : undefined;
    const worker = new Worker(this.#program, this, context, preload);
    this.workers.push(worker);
    this.#scaler.recordStart(monotonicMs());
    this.#scaleCheckedMs = 0;
    this.onChange();
    return worker;
  }

  onDenied(): void {
    if (this.#liveWorkers.length === 0) this.#failQueued(new Failure('OVERLOADED', 'No worker is free.'));
  }

  sweep(nowMs: number): void {
    const isOverdue = (pending: PendingTask): boolean => pending.hasWaitedTooLong(nowMs);
    if (this.queue.some(isOverdue)) this.#failQueued(queueTimeout(), isOverdue);
    if (this.workers.length + this.queue.length > 0 || nowMs - this.#lastUsedMs <= WORKER_LIMITS.idleMs)
      return;
    this.health = 'closed';
    this.#fleet.holders.delete(this);
    this.#onUnused();
  }

  close(reason: Failure): void {
    this.health = 'closed';
    clearTimeout(this.#scaleTimer);
    this.#failQueued(reason);
    for (const worker of this.workers) worker.abort('shutdown', reason);
  }

  onReady(): void {
    this.#scaleCheckedMs = 0;
    this.#scaler.recordStart(monotonicMs());
    this.#fleet.grantRequests();
  }

  /** Dispatch is deferred, so that tasks that arrive in one event loop iteration go out in one write. */
  onChange(): void {
    if (this.#dispatchScheduled || this.queue.length === 0) return;
    this.#dispatchScheduled = true;
    setImmediate(this.#dispatch);
  }

  onReclaimed(tasks: PendingTask[]): void {
    for (const pending of tasks.toReversed()) {
      pending.location = this;
      if (pending.stopped) pending.settle(pending.stopped);
      else this.queue.unshift(pending);
    }
    this.queue.sort((a, b) => Number(b.nested) - Number(a.nested));
    this.onChange();
  }

  onDone(worker: Worker, { runMs, thrown }: DoneFrame, elapsedMs: number): void {
    this.#lastUsedMs = worker.inFlight.sinceMs;
    this.#scaler.recordResult(runMs, elapsedMs, this.#lastUsedMs);
    this.#backoff.recordSuccess();
    if (this.health !== 'closed') this.health = thrown?.missingModule ? 'suspect' : 'ok';
    this.#fleet.rebalance(this, worker);
    if (this.#program.skill.isolation === 'fresh')
      setTimeout(() => this.#startSpare(), SPARE_DELAY_MS).unref();
  }

  onLoadFailed(failure: Failure): void {
    if (this.health === 'ok') this.health = 'suspect';
    this.#backoff.recordFailure(failure, monotonicMs());
  }

  onExit(worker: Worker): void {
    this.workers.splice(this.workers.indexOf(worker), 1);
    this.#scaleCheckedMs = 0;
    this.#fleet.remove(worker);
    this.onChange();
  }

  get #liveWorkers(): Worker[] {
    return this.workers.filter((worker) => worker.state !== 'killed');
  }

  readonly #dispatch = (): void => {
    this.#dispatchScheduled = false;
    this.#sendQueued();
    if (this.queue.length === 0) this.#fleet.cancelRequest(this);
    else this.#considerScalingUp(this.#lastUsedMs);
  };

  #sendQueued(): void {
    const nowMs = (this.#lastUsedMs = monotonicMs());
    const { queue } = this;
    const depth = this.#program.slots === 1 ? this.#scaler.pipelineDepth : 1;
    let position = 0;
    // The oldest workers are filled first, so that the others become idle and are removed.
    for (const worker of this.workers) {
      if (queue.length === 0) break;
      // A worker over the cap was started for nested calls. If other calls took it, they would need yet another.
      const overCap = worker.state !== 'killed' && ++position > this.#fleet.shareCap;
      while (queue[0] && (!overCap || queue[0].nested) && worker.accepts(queue[0], depth, nowMs))
        worker.send(queue.shift()!, nowMs);
      worker.flush();
    }
  }

  #considerScalingUp(nowMs: number): void {
    const live = this.#liveWorkers;
    // A pool with no workers needs no timer: it waits until the fleet grants its request.
    if (live.length > 0)
      this.#scaleTimer ??= setTimeout(() => {
        this.#scaleTimer = undefined;
        this.onChange();
      }, SCALING.intervalMs);
    const loadFailure = this.#backoff.activeFailure(nowMs);
    if (loadFailure && live.length === 0) return this.#failQueued(loadFailure);
    if (live.length > 0 && nowMs - this.#scaleCheckedMs < SCALING.intervalMs / 2) return;
    this.#scaleCheckedMs = nowMs;
    const starting = live.filter((worker) => worker.state === 'starting').length;
    const usable = this.isNested ? live.filter((worker) => !worker.waitsForSubCall) : live;
    const mayGrow =
      !loadFailure &&
      usable.length < this.#fleet.shareCap &&
      this.queue.length > starting * this.#program.slots;
    if (mayGrow && (usable.length === 0 || this.#scaler.shouldAddWorker(live, this.queue, nowMs)))
      this.#fleet.requestWorker(this);
    else this.#fleet.cancelRequest(this);
  }

  #startSpare(): void {
    const hasSpare = this.workers.some(({ state }) => state === 'starting' || state === 'serving');
    if (!hasSpare && this.health === 'ok') this.#fleet.startSpare(this);
  }

  #failQueued(reason: Failure, matches?: (pending: PendingTask) => boolean): void {
    this.queue = failQueued(this.queue, reason, matches);
    if (this.queue.length === 0) this.#fleet.cancelRequest(this);
  }
}

/** Tracks how long a pool's calls take, and decides how deep to pipeline and when to add a worker. */
class Autoscaler {
  readonly #cores: number;
  #meanRunMs: number | undefined;
  /** For slow calls: the handler's run time as a share of the time from sending the task to its result. */
  #handlerShare = 1;
  /** The moving average of the share of workers that are using a core. */
  #runnableShare = 0;
  #lastProgressMs = 0;

  constructor(cores: number) {
    this.#cores = cores;
  }

  recordResult(runMs: number, elapsedMs: number, nowMs: number): void {
    if (runMs >= PIPELINE.fastMs)
      this.#handlerShare += (Math.min(1, runMs / elapsedMs) - this.#handlerShare) / 4;
    const sampleMs = Math.min(runMs, MAX_SAMPLE_MS);
    // The first call is cold, so it only sets the mean if it is clearly slow.
    this.#meanRunMs ??= sampleMs < MAX_SAMPLE_MS ? 0 : sampleMs;
    this.#meanRunMs += (sampleMs - this.#meanRunMs) * SAMPLE_WEIGHT;
    this.#lastProgressMs = nowMs;
  }

  recordStart(nowMs: number): void {
    this.#lastProgressMs = nowMs;
  }

  /** How many tasks may be in flight for one worker. */
  get pipelineDepth(): number {
    if (this.#meanRunMs === undefined || this.#isSlow) return 1;
    return Math.min(PIPELINE.calls, Math.ceil(PIPELINE.workMs / this.#meanRunMs));
  }

  /**
   * Another worker helps as long as a core is free. So a pool of I/O-bound handlers grows to one worker per call,
   * and a pool of CPU-bound handlers to one worker per core.
   */
  shouldAddWorker(workers: readonly Worker[], queue: readonly PendingTask[], nowMs: number): boolean {
    const cores = this.#cores;
    const { queuedMs } = queue[0]!;
    const eager = this.#isSlow || workers[0]?.program.skill.isolation === 'fresh';
    const newestMs = Math.max(queuedMs, ...workers.map((worker) => worker.readyMs));
    // A worker that is still starting has a `readyMs` of Infinity, so a fast pool grows one worker at a time.
    if (!eager && nowMs - newestMs < SCALING.intervalMs) return false;
    const usesCore = (worker: Worker): boolean =>
      worker.state === 'starting' ||
      (!eager && nowMs - worker.inFlight.sinceMs < SCALING.longCallMs) ||
      isRunnable(worker.pid);
    // Calls in an endless loop must not block the others until they time out.
    const stalled = nowMs - Math.max(this.#lastProgressMs, queuedMs) > SCALING.stallMs;
    // With large values the service is the bottleneck, and more workers would only wait for it.
    if (!stalled && this.#handlerShare < 0.5 && workers.length >= cores) return false;
    // Jobs may compute for hours, and must not block a synchronous caller.
    const callerWaits = stalled && !queue.every(isDurable);
    const counted = callerWaits ? workers.filter(({ tasks }) => !tasks.some(isDurable)) : workers;
    const busy = counted.filter(usesCore).length;
    if (stalled) return busy < cores * SCALING.stalledWorkersPerCore;
    if (!eager) return busy < cores;
    // A single sample can catch a worker between two calls, so earlier samples count too.
    const starting = workers.filter(({ state }) => state === 'starting').length;
    const serving = workers.length - starting;
    if (serving > 0) this.#runnableShare += ((busy - starting) / serving - this.#runnableShare) / 4;
    return Math.max(busy, starting + Math.round(this.#runnableShare * serving)) < cores;
  }

  get #isSlow(): boolean {
    return (this.#meanRunMs ?? 0) >= PIPELINE.fastMs;
  }
}

function isDurable(pending: PendingTask): boolean {
  return pending.isDurable;
}

/** Exponential backoff, so that a skill that cannot be imported does not start a process for every call. */
class LoadBackoff {
  #consecutiveFailures = 0;
  #untilMs = 0;
  #failure: Failure | undefined;

  recordFailure(failure: Failure, nowMs: number): void {
    const { failures, initialMs, maxMs } = LOAD_BACKOFF;
    this.#failure = failure;
    if (++this.#consecutiveFailures >= failures)
      this.#untilMs = nowMs + Math.min(initialMs * 2 ** (this.#consecutiveFailures - failures), maxMs);
  }

  recordSuccess(): void {
    this.#consecutiveFailures = this.#untilMs = 0;
  }

  /** While backing off, the failure that calls get instead of a new worker. */
  activeFailure(nowMs: number): Failure | undefined {
    return nowMs < this.#untilMs ? this.#failure : undefined;
  }
}
