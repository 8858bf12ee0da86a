import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 5;

/** Await it between pieces of blocking work: it yields to the event loop when its time slice is used up. */
export type Yielder = () => Promise<void> | undefined;

export function createYielder(signal?: AbortSignal): Yielder {
  let sliceEnd = performance.now() + SLICE_MS;
  const pause = async (): Promise<void> => {
    await setImmediate(undefined, { signal });
    sliceEnd = performance.now() + SLICE_MS;
  };
  return () => (performance.now() < sliceEnd ? undefined : pause());
}

/** A `forEach` that yields to the event loop between time slices. */
export async function forEachInSlices<T>(
  items: readonly T[],
  visit: (item: T, index: number) => void,
): Promise<void> {
  const yieldIfDue = createYielder();
  for (const [index, item] of items.entries()) {
    visit(item, index);
    const pause = yieldIfDue();
    if (pause) await pause;
  }
}

let inputHandled: Promise<void> | undefined;

/** Resolves when the event loop has handled the input that is ready now. All callers continue together. */
export function afterReadyInput(): Promise<void> {
  return (inputHandled ??= setImmediate().then(() => (inputHandled = undefined)));
}
