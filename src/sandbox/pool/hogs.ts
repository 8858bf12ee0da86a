import { setPriority } from 'node:os';
import { CORES, GROWTH } from '../limits.ts';
import { isComputing } from './processes.ts';
import type { Worker } from './worker.ts';

/** About a ninth of an ordinary process's share. */
const HOG_NICENESS = 10;

/** When long computations would take every core, they yield to short calls. Their workers stay that way. */
export function demoteHogs(workers: Iterable<Worker>, nowMs: number): void {
  const hogs = [...workers].filter(
    ({ state, jobs, lineup, link }) =>
      state !== 'killed' &&
      jobs.length > 0 &&
      nowMs - lineup.sinceMs > GROWTH.hogMs &&
      isComputing(link!.pid),
  );
  if (hogs.length <= CORES) return;
  for (const { link } of hogs) {
    try {
      setPriority(link!.pid, HOG_NICENESS);
    } catch {
      // It has ended, or the service itself runs lower than this.
    }
  }
}
