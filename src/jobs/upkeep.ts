import { Failure } from '../core/errors.ts';
import { isUnavailable } from '../store/faults.ts';
import { sweepJobs } from '../store/jobs/sweep.ts';
import { repeat } from '../store/repeat.ts';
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

  const report = (error: unknown): void =>
    telemetry.log.error({ detail: Failure.from(error).detail }, 'job upkeep failed');
  const sweep = async (): Promise<void> => {
    await sweepJobs(store, JOB_LIMITS);
    await keptFiles.sweep();
  };

  await replica
    .buryDead()
    .then(recover)
    .catch((error: unknown) => isUnavailable(error) || report(error));
  const stops = [
    repeat(JOB_LIMITS.pollMs, recover, report),
    repeat(JOB_LIMITS.pollMs * JOB_LIMITS.pollsPerSweep, sweep, report),
  ];
  // A round that waits for a silent database must not hold up the stop.
  return () => stops.forEach((stop) => void stop());
}
