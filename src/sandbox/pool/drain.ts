import { monotonicMs } from '../../guest/clock.ts';

/**
 * Waits, reads the clock, lets the pipes be read, and only then decides: whatever a worker wrote before that
 * reading is known by then. Node fires timers before it reads pipes, so a timer alone would decide blind.
 */
export function afterDrain(delayMs: number, decide: (nowMs: number) => void): NodeJS.Timeout {
  return setTimeout(() => setImmediate(decide, monotonicMs()), delayMs);
}
