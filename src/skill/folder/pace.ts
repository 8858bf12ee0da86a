import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 5;

/**
 * Small files are read with blocking calls, which cost a fifth of the others. Await the pace between
 * them: it gives the event loop a turn whenever a slice of time is used up.
 */
export type Pace = () => Promise<void> | undefined;

export function createPace(signal?: AbortSignal): Pace {
  let sliceEnd = performance.now() + SLICE_MS;
  const pause = async (): Promise<void> => {
    await setImmediate(undefined, { signal });
    sliceEnd = performance.now() + SLICE_MS;
  };
  return () => (performance.now() < sliceEnd ? undefined : pause());
}
