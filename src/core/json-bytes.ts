import { isUtf8 } from 'node:buffer';
import { textAt } from './arguments.ts';
import { stringifyJson, type Json, type JsonObject } from './json.ts';
import { KB } from './units.ts';

// A large value that passes through unchanged is written from the bytes that it was read from.
// Making its text again, and then that text's UTF-8, took as long as all the rest of its call.

const LARGE_BYTES = 64 * KB;
/** What the codec would write differently, in a way that matters: a line break, or `1.0`, a float to Python. */
const UNUSUAL = /\n|\d(?:\.0+|[eE][+-]?\d+)[\s,\]}]/;

const sources = new WeakMap<object, () => Buffer | undefined>();

/** Notes that `container` was parsed from `bytes`. Whoever changes its `key` in place must call `forgetBytes`. */
export function noteBytes(container: Json, key: string, bytes: Buffer): void {
  if (bytes.length < LARGE_BYTES) return;
  const member = (container as JsonObject | null)?.[key];
  if (typeof member !== 'object' || member === null) return;
  sources.set(member, () => {
    // JSON's structure is ASCII, so a byte may stand for a character.
    const spelling = textAt(bytes.toString('latin1'), [key]);
    return UNUSUAL.test(spelling) || !isUtf8(bytes) ? undefined : Buffer.from(spelling, 'latin1');
  });
}

export function forgetBytes(value: object): void {
  sources.delete(value);
}

/** The JSON of `container`, which has other keys too: as bytes if those of its `key` are known. */
export function encodeJson<Container extends object>(
  container: Container,
  key: keyof Container & string,
): string | Buffer {
  const bytes = sources.get(container[key] as object)?.();
  if (!bytes) return stringifyJson(container);
  const rest = stringifyJson({ ...container, [key]: undefined }).slice(0, -1);
  return Buffer.concat([Buffer.from(`${rest},"${key}":`), bytes, Buffer.from('}')]);
}
