import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject, type Json, stringifyJson } from '../core/json.ts';
import { childPointer, headOf, isNumeric, memberOf, shorten } from '../schema/values.ts';
import { CHECK_LIMITS } from './limits.ts';

/** A location where a value is not as expected. `expected` or `received` is absent if that side has no value there. */
export interface Difference {
  /** A JSON Pointer. */
  path: string;
  expected?: Json;
  received?: Json;
}

/** Array indexes in `path` are numbers. `path` is reused, so do not keep it. Return false to stop the comparison. */
type DiffVisitor = (path: JsonPath, left: Json | undefined, right: Json | undefined) => boolean;

/** Calls `visit` for each location where two JSON values differ. Key order is ignored, and array order is not. */
export function diffJson(left: Json | undefined, right: Json | undefined, visit: DiffVisitor): void {
  const path: (string | number)[] = [];
  const compareMember = (key: string | number, a: Json | undefined, b: Json | undefined): boolean => {
    path.push(key);
    const proceed = compare(a, b);
    path.pop();
    return proceed;
  };
  const compare = (a: Json | undefined, b: Json | undefined): boolean => {
    if (a === b) return true;
    if (Array.isArray(a) && Array.isArray(b))
      return (a.length > b.length ? a : b).every((_item, index) => compareMember(index, a[index], b[index]));
    if (isJsonObject(a) && isJsonObject(b)) {
      const keys = [...new Set([...Object.keys(a), ...Object.keys(b)])];
      return keys.every((key) => compareMember(key, memberOf(a, key), memberOf(b, key)));
    }
    return isSameNumber(a, b) || visit(path, a, b);
  };
  compare(left, right);
}

/** Lists every difference. `root` is the JSON Pointer of the two values within a larger document. */
export function exactDifferences(
  expected: Json | undefined,
  received: Json | undefined,
  root = '',
): Difference[] {
  const differences: Difference[] = [];
  diffJson(expected, received, (path, left, right) => {
    differences.push({ path: path.reduce<string>(childPointer, root), expected: left, received: right });
    return true;
  });
  return differences;
}

/** Like `exactDifferences`, but a received object may have extra keys, and an array extra items in any order. */
export function subsetDifferences(expected: Json, received: Json | undefined, root = ''): Difference[] {
  if (isJsonObject(expected) && isJsonObject(received))
    return Object.entries(expected).flatMap(([key, member]) =>
      subsetDifferences(member, memberOf(received, key), childPointer(root, key)),
    );
  if (!Array.isArray(expected) || !Array.isArray(received)) return exactDifferences(expected, received, root);
  const matches = matchItems(expected, received);
  const matched = new Set(matches.values());
  return expected.flatMap((item, index) =>
    // An unmatched item is compared with the one at the same index, which is most likely its counterpart.
    matched.has(index)
      ? []
      : subsetDifferences(item, matches.has(index) ? undefined : received[index], childPointer(root, index)),
  );
}

export function describeDifferences(differences: readonly Difference[]): string {
  const lines = differences.slice(0, CHECK_LIMITS.differences).flatMap(({ path, expected, received }) => {
    const [left, right] = [formatValue(expected), formatValue(received)];
    // Skip a long common prefix, or the truncated values would look identical.
    let prefixLength = 0;
    while (prefixLength < left.length && left[prefixLength] === right[prefixLength]) prefixLength++;
    const start = prefixLength > CHECK_LIMITS.shownChars / 2 ? headOf(left, prefixLength - 40).length : 0;
    const excerpt = (text: string): string =>
      shorten((start ? '…' : '') + text.slice(start), CHECK_LIMITS.shownChars);
    return [`at ${path || 'the root'}`, `  - expected ${excerpt(left)}`, `  + received ${excerpt(right)}`];
  });
  const omitted = differences.length - CHECK_LIMITS.differences;
  return [...lines, ...(omitted > 0 ? [`and ${omitted} more`] : [])].join('\n');
}

function formatValue(value: Json | undefined): string {
  return value === undefined ? 'nothing' : stringifyJson(value);
}

/** The same JSON number can be parsed as a number or as a bigint. */
function isSameNumber(a: Json | undefined, b: Json | undefined): boolean {
  return isNumeric(a) && isNumeric(b) && String(a) === String(b);
}

/** Finds a maximum bipartite matching of the items. Returns a map from received index to expected index. */
function matchItems(expected: Json[], received: Json[]): Map<number, number> {
  const matches = new Map<number, number>();
  const assign = (expectedIndex: number, visited: Set<number>): boolean => {
    const fits = (index: number): boolean =>
      !visited.has(index) && subsetDifferences(expected[expectedIndex]!, received[index]).length === 0;
    const canReassign = (index: number): boolean =>
      fits(index) && assign(matches.get(index)!, visited.add(index));
    const free = received.findIndex((_item, index) => !matches.has(index) && fits(index));
    const chosen = free >= 0 ? free : [...matches.keys()].find(canReassign);
    if (chosen !== undefined) matches.set(chosen, expectedIndex);
    return chosen !== undefined;
  };
  for (const index of expected.keys()) assign(index, new Set());
  return matches;
}
