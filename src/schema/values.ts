import { distance } from 'fastest-levenshtein';
import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject, type Json, stringifyJson } from '../core/json.ts';
import { SCHEMA_LIMITS } from './limits.ts';

export const TYPES: readonly string[] = ['string', 'integer', 'number', 'boolean', 'array', 'object', 'null'];

function typeOf(value: Json): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return typeof value === 'bigint' ? 'number' : typeof value;
}

export function hasType(value: Json, type: Json): boolean {
  return type === 'integer' ? typeof value === 'bigint' || Number.isInteger(value) : typeOf(value) === type;
}

export function isNumeric(value: Json | undefined): value is Numeric {
  return typeof value === 'bigint' || Number.isFinite(value);
}

export type Numeric = number | bigint;

/** Uses decimal arithmetic, so 19.99 is a multiple of 0.01. */
export function isMultiple(value: Numeric, step: Numeric): boolean {
  if (!isNumeric(value)) return false;
  const [dividend, divisor] = [toDecimal(value), toDecimal(step)];
  const minExponent = Math.min(dividend.exponent, divisor.exponent);
  const scaled = ({ digits, exponent }: Decimal): bigint => digits * 10n ** BigInt(exponent - minExponent);
  return scaled(dividend) % scaled(divisor) === 0n;
}

interface Decimal {
  digits: bigint;
  exponent: number;
}

function toDecimal(value: Numeric): Decimal {
  const [mantissa = '', exponent = '0'] = String(value).split('e');
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}

/** Serializes a value so that equal values give the same string, regardless of key order. */
export function canonicalJson(value: Json): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join()}]`;
  if (!isJsonObject(value)) return typeof value === 'string' ? JSON.stringify(value) : String(value);
  const members = Object.entries(value).map(
    ([key, member]) => `${JSON.stringify(key)}:${canonicalJson(member)}`,
  );
  return `{${members.sort().join()}}`;
}

/** Formats a value as JSON, truncated for use in a message. */
export function quote(value: Json): string {
  const { quotedChars } = SCHEMA_LIMITS;
  return shorten(stringifyJson(typeof value === 'string' ? headOf(value, quotedChars) : value), quotedChars);
}

export function shorten(text: string, maxChars: number): string {
  return text.length <= maxChars ? text : `${headOf(text, maxChars - 1)}…`;
}

/** Returns the first `chars` UTF-16 code units, or one fewer to avoid splitting a surrogate pair. */
export function headOf(text: string, chars: number): string {
  const splitsPair = (text.codePointAt(chars - 1) ?? 0) > 0xffff;
  return detached(text.slice(0, splitsPair ? chars - 1 : chars));
}

/** Copies a part of a string. V8 stores a part as a reference to the whole, which then cannot be freed. */
export function detached(part: string): string {
  return ` ${part}`.slice(1);
}

/** Appends one key to a JSON Pointer. */
export function childPointer(pointer: string, key: string | number): string {
  return `${pointer}/${String(key).replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

export function pointerKeys(pointer: string): string[] {
  const keys = pointer.split('/').slice(1);
  return keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** Formats a path for a message, as in `rows[0].name`. */
export function fieldName(path: JsonPath): string {
  const segments = path.map((key) => (/^\d+$/.test(String(key)) ? `[${key}]` : `.${key}`));
  return segments.join('').replace(/^\./, '') || 'the value';
}

export function valueAt(root: Json | undefined, pointer: string): Json | undefined {
  return pointerKeys(pointer).reduce(memberOf, root);
}

/** Reads own properties only, so that `constructor` and `__proto__` are ordinary keys. */
export function memberOf(container: Json | undefined, key: string): Json | undefined {
  if (Array.isArray(container)) return container[Number(key)];
  return isJsonObject(container) && Object.hasOwn(container, key) ? container[key] : undefined;
}

/** Returns the known word that `word` is probably a misspelling of, for "did you mean" hints. */
export function closestMatch(word: string, known: Iterable<string>): string | undefined {
  const typed = simplify(word);
  let best: string | undefined;
  let fewestEdits = typed.length > 6 ? 3 : typed.length > 3 ? 2 : 1;
  for (const candidate of known) {
    const simplified = simplify(candidate);
    if (Math.abs(simplified.length - typed.length) >= fewestEdits) continue;
    const edits = distance(typed, simplified);
    // Two swapped letters count as one typo.
    const typos = edits === 2 && sortedLetters(typed) === sortedLetters(simplified) ? 1 : edits;
    if (typos < fewestEdits) [best, fewestEdits] = [candidate, typos];
  }
  return best;
}

const simplify = (word: string): string => word.toLowerCase().replace(/[-_ ]/g, '');
const sortedLetters = (word: string): string => [...word].sort().join('');
