import { isJsonObject, type Json, stringifyJson } from '../core/json.ts';
import { canonicalJson, childPointer, memberOf, shorten } from '../schema/values.ts';
import { CHECK_LIMITS } from './limits.ts';

/** One place where a value is not as expected. An absent side means that nothing is there. */
export interface Difference {
  /** A JSON Pointer. */
  path: string;
  expected?: Json;
  received?: Json;
}

export function exactDifferences(
  expected: Json | undefined,
  received: Json | undefined,
  path = '',
): Difference[] {
  const alike = Array.isArray(expected)
    ? Array.isArray(received)
    : isJsonObject(expected) && isJsonObject(received);
  if (!alike) return isSame(expected, received) ? [] : [{ path, expected, received }];
  const keys = new Set([...Object.keys(expected as object), ...Object.keys(received as object)]);
  return [...keys].flatMap((key) =>
    exactDifferences(memberOf(expected, key), memberOf(received, key), childPointer(path, key)),
  );
}

/** An object may have more keys, and an array more items, in any order. */
export function subsetDifferences(expected: Json, received: Json | undefined, path = ''): Difference[] {
  if (isJsonObject(expected) && isJsonObject(received))
    return Object.entries(expected).flatMap(([key, member]) =>
      subsetDifferences(member, memberOf(received, key), childPointer(path, key)),
    );
  if (!Array.isArray(expected) || !Array.isArray(received)) return exactDifferences(expected, received, path);
  const partners = pairItems(expected, received);
  const paired = new Set(partners.values());
  return expected.flatMap((item, index) =>
    // The item in the same place is most likely the one that was meant.
    paired.has(index)
      ? []
      : subsetDifferences(item, partners.has(index) ? undefined : received[index], childPointer(path, index)),
  );
}

export function describeDifferences(differences: readonly Difference[]): string {
  const lines = differences.slice(0, CHECK_LIMITS.differences).flatMap(({ path, expected, received }) => {
    const [wanted, got] = [show(expected), show(received)];
    // Long values that differ late would look the same from their beginnings.
    let same = 0;
    while (same < wanted.length && wanted[same] === got[same]) same++;
    const from = same > CHECK_LIMITS.shownChars / 2 ? same - 40 : 0;
    const cut = (text: string): string =>
      shorten((from ? '…' : '') + text.slice(from), CHECK_LIMITS.shownChars);
    return [`at ${path || 'the top'}`, `  - expected ${cut(wanted)}`, `  + received ${cut(got)}`];
  });
  const more = differences.length - CHECK_LIMITS.differences;
  return [...lines, ...(more > 0 ? [`and ${more} more`] : [])].join('\n');
}

function show(value: Json | undefined): string {
  return value === undefined ? 'nothing' : stringifyJson(value);
}

function isSame(a: Json | undefined, b: Json | undefined): boolean {
  return a !== undefined && b !== undefined && canonicalJson(a) === canonicalJson(b);
}

/** Gives as many expected items as possible a received item of their own: expected index by received index. */
function pairItems(expected: Json[], received: Json[]): Map<number, number> {
  const partners = new Map<number, number>();
  const pair = (wanted: number, tried: Set<number>): boolean => {
    const fits = (at: number): boolean =>
      !tried.has(at) && subsetDifferences(expected[wanted]!, received[at]).length === 0;
    const canMove = (at: number): boolean => fits(at) && pair(partners.get(at)!, tried.add(at));
    const free = received.findIndex((_item, at) => !partners.has(at) && fits(at));
    const place = free >= 0 ? free : [...partners.keys()].find(canMove);
    if (place !== undefined) partners.set(place, wanted);
    return place !== undefined;
  };
  for (const wanted of expected.keys()) pair(wanted, new Set());
  return partners;
}
