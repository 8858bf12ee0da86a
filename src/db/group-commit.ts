import { STORE_LIMITS } from './limits.ts';

interface Waiting<Item, Result> {
  item: Item;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

/**
 * Lets many callers share one statement and one flush to disk: what arrives while a group is being written
 * forms the next group. `write` gives back the way to find each item's result.
 */
export function groupCommit<Item, Result = void>(
  write: (items: Item[]) => Promise<((item: Item) => Result) | void>,
  bytesOf: (item: Item) => number = () => 0,
): (item: Item) => Promise<Result> {
  const waiting: Waiting<Item, Result>[] = [];
  let writing = false;

  function nextGroup(): Waiting<Item, Result>[] {
    let bytes = 0;
    const last = waiting.findIndex(
      ({ item }, index) =>
        (bytes += bytesOf(item)) >= STORE_LIMITS.groupBytes || index + 1 === STORE_LIMITS.groupRows,
    );
    return waiting.splice(0, last === -1 ? waiting.length : last + 1);
  }

  async function drain(): Promise<void> {
    while (waiting.length > 0) {
      const group = nextGroup();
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
      waiting.push({ item, resolve, reject });
      if (!writing) setImmediate(() => void drain());
      writing = true;
    });
}
