const ORIGIN_MS = Number(process.hrtime.bigint()) / 1e6;
const ORIGIN_NOW_MS = performance.now();

/** `CLOCK_MONOTONIC`, which workers read too. It is never ahead of theirs. */
export function monotonicMs(): number {
  return ORIGIN_MS + (performance.now() - ORIGIN_NOW_MS);
}

/**
 * Waits, reads the clock, lets the pipes be read, and only then decides: whatever a worker wrote before that
 * reading is known by then. Node fires timers before it reads pipes, so a timer alone would decide blind.
 */
export function afterDrain(delayMs: number, decide: (nowMs: number) => void): NodeJS.Timeout {
  return setTimeout(() => setImmediate(decide, monotonicMs()), delayMs);
}
