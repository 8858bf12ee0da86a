// V8 rejects Node's built-in code cache while any flag differs from its default, and compiling Node's own modules
// again is a sixth of a worker's start. The heap keeps the limit that it was created with, so the flag can be reset.
import { setFlagsFromString } from 'node:v8';

setFlagsFromString('--max-heap-size=0');

/**
 * Seconds after a start, V8 collects even a small heap. That takes almost half as long as the start, and frees about
 * 1 MB. Call this once the skill's code is loaded, because it changes a flag.
 */
export function skipIdleCollection(): void {
  setFlagsFromString('--no-memory-reducer-for-small-heaps');
}
