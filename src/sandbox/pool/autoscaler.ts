import { PIPELINE, SCALING } from '../limits.ts';
import { areCoresBusy, isRunnable } from '../proc.ts';
import type { PendingTask } from './in-flight.ts';
import type { Worker } from './worker.ts';

/** Samples are capped, so that one preempted call does not make a fast skill look slow. */
const MAX_SAMPLE_MS = 8 * PIPELINE.fastMs;
const SAMPLE_WEIGHT = 0.1;
const TRAFFIC_WINDOW_MS = 200;

/** Tracks how long a pool's calls take, and decides how deep to pipeline and when to add a worker. */
export class Autoscaler {
  readonly #cores: number;
  #meanRunMs: number | undefined;
  /** For slow calls: the handler's run time as a share of the time from sending the task to its result. */
  #handlerShare = 1;
  /** The moving average of the share of workers that are using a core. */
  #runnableShare = 0;
  /** The moving average of how often all cores were busy. */
  #busyCoresShare = 0.5;
  /** The shortest recent run time, which includes the least queueing for a core. */
  #shortestRunMs = Infinity;
  #lastProgressMs = 0;
  #sampled = 0;
  #results = 0;
  /** The results of all other pools. */
  #otherTraffic = { results: 0, atMs: 0, perSecond: 0 };

  constructor(cores: number) {
    this.#cores = cores;
  }

  recordResult(runMs: number, elapsedMs: number, nowMs: number): void {
    this.#results++;
    if (runMs >= PIPELINE.fastMs)
      this.#handlerShare += (Math.min(1, runMs / elapsedMs) - this.#handlerShare) / 4;
    this.#shortestRunMs = Math.min(runMs, this.#shortestRunMs * 1.001 + 0.001);
    const sampleMs = Math.min(runMs, MAX_SAMPLE_MS);
    // The first call is cold, so it only sets the mean if it is clearly slow.
    this.#meanRunMs ??= sampleMs < MAX_SAMPLE_MS ? 0 : sampleMs;
    this.#meanRunMs += (sampleMs - this.#meanRunMs) * SAMPLE_WEIGHT;
    this.#lastProgressMs = nowMs;
  }

  recordStart(nowMs: number): void {
    this.#lastProgressMs = nowMs;
  }

  get mostlyWaits(): boolean {
    return this.#runnableShare < SCALING.waitingShare;
  }

  /** `allResults`: how many tasks have finished in any pool. */
  sampleLoad(allResults: number, nowMs: number): void {
    this.#busyCoresShare += (Number(areCoresBusy()) - this.#busyCoresShare) / 8;
    const last = this.#otherTraffic;
    if (nowMs - last.atMs < TRAFFIC_WINDOW_MS) return;
    const results = allResults - this.#results;
    this.#otherTraffic = {
      results,
      atMs: nowMs,
      perSecond: (1000 * (results - last.results)) / (nowMs - last.atMs),
    };
  }

  /**
   * How many workers to use, besides those with a long call. Once the cores are busy, each further process makes
   * every call slower, since it warms up by itself and competes for the caches.
   */
  get usefulWorkers(): number {
    if (!this.#coresAreBusy) return Infinity;
    return this.#cores * SCALING.busyCallsPerCore + this.#shortestRunMs / SCALING.callCostMs;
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
    // Calls in an endless loop must not block the others until they time out.
    const stalled = nowMs - Math.max(this.#lastProgressMs, queuedMs) > SCALING.stallMs;
    // With large values the service is the bottleneck, and more workers would only wait for it.
    if (!stalled && this.#handlerShare < 0.5 && workers.length >= cores) return false;
    if (stalled) {
      // Jobs may compute for hours, and must not block a synchronous caller.
      const counted = queue.every(isDurable)
        ? workers
        : workers.filter(({ tasks }) => !tasks.some(isDurable));
      return counted.filter(usesCore).length < cores * SCALING.stalledWorkersPerCore;
    }
    if (workers.filter((worker) => !isLongRunning(worker, nowMs)).length >= this.usefulWorkers) return false;
    // Starting hundreds of workers takes every core for seconds, at the expense of the other skills' calls.
    if (this.#isContended(workers.length) && nowMs - newestMs < SCALING.contended.startMs) return false;
    if (!eager) {
      if (this.#coresAreBusy && !workers.every((worker) => isLongRunning(worker, nowMs))) return false;
      const isBusy = (worker: Worker): boolean =>
        nowMs - worker.inFlight.sinceMs < SCALING.longCallMs || usesCore(worker);
      return workers.filter(isBusy).length < cores;
    }
    const serving = workers.filter(({ state }) => state !== 'starting');
    const starting = workers.length - serving.length;
    if (serving.length === 0) return starting < cores;
    const runnable = this.#sampleRunnableShare(serving);
    // A single sample can catch a worker between two calls, so earlier samples count too.
    this.#runnableShare += (runnable - this.#runnableShare) / 4;
    // Among many waiting handlers a few are always running, which is no sign that the cores are the limit.
    if (this.mostlyWaits && runnable < 0.5 && serving.length > cores) return true;
    return starting + Math.round(Math.max(runnable, this.#runnableShare) * serving.length) < cores;
  }

  #sampleRunnableShare(workers: readonly Worker[]): number {
    const count = Math.min(workers.length, Math.max(SCALING.samples, this.#cores));
    let runnable = 0;
    for (let taken = 0; taken < count; taken++)
      if (usesCore(workers[this.#sampled++ % workers.length]!)) runnable++;
    return runnable / count;
  }

  #isContended(workers: number): boolean {
    const { otherCallsPerSecond, workersPerCore } = SCALING.contended;
    const isLarge = workers >= this.#cores * workersPerCore;
    return isLarge && this.#coresAreBusy && this.#otherTraffic.perSecond >= otherCallsPerSecond;
  }

  get #coresAreBusy(): boolean {
    return this.#busyCoresShare > 0.25;
  }

  get #isSlow(): boolean {
    return (this.#meanRunMs ?? 0) >= PIPELINE.fastMs;
  }
}

export function isLongRunning({ tasks, inFlight }: Worker, nowMs: number): boolean {
  return tasks.length > 0 && nowMs - inFlight.sinceMs >= SCALING.longCallMs;
}

function usesCore(worker: Worker): boolean {
  return worker.state === 'starting' || (!worker.waitsForHost && isRunnable(worker.pid));
}

function isDurable(pending: PendingTask): boolean {
  return pending.isDurable;
}
