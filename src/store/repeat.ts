import { isUnavailable } from './faults.ts';

/**
 * Does `work` again and again with a pause between, without holding the process open. `report` hears of no
 * outage, which the store reports itself. Returns the way to stop.
 */
export function repeat(
  pauseMs: number,
  work: () => Promise<unknown>,
  report: (error: unknown) => void,
): () => Promise<void> {
  let round: Promise<unknown> = Promise.resolve();
  let stopped = false;
  const timer = setTimeout(() => {
    round = work()
      .catch((error: unknown) => isUnavailable(error) || report(error))
      .then(() => stopped || timer.refresh());
  }, pauseMs).unref();
  return async () => {
    stopped = true;
    clearTimeout(timer);
    await round;
  };
}
