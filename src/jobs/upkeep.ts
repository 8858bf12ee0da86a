import { Failure } from '../core/errors.ts';
import { isUnavailable } from '../store/faults.ts';
import { sweepJobs } from '../store/jobs/sweep.ts';
import type { Backlog } from './backlog.ts';
import { endInterrupted } from './endings.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobParts } from './parts.ts';
import type { JobQueue } from './queue.ts';

/** What no request asks for: recovery and retention. Resolves after a first recovery, to the way to stop it. */
export async function startUpkeep(parts: JobParts, backlog: Backlog, queue: JobQueue): Promise<() => void> {
  const { reads, store, keptFiles, replica, telemetry } = parts;

  let polls = 0;
  async function recover(): Promise<void> {
    await queue.catchUp();
    await Promise.all((await reads.orphans()).map((row) => endInterrupted(parts, row)));
    if ((await backlog.count()) > 0) await queue.findWaiting(polls++ % JOB_LIMITS.pollsPerSweep === 0);
  }

  function report(error: unknown): void {
    if (!isUnavailable(error))
      telemetry.log.error({ detail: Failure.from(error).detail }, 'job upkeep failed');
  }

  function repeat(intervalMs: number, work: () => Promise<void>): NodeJS.Timeout {
    const timer = setTimeout(
      () =>
        void work()
          .catch(report)
          .finally(() => timer.refresh()),
      intervalMs,
    );
    return timer.unref();
  }

  await replica.buryDead().then(recover).catch(report);
  const timers = [
    repeat(JOB_LIMITS.pollMs, recover),
    repeat(JOB_LIMITS.pollMs * JOB_LIMITS.pollsPerSweep, async () => {
      await sweepJobs(store, JOB_LIMITS);
      await keptFiles.sweep();
    }),
  ];
  return () => timers.forEach(clearTimeout);
}
