import { monotonicMs } from '../../guest/clock.ts';

/**
 * Waits, reads the clock, lets the pipes be read, and only then decides: whatever a worker wrote before that
 * reading is known by then. A bare timer would decide blind, since the event loop polls for input after it.
 */
export function afterDrain(delayMs: number, decide: (nowMs: number) => void): NodeJS.Timeout {
  return setTimeout(() => setImmediate(decide, monotonicMs()), delayMs);
}
