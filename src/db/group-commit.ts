import { STORE_LIMITS } from './limits.ts';

interface PendingWrite<Item, Result> {
  item: Item;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

/**
 * Batches concurrent writes into one statement and one disk flush. Items that arrive while a group is being
 * written form the next group. `write` may return a function that looks up each item's result.
 */
export function groupCommit<Item, Result = void>(
  write: (items: Item[]) => Promise<((item: Item) => Result) | void>,
  bytesOf: (item: Item) => number = () => 0,
): (item: Item) => Promise<Result> {
  const pending: PendingWrite<Item, Result>[] = [];
  let writing = false;

  async function drain(): Promise<void> {
    for (const group of inGroups(pending, ({ item }) => bytesOf(item))) {
      try {
        const resultOf = await write(group.map(({ item }) => item));
        for (const { item, resolve } of group) resolve(resultOf?.(item) as Result);
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    }
    writing = false;
  }

  return (item) =>
    new Promise((resolve, reject) => {
      pending.push({ item, resolve, reject });
      if (!writing) setImmediate(() => void drain());
      writing = true;
    });
}

/** Removes groups that fit in one statement from the front of `items`, until it is empty. */
export function* inGroups<Item>(items: Item[], bytesOf: (item: Item) => number = () => 0): Generator<Item[]> {
  while (items.length > 0) {
    let bytes = 0;
    const last = items.findIndex(
      (item, index) =>
        (bytes += bytesOf(item)) >= STORE_LIMITS.groupBytes || index + 1 === STORE_LIMITS.groupRows,
    );
    yield items.splice(0, last === -1 ? items.length : last + 1);
  }
}
