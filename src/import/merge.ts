/** The three-way merge of a manifest, and its YAML form. */
import { Document, parseDocument, visit } from 'yaml';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { canonicalJson, memberOf, quote } from '../schema/values.ts';
import { parseYaml } from '../skill/yaml.ts';

/** `before` or `after` is absent if the key is added or removed. */
export interface Change {
  path: string[];
  before?: Json;
  after?: Json;
}

interface Merge {
  merged: JsonObject;
  /** What turns `edited` into `merged`. */
  changes: Change[];
  /** The places that both sides changed. In `merged` they have the value from `next`. */
  conflicts: string[][];
}

/** Applies the differences between `base` and `next` to `edited`, key by key. A list is one value. */
export function mergeChanges(base: JsonObject, edited: JsonObject, next: JsonObject): Merge {
  const changes: Change[] = [];
  const conflicts: string[][] = [];
  const merge = (path: string[], old?: Json, before?: Json, after?: Json): Json | undefined => {
    if (isSame(old, after) || isSame(before, after)) return before;
    if (isJsonObject(before) && isJsonObject(after)) {
      const members = Object.keys({ ...before, ...after }).flatMap((key) => {
        const value = merge([...path, key], memberOf(old, key), memberOf(before, key), memberOf(after, key));
        return value === undefined ? [] : [[key, value] as const];
      });
      return Object.fromEntries(members);
    }
    if (!isSame(old, before)) conflicts.push(path);
    changes.push({ path, before, after });
    return after;
  };
  return { merged: merge([], base, edited, next) as JsonObject, changes, conflicts };
}

export function isSame(one: Json | undefined, other: Json | undefined): boolean {
  return one === undefined || other === undefined
    ? one === other
    : canonicalJson(one) === canonicalJson(other);
}

export function describeChange({ path, before, after }: Change): string {
  const name = path.join('.');
  if (after === undefined) return `removed ${name}`;
  return before === undefined ? `added ${name}` : `changed ${name} from ${quote(before)} to ${quote(after)}`;
}

export function toYaml(value: JsonObject): string {
  return print(new Document(value, { aliasDuplicateObjects: false }));
}

/** Keeps the comments and the order of keys. Returns undefined unless the result reads as `expected`. */
export function editYaml(text: string, changes: readonly Change[], expected: JsonObject): string | undefined {
  try {
    const document = parseDocument(text, { intAsBigInt: true });
    for (const { path, after } of changes)
      if (after === undefined) document.deleteIn(path);
      else document.setIn(path, document.createNode(after, { aliasDuplicateObjects: false }));
    const edited = print(document);
    return isSame(parseYaml(edited).value, expected) ? edited : undefined;
  } catch {
    // The loader accepts some text that is not strictly YAML, and a path may lead through an alias.
    return undefined;
  }
}

/** Without quotes, the loader would read a merge key, or take these characters for indentation or line breaks. */
const NEEDS_QUOTES = /^<<$|^\s|[\r\u0085\u00A0\u2028\u2029\uFEFF]/;

function print(document: Document): string {
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value === 'string' && NEEDS_QUOTES.test(node.value)) node.type = 'QUOTE_DOUBLE';
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}
