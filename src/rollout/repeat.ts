import type { Telemetry } from '../telemetry/telemetry.ts';
import { isUnavailable } from '../store/faults.ts';

/** Does `work` again and again with a pause between, without holding the process open. Returns the way to stop. */
export function repeat(
  pauseMs: number,
  work: () => Promise<unknown>,
  log: Telemetry['log'],
): () => Promise<void> {
  let round: Promise<unknown> = Promise.resolve();
  let stopped = false;
  const timer = setTimeout(() => {
    round = work()
      // The store reports its own faults.
      .catch((err: unknown) => isUnavailable(err) || log.error({ err }, 'rollout upkeep failed'))
      .then(() => stopped || timer.refresh());
  }, pauseMs).unref();
  return async () => {
    stopped = true;
    clearTimeout(timer);
    await round;
  };
}
