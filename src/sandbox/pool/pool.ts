import type { Caller } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { DoneFrame } from '../../guest/protocol.ts';
import type { Skill } from '../../skill/skill.ts';
import { LOAD_BACKOFF, PIPELINE, SCALING, WORKER_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';
import type { Task, TaskResult } from '../task.ts';
import { Autoscaler, isLongRunning } from './autoscaler.ts';
import type { Fleet, WorkerHolder } from './fleet.ts';
import { failQueued, PendingTask, queueTimeout, type TaskLocation } from './in-flight.ts';
import { Worker, type WorkerContext, type WorkerListener } from './worker.ts';

/** Starting a spare worker uses the CPU, so it waits until the call's response has been sent. */
const SPARE_DELAY_MS = 5;

/** The skills for which the log has suggested `concurrency`. */
const suggested = new WeakSet<Skill>();

/**
 * The interchangeable workers of one program, and the queue of tasks that wait for them. It serves one caller,
 * unless the skill's `isolation` is `shared` or `fresh`.
 */
export class Pool implements WorkerHolder, WorkerListener, TaskLocation {
  readonly program: Program;
  readonly workers: Worker[] = [];
  readonly isEvictable = true;
  queue: PendingTask[] = [];
  idleMs: number;
  /** `suspect`: loading failed or a module was missing. Packages may have been installed since, so resolve again. */
  health: 'ok' | 'suspect' | 'closed' = 'ok';
  readonly #fleet: Fleet;
  readonly #onUnused: () => void;
  readonly #scaler: Autoscaler;
  readonly #backoff = new LoadBackoff();
  #lastCaller: Caller;
  /** The turn of each caller's last queued task. See `#enqueueInTurn`. */
  readonly #lastTurns = new Map<string, number>();
  #lastUsedMs = monotonicMs();
  #dispatchScheduled = false;
  #scaleTimer: NodeJS.Timeout | undefined;
  #scaleCheckedMs = 0;

  /** `onUnused` is called when the pool closes itself, after a period with no workers and no tasks. */
  constructor(program: Program, caller: Caller, fleet: Fleet, onUnused: () => void) {
    this.#lastCaller = caller;
    this.program = program;
    this.#fleet = fleet;
    this.idleMs = fleet.idleMs;
    this.#onUnused = onUnused;
    this.#scaler = new Autoscaler(fleet.cores);
    fleet.holders.add(this);
  }

  get caller(): Caller {
    return this.queue[0]?.task.call.caller ?? this.#lastCaller;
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
    this.idleMs = this.#fleet.idleMs;
    pending.location = this;
    pending.nested = this.#fleet.isNested(task.call);
    // The timeout of a validator or a retry is already running, so it skips the queue as a nested call does.
    if (pending.nested || task.call.startedAt !== undefined) {
      const index = this.queue.findIndex((queued) => !queued.nested);
      this.queue.splice(index === -1 ? this.queue.length : index, 0, pending);
    } else if (this.program.skill.isolation === 'warm') this.queue.push(pending);
    else this.#enqueueInTurn(pending);
    pending.stopOnCancel();
    // Workers must not sit idle until the end of a long event loop iteration.
    if (this.queue.length === PIPELINE.batch) this.#sendQueued();
    this.onChange();
    return pending.result;
  }

  /** Its skill has been edited. Its workers go sooner, unless it is used again. */
  supersede(): void {
    const { shortIdleMs, supersededIdleMs } = WORKER_LIMITS;
    this.idleMs = this.idleMs > shortIdleMs ? shortIdleMs : supersededIdleMs;
  }

  stop(pending: PendingTask, reason: Failure): void {
    this.#failQueued(reason, (queued) => queued === pending);
  }

  startWorker(context: WorkerContext): Worker {
    const { skill, setup } = this.program;
    const isSpare = skill.isolation === 'fresh' && this.queue.length === 0;
    const preload = isSpare && setup.entries.handler ? 'handler' : undefined;
    const worker = new Worker(this.program, this, context, preload);
    this.workers.push(worker);
    this.#scaler.recordStart(monotonicMs());
    this.#suggestConcurrency();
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
    if (
      this.workers.length + this.queue.length > 0 ||
      nowMs - this.#lastUsedMs <= Math.min(this.idleMs, WORKER_LIMITS.shortIdleMs)
    )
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
    this.#fleet.results++;
    this.#backoff.recordSuccess();
    if (this.health !== 'closed') this.health = thrown?.missingModule ? 'suspect' : 'ok';
    this.#fleet.rebalance(this, worker);
    if (this.program.skill.isolation === 'fresh')
      setTimeout(() => this.#startSpare(), SPARE_DELAY_MS).unref();
  }

  /** Waking a worker costs more than a small call, so it gets the reply and its next task at once. */
  onLastReply(worker: Worker, nowMs: number): void {
    const [next] = this.queue;
    if (!next || this.program.slots > 1 || this.isNested || !worker.accepts(next, 2, nowMs)) return;
    const usable = Math.min(this.#scaler.usefulWorkers, this.#fleet.shareCap(this.program));
    if (this.workers.indexOf(worker) >= usable) return;
    worker.send(this.queue.shift()!, nowMs);
    if (this.queue.length === 0) this.#fleet.cancelRequest(this);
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

  /** Callers take turns: a caller's next task goes behind one task of each other caller, not behind them all. */
  #enqueueInTurn(pending: PendingTask): void {
    const { queue } = this;
    const { owner } = (this.#lastCaller = pending.task.call.caller);
    const currentTurn = queue.find(({ turn }) => turn > 0)?.turn ?? 0;
    for (const [other, turn] of this.#lastTurns)
      if (turn < currentTurn || currentTurn === 0) this.#lastTurns.delete(other);
    pending.turn = Math.max(1, currentTurn, (this.#lastTurns.get(owner) ?? 0) + 1);
    this.#lastTurns.set(owner, pending.turn);
    queue.splice(queue.findLastIndex(({ turn }) => turn <= pending.turn) + 1, 0, pending);
  }

  #suggestConcurrency(): void {
    const { skill, slots } = this.program;
    if (this.workers.length < SCALING.suggestConcurrencyAt || !this.#scaler.mostlyWaits) return;
    if (slots > 1 || skill.isolation === 'fresh' || skill.kind.runsScripts || suggested.has(skill)) return;
    suggested.add(skill);
    this.#fleet.log.warn(
      { skill: skill.id },
      `${skill.id} mostly waits, and needs a worker for each call. If its handler can run several calls at once, ` +
        'add `concurrency: 64` to its manifest to save memory and start-up time.',
    );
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
    const depth = this.program.slots === 1 ? this.#scaler.pipelineDepth : 1;
    const shareCap = this.workers.length > 1 ? this.#fleet.shareCap(this.program) : 1;
    let position = 0;
    let useful = this.#scaler.usefulWorkers;
    // The oldest workers are filled first, so that the others become idle and are removed.
    for (const worker of this.workers) {
      if (queue.length === 0 || (useful <= 0 && !this.isNested)) break;
      if (worker.state === 'serving' && !isLongRunning(worker, nowMs)) useful--;
      // A worker over the cap was started for nested calls. If other calls took it, they would need yet another.
      const overCap = worker.state !== 'killed' && ++position > shareCap;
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
    if (live.length > 0) this.#scaler.sampleLoad(this.#fleet.results, nowMs);
    const starting = live.filter((worker) => worker.state === 'starting').length;
    const usable = this.isNested ? live.filter((worker) => !worker.waitsForSubCall) : live;
    const mayGrow =
      !loadFailure &&
      usable.length < this.#fleet.shareCap(this.program) &&
      this.queue.length > starting * this.program.slots;
    if (mayGrow && (usable.length === 0 || this.#scaler.shouldAddWorker(live, this.queue, nowMs)))
      this.#fleet.requestWorker(this);
    else this.#fleet.cancelRequest(this);
  }

  #startSpare(): void {
    const hasSpare = this.workers.some(({ state }) => state === 'starting' || state === 'serving');
    if (!hasSpare && this.health === 'ok') this.#fleet.startAhead(this);
  }

  #failQueued(reason: Failure, matches?: (pending: PendingTask) => boolean): void {
    this.queue = failQueued(this.queue, reason, matches);
    if (this.queue.length === 0) this.#fleet.cancelRequest(this);
  }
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
