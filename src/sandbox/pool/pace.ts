import { CORES, GROWTH, PIPELINE } from '../limits.ts';
import { isDurable, type Job } from './job.ts';
import { isComputing } from './monitor.ts';
import type { Worker } from './worker.ts';

/** One call that was preempted must not make a quick skill look slow. */
const LONGEST_SAMPLE_MS = 8 * PIPELINE.quickMs;
const SAMPLE_WEIGHT = 0.1;

/** How long a pool's calls take, and what follows from that: how deep to pipeline, and when to grow. */
export class Pace {
  #meanMs: number | undefined;
  /** Of the time that a slow job spends with a worker, the share in which its handler runs. */
  #handlerShare = 1;
  #computingShare = 0;
  #movedMs = 0;

  noteAnswer(runMs: number, heldMs: number, nowMs: number): void {
    if (runMs >= PIPELINE.quickMs)
      this.#handlerShare += (Math.min(1, runMs / heldMs) - this.#handlerShare) / 4;
    const sampleMs = Math.min(runMs, LONGEST_SAMPLE_MS);
    // The first call is cold, and says little unless it is plainly slow.
    this.#meanMs ??= sampleMs < LONGEST_SAMPLE_MS ? 0 : sampleMs;
    this.#meanMs += (sampleMs - this.#meanMs) * SAMPLE_WEIGHT;
    this.#movedMs = nowMs;
  }

  noteStart(nowMs: number): void {
    this.#movedMs = nowMs;
  }

  /** How many jobs to line up for one worker. */
  get depth(): number {
    if (this.#meanMs === undefined || this.#isSlow) return 1;
    return Math.min(PIPELINE.calls, Math.ceil(PIPELINE.workMs / this.#meanMs));
  }

  /**
   * Whether another worker would help the jobs in `queue`. It would while a core is
   * free: so a pool of handlers that wait grows to one worker a call, and one of handlers that compute to one a core.
   */
  isWorthGrowing(workers: readonly Worker[], queue: readonly Job[], nowMs: number): boolean {
    const { queuedMs } = queue[0]!;
    const eager = this.#isSlow || workers[0]?.program.skill.isolation === 'fresh';
    const newestMs = Math.max(queuedMs, ...workers.map((worker) => worker.readyMs));
    // A worker that is still starting has a `readyMs` of Infinity, so a quick pool grows one at a time.
    if (!eager && nowMs - newestMs < GROWTH.reviewMs) return false;
    const usesCore = ({ state, lineup, link }: Worker): boolean =>
      state === 'starting' || (!eager && nowMs - lineup.sinceMs < GROWTH.lingerMs) || isComputing(link!.pid);
    // Calls that spin for ever must not hold up the others until they time out.
    const stalled = nowMs - Math.max(this.#movedMs, queuedMs) > GROWTH.stallMs;
    // Large values spend most of their time in the server, and workers that wait for it are not busy.
    if (!stalled && this.#handlerShare < 0.5 && workers.length >= CORES) return false;
    // Durable jobs may compute for hours, and must not hold up a caller who is waiting.
    const callerWaits = stalled && !queue.every(isDurable);
    const counted = callerWaits ? workers.filter(({ jobs }) => !jobs.some(isDurable)) : workers;
    const seen = counted.filter(usesCore).length;
    if (stalled) return seen < CORES * GROWTH.hogsPerCore;
    if (!eager) return seen < CORES;
    // One look can catch a worker between two calls, so the looks before it count too.
    const starting = workers.filter(({ state }) => state === 'starting').length;
    const serving = workers.length - starting;
    if (serving > 0) this.#computingShare += ((seen - starting) / serving - this.#computingShare) / 4;
    return Math.max(seen, starting + Math.round(this.#computingShare * serving)) < CORES;
  }

  get #isSlow(): boolean {
    return (this.#meanMs ?? 0) >= PIPELINE.quickMs;
  }
}
