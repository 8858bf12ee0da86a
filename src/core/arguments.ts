import { isUtf8 } from 'node:buffer';
import {
  endOfString,
  type Json,
  type JsonDocument,
  type JsonObject,
  stringifyJson,
  wellFormedJson,
} from './json.ts';
import { KB } from './units.ts';

/** A call's arguments as they arrived, before any parsing or repair. */
export type Arguments =
  /** Text that a model wrote. */
  | { source: 'text'; text: string }
  /** Part of a request body. The pipeline owns `value`; `text` returns its source text (`1.10`) when that matters. */
  | { source: 'parsed'; value: Json; text: () => string; losesFraction?: boolean }
  /** Passed by a workflow or by code: never repaired or mutated. */
  | { source: 'program'; value: Json };

export type JsonPath = readonly (string | number)[];

/** The arguments at `path` in a request body: a value, or a string that holds them. Absent or null is `{}`. */
export function argumentsAt(document: JsonDocument, path: JsonPath): Arguments {
  let value: Json | undefined = document.value;
  for (const key of path) value = (value as Record<string, Json> | undefined)?.[key];
  if (value === undefined || value === null) return { source: 'text', text: '{}' };
  if (typeof value === 'string') return { source: 'text', text: value };
  const text = (): string => textAt(document.text, path);
  const { repeatsKey, losesFraction } = document;
  return repeatsKey ? { source: 'text', text: text() } : { source: 'parsed', value, text, losesFraction };
}

export function argumentsText(received: Arguments): string {
  if (received.source === 'program') return stringifyJson(received.value);
  return received.source === 'text' ? received.text : received.text();
}

/** The source text of the value at `path` in valid JSON text. */
export function textAt(text: string, path: JsonPath): string {
  return path.reduce<string>((container, key) => memberTexts(container).get(key) ?? 'null', text).trim();
}

/** The source text of each member of an array or object, by index or key. */
export function memberTexts(container: string): Map<string | number, string> {
  const members = new Map<string | number, string>();
  let key: string | undefined;
  let start = 0;
  let depth = 0;
  for (let at = 0; at < container.length; at++) {
    const char = container[at];
    if (char === '"') at = endOfString(container, at) - 1;
    else if (char === '{' || char === '[') start = ++depth === 1 ? at + 1 : start;
    else if (depth > 1) depth -= char === '}' || char === ']' ? 1 : 0;
    else if (char === ':') {
      key = JSON.parse(container.slice(start, at)) as string;
      start = at + 1;
    } else if (char === ',' || char === '}' || char === ']') {
      const member = container.slice(start, at).trim();
      if (member) members.set(key ?? members.size, member);
      start = at + 1;
    }
  }
  return members;
}

// A large value that passes through unchanged is written from the bytes that it was read from.
// Serializing and encoding it again costs as much as the rest of the call.

const LARGE_BYTES = 64 * KB;
/** What the codec would write differently, in a way that matters: a line break, or `1.0`, a float to Python. */
const NEEDS_REENCODING = /\n|\d(?:\.0+|[eE][+-]?\d+)[\s,\]}]/;

const sources = new WeakMap<object, () => Buffer | undefined>();

/** Records that `container` was parsed from `bytes`. Call `clearSourceBytes` before mutating its `key`. */
export function cacheSourceBytes(container: Json, key: string, bytes: Buffer): void {
  if (bytes.length < LARGE_BYTES) return;
  const member = (container as JsonObject | null)?.[key];
  if (typeof member !== 'object' || member === null) return;
  sources.set(member, () => {
    // JSON's structure is ASCII, so a byte may stand for a character.
    const source = textAt(bytes.toString('latin1'), [key]);
    return NEEDS_REENCODING.test(source) || !isUtf8(bytes)
      ? undefined
      : Buffer.from(wellFormedJson(source), 'latin1');
  });
}

export function clearSourceBytes(value: object): void {
  sources.delete(value);
}

/** Serializes `container`, which must have other keys too. Reuses the source bytes of `key` if they are cached. */
export function encodeJson<Container extends object>(
  container: Container,
  key: keyof Container & string,
): string | Buffer {
  const bytes = sources.get(container[key] as object)?.();
  if (!bytes) return stringifyJson(container);
  const rest = stringifyJson({ ...container, [key]: undefined }).slice(0, -1);
  return Buffer.concat([Buffer.from(`${rest},"${key}":`), bytes, Buffer.from('}')]);
}
