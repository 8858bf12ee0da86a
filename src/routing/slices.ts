import { setImmediate } from 'node:timers/promises';
import { ROUTING_LIMITS } from './limits.ts';

/** `forEach` that lets the event loop turn every few milliseconds. */
export async function forEachInSlices<T>(
  items: readonly T[],
  visit: (item: T, index: number) => void,
): Promise<void> {
  let sliceEnd = performance.now() + ROUTING_LIMITS.sliceMs;
  for (const [index, item] of items.entries()) {
    visit(item, index);
    if (performance.now() < sliceEnd) continue;
    await setImmediate();
    sliceEnd = performance.now() + ROUTING_LIMITS.sliceMs;
  }
}
