import { LRUCache } from 'lru-cache';
import { Failure } from '../core/errors.ts';
import { AUTH_LIMITS } from './limits.ts';

/** One token bucket per caller, with a capacity of one second of requests. */
export class RateLimiter {
  readonly #perSecond: number;
  readonly #buckets = new LRUCache<string, { tokens: number; atMs: number }>({
    max: AUTH_LIMITS.rateLimitedCallers,
  });

  constructor(perSecond: number) {
    this.#perSecond = perSecond;
  }

  take(owner: string, nowMs: number = performance.now()): void {
    const { tokens, atMs } = this.#buckets.get(owner) ?? { tokens: this.#perSecond, atMs: nowMs };
    const available = Math.min(this.#perSecond, tokens + ((nowMs - atMs) / 1000) * this.#perSecond);
    if (available < 1)
      throw new Failure('OVERLOADED', `This key is limited to ${this.#perSecond} requests per second.`);
    this.#buckets.set(owner, { tokens: available - 1, atMs: nowMs });
  }
}
