import type { Logger } from 'pino';
import type { Counter } from 'prom-client';
import type { Call } from '../../core/call.ts';
import { Failure, messageOf } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import type { Observe } from '../../core/metrics.ts';
import { cacheSourceBytes } from '../../core/arguments.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { DoneFrame, GuestFrames, HostFrames, LogLevel, Role } from '../../guest/protocol.ts';
import { decodeOutputFiles, folderLimitFailure, removeIfUnused, type RunFolder } from '../folders.ts';
import { parseBody, parseDone, parsePrint, parseRequest, type FrameBody } from '../frames.ts';
import type { ExitStatus } from '../launch.ts';
import { CALL_LIMITS, PIPELINE, WORKER_LIMITS } from '../limits.ts';
import { printLimitFailure, WorkerOutput, type Printed } from '../prints.ts';
import type { Program } from '../program/program.ts';
import { collectFolder, outOfMemory, resultOf } from '../results.ts';
import type { HostRequest } from '../task.ts';
import { InFlightQueue, type PendingTask, type TaskLocation } from './in-flight.ts';
import { afterPendingReads, Link, type WorkerProcess } from './link.ts';
import { ResourceMonitor, type MonitorSchedule } from './monitor.ts';

/** A call that computed for less cannot have allocated much memory, so limits are not checked after it. */
const CHECK_AFTER_RUN_MS = 10;
/** What V8 and libstdc++ print when they abort. */
const OUT_OF_MEMORY_OUTPUT = /out of memory|std::bad_alloc/;

/** The `reason` label of `skillhost_worker_kills_total`. */
export type KillReason =
  | 'timeout'
  | 'cancelled'
  | 'memory'
  | 'processes'
  | 'disk'
  | 'output'
  | 'protocol'
  | 'crashed'
  | 'spoiled'
  | 'fresh'
  | 'idle'
  | 'evicted'
  | 'released'
  | 'shutdown';

/** Shared by all workers. */
export interface WorkerContext {
  startProcess(program: Program): WorkerProcess;
  runFolder: RunFolder;
  log: Logger;
  kills: Counter<'reason'>;
  observeQueueWait: Observe;
  /** Calls whose code has used `ctx.invoke`. */
  invokers: WeakSet<Call>;
  monitor: MonitorSchedule;
  /** Receives the memory that a worker and its children use. */
  onMeasured(worker: Worker, bytes: number): void;
}

/** The events that a worker reports to the pool or lease that holds it. */
export interface WorkerListener {
  onReady(): void;
  /** Its state or its number of tasks may have changed. */
  onChange(): void;
  /** These tasks were sent to it but never started. */
  onReclaimed(tasks: PendingTask[]): void;
  /** Its task will probably finish with the reply that is about to be flushed, so another may follow in that write. */
  onLastReply?(worker: Worker, nowMs: number): void;
  /** `elapsedMs`: the time from sending the task to receiving its result. */
  onDone?(worker: Worker, done: DoneFrame, elapsedMs: number): void;
  /** It failed before the skill's code was imported. */
  onLoadFailed?(failure: Failure): void;
  /** The process has exited, and the tasks that it was running have failed with `failure`. */
  onExit(worker: Worker, failure: Failure): void;
}

/** One worker process. It runs the tasks that it is sent; its holder decides which tasks, and when. */
export class Worker implements TaskLocation {
  readonly program: Program;
  /** The only folder that the process may write to, apart from the skill's grants. */
  readonly root: string;
  readonly inFlight: InFlightQueue;
  readonly tasks: readonly PendingTask[];
  /** Resolves when the process has exited and its tasks are settled. */
  readonly exited: Promise<KillReason>;
  state: 'starting' | 'serving' | 'draining' | 'killed' = 'starting';
  readyMs = Infinity;
  finishedTasks = 0;
  readonly #listener: WorkerListener;
  readonly #context: WorkerContext;
  readonly #output: WorkerOutput;
  readonly #createdMs = monotonicMs();
  #link: Link | undefined;
  #monitor: ResourceMonitor | undefined;
  #loaded = false;
  /** Start deadlines only work if the process reads the same monotonic clock as the host. */
  #sharesClock = false;
  #openInvokes = 0;
  /** How many replies the last task needed, if it finished soon after them. */
  #expectedReplies = 0;
  #hasStoppedTask = false;
  #printedOutOfMemory = false;
  #killReason: KillReason = 'crashed';
  #killFailure: Failure | undefined;

