import { isWithinShare } from '../core/fair-share.ts';

/** Counts the calls that each caller has under one limit. */
export class CallShares {
  total = 0;
  readonly #limit: number;
  readonly #byOwner = new Map<string, number>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  admits(owner: string): boolean {
    return isWithinShare(this.#byOwner.get(owner) ?? 0, this.total, this.#limit);
  }

  add(owner: string, count: 1 | -1): void {
    const held = (this.#byOwner.get(owner) ?? 0) + count;
    if (held > 0) this.#byOwner.set(owner, held);
    else this.#byOwner.delete(owner);
    this.total += count;
  }
}
