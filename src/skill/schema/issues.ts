import type { Issue } from '../../core/errors.ts';
import type { JsonObject } from '../../core/json.ts';
import { likelyWord } from './likely-word.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { childPointer, pointerKeys } from './pointer.ts';
import { quote, shorten } from './values.ts';

/** The `received` of a required field that did not come. */
export const MISSING = 'missing';

/** One sentence that names every wrong field, what was expected and what came. */
export function describeIssues(issues: readonly Issue[]): string {
  const more = issues.length >= SCHEMA_LIMITS.issues ? '; there may be more' : '';
  return shorten(issues.map(describeIssue).join('; '), SCHEMA_LIMITS.messageChars - more.length) + more;
}

export function unknownKeyIssue(path: string, object: JsonObject, key: string, known: string[]): Issue {
  const unused = known.filter((name) => !Object.hasOwn(object, name));
  const meant = likelyWord(key, unused);
  const advice = meant ? `did you mean ${meant}?` : `known: ${known.join(', ') || 'none'}`;
  return {
    path: childPointer(path, shorten(key, SCHEMA_LIMITS.quotedChars)),
    expected: `left out, as the name is unknown (${advice})`,
    received: quote(object[key] ?? null),
  };
}

/** Without repeats, and within the limits on count and length. */
export function tidyIssues(issues: Issue[]): Issue[] {
  const distinct = new Map(issues.map((issue) => [`${issue.path} ${issue.expected}`, issue]));
  return boundIssues([...distinct.values()]).map(({ path, expected, received }) => ({
    path: shorten(path, SCHEMA_LIMITS.expectedChars),
    expected: shorten(expected, SCHEMA_LIMITS.expectedChars),
    received,
  }));
}

/** As many as may be listed. One long array of wrong items does not crowd out the other fields. */
export function boundIssues<T extends { path: string }>(found: T[]): T[] {
  if (found.length <= SCHEMA_LIMITS.issues) return found;
  const byField = new Map<string, T[]>();
  for (const item of found) {
    const field = item.path.split('/', 2)[1] ?? '';
    const group = byField.get(field) ?? [];
    if (byField.size < SCHEMA_LIMITS.issues) byField.set(field, group);
    if (group.length < SCHEMA_LIMITS.issues) group.push(item);
  }
  const ranked = [...byField.values()].flatMap((group) => group.map((item, rank) => ({ item, rank })));
  ranked.sort((a, b) => a.rank - b.rank);
  return ranked.slice(0, SCHEMA_LIMITS.issues).map(({ item }) => item);
}

function describeIssue({ path, expected, received }: Issue): string {
  const field = fieldName(path);
  if (received === MISSING) return `${field} is missing (expected ${expected})`;
  const wanted = expected
    .replace(/^(?:array|object|integer)\b/, 'an $&')
    .replace(/^(?:string|number|boolean)\b/, 'a $&');
  const kind = received.startsWith('"') ? 'the string ' : /^-?\d/.test(received) ? 'the number ' : '';
  return `${field} must be ${wanted}, got ${kind}${received}`;
}

function fieldName(path: string): string {
  const steps = pointerKeys(path).map((key) => (/^\d+$/.test(key) ? `[${key}]` : `.${key}`));
  return steps.join('').replace(/^\./, '') || 'the value';
}