  /** `preload`: code to import at once, before any task arrives. */
  constructor(program: Program, listener: WorkerListener, context: WorkerContext, preload?: Role) {
    const process = context.startProcess(program);
    this.program = process.program;
    this.root = process.root;
    this.#listener = listener;
    this.#context = context;
    this.#output = new WorkerOutput(program, context.log);
    this.inFlight = new InFlightQueue(program.setup, (tasks) => {
      this.#hasStoppedTask = this.tasks.some(({ stopped }) => stopped);
      listener.onReclaimed(tasks);
    });
    this.tasks = this.inFlight.tasks;
    this.exited = this.#runProcess(process, preload);
  }

  /** Only valid once the worker is ready. */
  get pid(): number {
    return this.#link!.pid;
  }

  get isIdle(): boolean {
    return this.state === 'serving' && this.tasks.length === 0;
  }

  get waitsForSubCall(): boolean {
    return this.#openInvokes > 0;
  }

  get waitsForHost(): boolean {
    return this.tasks.length > 0 && this.tasks.every((pending) => pending.openRequests > 0);
  }

  /** `depth`: how many tasks may be in flight for one slot. 1 turns pipelining off. */
  accepts(pending: PendingTask, depth: number, nowMs: number): boolean {
    if (this.state !== 'serving') return false;
    if (this.tasks.length < this.program.slots) return !this.#hasStoppedTask;
    if (!this.inFlight.canPipeline(depth, nowMs) || pending.stagedFolder || this.#hasStoppedTask)
      return false;
    // Text on a pipe has no task number, so it can only be attributed while one task is in flight.
    return this.#loaded && this.#sharesClock && !this.waitsForSubCall && !this.#output.usesPipes;
  }

  /** The task is buffered until `flush`. */
  send(pending: PendingTask, nowMs: number): void {
    try {
      this.inFlight.send(pending, this.#link!, this.root, nowMs);
    } catch (error) {
      this.drain('spoiled');
      return pending.settle(Failure.from(error));
    }
    pending.location = this;
    this.#output.onTaskSent(pending.task.call);
    if (this.tasks.length === 1) this.#context.monitor.markBusy(this.#monitor!);
    if (this.inFlight.waiting === 0) pending.markStarted(this.#context.observeQueueWait, nowMs);
    if (this.program.skill.isolation === 'fresh') this.drain('fresh');
  }

  flush(): void {
    this.#link?.flush();
  }

  /** Stops one task. The worker's other tasks fail only if this one blocks the process. */
  stop(pending: PendingTask, reason: Failure): void {
    if (pending.stopped) return;
    pending.stopped = reason;
    this.#hasStoppedTask = true;
    this.#link!.send('cancel', pending.number, null);
    const killReason = killReasonFor(reason);

    const forceStop = (): void => {
      if (pending.location !== this || !this.tasks.includes(pending)) return;
      // The tasks pipelined behind it are about to be reclaimed. Until then, one of them could start at any moment.
      if (this.inFlight.waiting > 0) return void afterPendingReads(1, forceStop);
      this.drain(killReason);
      if (this.state === 'killed')
        setTimeout(() => pending.interrupt(reason), WORKER_LIMITS.exitWaitMs).unref();
      else {
        pending.interrupt(reason);
        afterPendingReads(WORKER_LIMITS.cancelAckMs, killIfUnresponsive).unref();
      }
    };
    const killIfUnresponsive = (): void => {
      if (pending.cancelAcknowledged) return;
      const message = 'Another call blocked the worker that this call shared, so both were stopped.';
      this.kill(killReason, new Failure('UNEXPECTED_ERROR', message));
    };
    const { cancelAckMs, stopGraceMs } = WORKER_LIMITS;
    afterPendingReads(this.program.setup.keepsChildren ? cancelAckMs : stopGraceMs, forceStop);
  }

  /** Accepts no more tasks, and kills the process once the current ones have finished. */
  drain(reason: KillReason): void {
    if (this.state === 'killed') return;
    if (this.tasks.every((pending) => pending.stopped) && this.inFlight.waiting === 0)
      return this.kill(reason);
    this.state = 'draining';
    this.#killReason = reason;
  }

  /** Running tasks fail with `failure`, unless they were already stopped for another reason. */
  kill(reason: KillReason, failure?: Failure): void {
    if (this.state === 'killed') return;
    this.state = 'killed';
    this.#killReason = reason;
    this.#killFailure = failure;
    this.#link?.kill();
    this.#listener.onChange();
  }

  /** Kills the process now. Every task in it, pipelined or not, fails with `failure`. */
  abort(reason: KillReason, failure: Failure): void {
    for (const pending of this.tasks) pending.stopped ??= failure;
    this.kill(reason, failure);
  }

  async #runProcess({ launched, folder }: WorkerProcess, preload: Role | undefined): Promise<KillReason> {
    const timer = setTimeout(() => {
      if (this.state === 'starting') this.kill('crashed', startFailure('it took too long'));
    }, WORKER_LIMITS.startMs);
    let exit: ExitStatus | undefined;
    try {
      const link = (this.#link = new Link(await launched, {
        onFrame: (type, number, json, bytes) => this.#onFrame(type, number, json, bytes),
        onBatchEnd: () => this.#onBatchEnd(),
        onOutput: (level, text) => this.#onOutput(level, text),
        onProtocolError: (error) => this.#onProtocolError(error),
      }));
      this.#monitor = new ResourceMonitor(this, (bytes) => this.#context.onMeasured(this, bytes));
      this.#context.monitor.add(this.#monitor);
      if (this.state === 'killed') link.kill();
      link.send('setup', 0, { ...this.program.setup, root: this.root, preload });
      exit = await link.closed;
    } catch (error) {
      this.kill('crashed', error instanceof Failure ? error : startFailure(messageOf(error)));
    }
    clearTimeout(timer);
    this.kill('crashed');
    this.#cleanUp(folder, this.#killFailure ?? this.#crashFailure(exit));
    return this.#killReason;
  }

