/**
 * Counts the calls that each caller has under one limit. At the limit, only callers that hold at least an equal share
 * are refused, so one caller cannot shut out the others. What they add is bounded by the limit once more.
 */
export class CallShares {
  total = 0;
  readonly #limit: number;
  readonly #byOwner = new Map<string, number>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  admits(owner: string): boolean {
    if (this.total < this.#limit) return true;
    const held = this.#byOwner.get(owner) ?? 0;
    return this.total < 2 * this.#limit && held < this.#limit / this.#byOwner.size;
  }

  add(owner: string, count: 1 | -1): void {
    const held = (this.#byOwner.get(owner) ?? 0) + count;
    if (held > 0) this.#byOwner.set(owner, held);
    else this.#byOwner.delete(owner);
    this.total += count;
  }
}
