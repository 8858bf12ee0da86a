import type { Failure } from '../../core/errors.ts';
import { LOAD_BACKOFF } from '../limits.ts';

/** Keeps a skill that cannot be imported from costing a process for every call. */
export class LoadBackoff {
  #inARow = 0;
  #untilMs = 0;
  #failure: Failure | undefined;

  noteFailure(failure: Failure, nowMs: number): void {
    const { tries, firstMs, longestMs } = LOAD_BACKOFF;
    this.#failure = failure;
    if (++this.#inARow >= tries)
      this.#untilMs = nowMs + Math.min(firstMs * 2 ** (this.#inARow - tries), longestMs);
  }

  noteSuccess(): void {
    this.#inARow = this.#untilMs = 0;
  }

  /** What calls get for now, in place of a worker. */
  refusal(nowMs: number): Failure | undefined {
    return nowMs < this.#untilMs ? this.#failure : undefined;
  }
}