  #crashFailure(exit: ExitStatus | undefined): Failure {
    const how = exit?.signal ?? `exit code ${exit?.code}`;
    if (this.readyMs === Infinity) return startFailure(`it ended with ${how}`);
    if (exit?.signal === 'SIGXFSZ') return folderLimitFailure();
    if (exit?.signal && this.#printedOutOfMemory) return outOfMemory(this.program);
    return new Failure('UNEXPECTED_ERROR', `The skill's worker died (${how}).`);
  }

  #cleanUp(folder: string, failure: Failure): void {
    const { runFolder, kills } = this.#context;
    kills.inc({ reason: this.#killReason });
    this.#output.flush();
    if (!removeIfUnused(folder)) void runFolder.remove(runFolder.moveAside(folder) ?? folder);
    // Every result has been read, so a task behind an unfinished one never started. After a protocol error,
    // results may have been missed.
    if (this.#killReason !== 'protocol') this.inFlight.reclaimFrom(this.program.slots);
    for (const pending of this.inFlight.tasks.splice(0)) pending.interrupt(failure);
    if (this.#killReason === 'crashed' && !this.#loaded) this.#listener.onLoadFailed?.(failure);
    this.#listener.onExit(this, failure);
  }

  /** Throws if the frame is invalid. */
  #onFrame(type: string, number: number, json: string, bytes?: Buffer): void {
    // Undefined if the task has finished or was reclaimed.
    const pending = this.inFlight.find(number);
    const frameType = type as keyof GuestFrames;
    switch (frameType) {
      case 'done': {
        if (!pending) throw new RangeError('a result for an unknown task');
        const { body, limitError } = parseBody(json);
        if (bytes) cacheSourceBytes(body, 'data', bytes);
        return this.#onDone(pending, parseDone(body), limitError);
      }
      case 'print':
      case 'log':
        return this.#print(pending, { source: frameType, task: number, ...parsePrint(parseBody(json).body) });
      case 'progress':
        return pending?.reportProgress(parseBody(json).body, this);
      case 'request':
        return void this.#onRequest(pending, parseBody(json));
      case 'skipped':
        return pending && this.inFlight.reclaimDropped();
      case 'ack':
        if (pending) pending.cancelAcknowledged = true;
        return;
      case 'loaded':
        this.#loaded = true;
        return;
      case 'ready':
        return this.#onReady(Number(parseBody(json).body.clockMs));
      default:
        throw new TypeError('an unknown frame type');
    }
  }

  #onReady(clockMs: number): void {
    if (this.state !== 'starting') return;
    this.state = 'serving';
    this.readyMs = this.inFlight.sinceMs = monotonicMs();
    this.#sharesClock = clockMs >= this.#createdMs && clockMs <= this.readyMs;
    this.#listener.onReady();
  }

  #onDone(pending: PendingTask, done: DoneFrame, limitError: string | undefined): void {
    const outputFiles = done.files && decodeOutputFiles(done.files);
    const nowMs = monotonicMs();
    pending.markStarted(this.#context.observeQueueWait, nowMs, done.runMs);
    pending.location = undefined;
    this.#expectedReplies = nowMs - this.inFlight.repliedMs < PIPELINE.windowMs / 2 ? pending.replies : 0;
    this.inFlight.remove(pending, nowMs);
    if (done.used || done.mustRestart) this.inFlight.reclaimDropped();
    this.#output.onTaskDone(this.tasks.length === 0 ? pending : undefined);
    if (this.#hasStoppedTask) this.#hasStoppedTask = this.tasks.some(({ stopped }) => stopped);
    // The call may have exceeded a limit between two polls.
    const isFirst = this.finishedTasks++ === 0;
    if (isFirst && this.program.launch.template) this.#monitor!.measureSharedMemory();
    const checksLimits =
      isFirst || (done.runMs - pending.waitedMs >= CHECK_AFTER_RUN_MS && this.tasks.length === 0);
    const overLimit = checksLimits ? this.#monitor!.checkProcesses('main') : undefined;
    const result = overLimit ?? resultOf(pending, done, limitError, this);
    if (outputFiles && !(result instanceof Failure)) result.outputFiles = outputFiles;
    // A shared worker was draining because of a cancelled call, and that call has now finished by itself.
    if (this.state === 'draining' && this.#killReason === 'cancelled' && !this.#hasStoppedTask)
      this.state = 'serving';
    if (done.mustRestart) this.drain('spoiled');
    if (!this.#loaded && result instanceof Failure && !pending.stopped) this.#listener.onLoadFailed?.(result);
    else this.#listener.onDone?.(this, done, nowMs - pending.sentMs);
    if (!done.used && !done.keep && !done.mustRestart) return pending.settle(result);
    // Processes that the call left running must be gone before the caller gets the result.
    const exited = done.mustRestart && this.state === 'killed' ? this.exited : undefined;
    const withFiles = collectFolder(result, done, this, this.#context.runFolder);
    void Promise.all([withFiles, exited]).then(([final]) => pending.settle(final));
  }

  #onBatchEnd(): void {
    this.tasks[0]?.markStarted(this.#context.observeQueueWait, this.inFlight.sinceMs);
    if (this.state === 'draining') this.drain(this.#killReason);
    this.#listener.onChange();
  }

  #onProtocolError(error: unknown): void {
    const message = 'The worker wrote invalid data to its channel and was stopped.';
    this.kill('protocol', new Failure('UNEXPECTED_ERROR', message, { detail: (error as Error).name }));
  }

  /** Text that native code or a child process wrote directly to descriptor 1 or 2. */
  #onOutput(level: LogLevel, text: string): void {
    this.#printedOutOfMemory ||= OUT_OF_MEMORY_OUTPUT.test(text);
    const pending = this.tasks.length === 1 && !this.#output.isShared ? this.tasks[0] : undefined;
    this.#print(pending, { source: 'pipe', level, text });
  }

  #print(pending: PendingTask | undefined, printed: Printed): void {
    if (this.#output.write(pending, printed)) return;
    if (pending) this.stop(pending, printLimitFailure());
    else this.kill('output', printLimitFailure());
  }

  /** Serves `fetch`, `invoke` or `model` and sends the reply. Never rejects. */
  async #onRequest(pending: PendingTask | undefined, frame: FrameBody): Promise<void> {
    const requestNumber = typeof frame.body.number === 'number' ? frame.body.number : 0;
    let reply: HostFrames['reply'];
    try {
      if (!pending) throw new Failure('CANCELLED', 'The call has ended.');
      if (pending.stopped) throw pending.stopped;
      reply = { value: await this.#serve(pending, parseRequest(frame)) };
    } catch (thrown) {
      const failure = Failure.from(thrown);
      if (pending && (pending.failedRequests ??= new Map()).size < CALL_LIMITS.openRequests)
        pending.failedRequests.set(requestNumber, failure);
      const { code, message, transient } = failure;
      reply = { error: { code, message, retryable: transient !== undefined } };
    }
    this.#link!.queue('reply', requestNumber, reply);
    this.inFlight.repliedMs = monotonicMs();
    if (pending && ++pending.replies === this.#expectedReplies && this.tasks[0] === pending)
      this.#listener.onLastReply?.(this, this.inFlight.repliedMs);
    this.flush();
  }

  async #serve(pending: PendingTask, request: HostRequest): Promise<Json> {
    const limit = CALL_LIMITS.openRequests;
    if (pending.openRequests >= limit)
      throw new Failure('RESOURCE_EXCEEDED', `A call may have at most ${limit} requests open at once.`);
    const invokes = request.type === 'invoke' ? 1 : 0;
    if (invokes) this.#context.invokers.add(pending.task.call);
    if (pending.openRequests++ === 0) pending.waitedMs -= monotonicMs();
    this.#openInvokes += invokes;
    try {
      return await pending.task.serve(request);
    } finally {
      if (--pending.openRequests === 0) pending.waitedMs += monotonicMs();
      this.#openInvokes -= invokes;
    }
  }
}

function startFailure(detail: string): Failure {
  return new Failure('UNAVAILABLE', 'A worker could not be started; see the log for the cause.', { detail });
}

function killReasonFor({ code }: Failure): KillReason {
  if (code === 'TIMEOUT') return 'timeout';
  return code === 'RESOURCE_EXCEEDED' ? 'output' : 'cancelled';
}
