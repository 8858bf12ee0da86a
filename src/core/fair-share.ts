/** Stored items that belong to callers and can be deleted. */
interface Evictable<Item> {
  /** A batch of a caller's items, oldest first. */
  oldest(owner: string): Promise<Item[]>;
  evict(items: Item[]): Promise<void>;
}

/** Deletes the oldest items of the callers that use the most, until the total of `usage` is within `limit`. */
export async function evictFairly<Item extends { size: number }>(
  usage: ReadonlyMap<string, number>,
  limit: number,
  store: Evictable<Item>,
): Promise<void> {
  for (const [owner, excess] of excessByOwner(usage, limit)) {
    for (let freed = 0; freed < excess;) {
      const batch: Item[] = [];
      for (const item of await store.oldest(owner)) {
        if (freed >= excess) break;
        batch.push(item);
        freed += item.size;
      }
      if (batch.length === 0) break;
      await store.evict(batch);
    }
  }
}

/**
 * How much each caller must give up for the total to fit in `limit`. Only the largest users pay, down to a common
 * level (max-min fairness), so one within an equal share never loses anything.
 */
export function excessByOwner(usage: ReadonlyMap<string, number>, limit: number): Map<string, number> {
  const excess = new Map<string, number>();
  let [room, owners] = [limit, usage.size];
  for (const [owner, used] of [...usage].sort(([, a], [, b]) => a - b)) {
    const allowed = Math.min(used, room / owners--);
    if (used > allowed) excess.set(owner, used - allowed);
    room -= allowed;
  }
  return excess;
}

/**
 * For what cannot be taken back once granted: whether a caller may have more. A lone caller gets the whole `limit`.
 * Each further caller gets half of what is left of twice the limit, so there is always room for a small user.
 */
export function isWithinShare(own: number, total: number, limit: number): boolean {
  return own + total < 2 * limit;
}

/** Counts what each caller holds of a resource that is shared by `isWithinShare`. */
export class Shares {
  total = 0;
  readonly #limit: number;
  readonly #byOwner = new Map<string, number>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  admits(owner: string, amount = 1): boolean {
    const beyondFirst = amount - 1;
    return isWithinShare(
      (this.#byOwner.get(owner) ?? 0) + beyondFirst,
      this.total + beyondFirst,
      this.#limit,
    );
  }

  /** A negative amount gives it back. */
  add(owner: string, amount: number): void {
    const held = (this.#byOwner.get(owner) ?? 0) + amount;
    if (held > 0) this.#byOwner.set(owner, held);
    else this.#byOwner.delete(owner);
    this.total += amount;
  }
}
