export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export const JSON_LIMITS = {
  depth: 128,
  /** Turning digits into a BigInt takes quadratic time. */
  integerDigits: 1000,
} as const;

export interface JsonDocument {
  text: string;
  value: Json;
  /** Some object names a key twice; `value` holds the last. */
  repeatsKey: boolean;
  /** Some number has a fraction that a double cannot hold, so in `value` it looks like an integer. */
  losesFraction?: boolean;
}

/** `JSON.parse`, with a depth limit, and with integers beyond 2^53 exact as BigInts. Throws `SyntaxError`. */
export function parseJson(text: string, maxDepth: number = JSON_LIMITS.depth): Json {
  return decode(text, scan(text, maxDepth).bigIntegers);
}

export function parseDocument(text: string, maxDepth: number = JSON_LIMITS.depth): JsonDocument {
  const { keys, bigIntegers, losesFraction } = scan(text, maxDepth);
  const value = decode(text, bigIntegers);
  return { text, value, repeatsKey: countKeys(value) !== keys, losesFraction };
}

/** `JSON.stringify` that writes a BigInt as its digits, and only well-formed Unicode. */
export function stringifyJson(value: unknown, indent?: number): string {
  let text: string;
  try {
    text = JSON.stringify(value, undefined, indent);
  } catch {
    const marker = newMarker();
    const mark = (_key: string, item: unknown): unknown => (typeof item === 'bigint' ? marker + item : item);
    text = JSON.stringify(value, mark, indent).replace(new RegExp(`"${marker}(-?\\d+)"`, 'g'), '$1');
  }
  // It is undefined for a value with no JSON form.
  return text && wellFormedJson(text);
}

/** Replaces each escaped lone surrogate with U+FFFD, since strict parsers reject the whole text for one. */
export function wellFormedJson(text: string): string {
  if (!text.includes('\\u')) return text;
  return text.replace(SURROGATE_ESCAPE, (escape, lone?: string) => (lone ? '\\ufffd' : escape));
}

/** Whether a number token has a fraction, yet is whole as a double: 4503599627370497.5, or 1e-400. */
export function hasLostFraction(token: string): boolean {
  if (!Number.isInteger(Number(token))) return false;
  const [, whole = '', fraction = '', exponent = '0'] = /(\d+)\.?(\d*)(?:e(.*))?/i.exec(token) ?? [];
  return /[1-9]/.test((whole + fraction).slice(Math.max(0, whole.length + Number(exponent))));
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The index just past the string that opens at `start`, or the text's length if it never closes. */
export function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote !== -1; quote = text.indexOf('"', quote + 1)) {
    let before = quote - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((quote - before) % 2 === 1) return quote + 1;
  }
  return text.length;
}

const [QUOTE, BACKSLASH, COLON, MINUS, ZERO, NINE] = [34, 92, 58, 45, 48, 57];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [91, 93, 123, 125];
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
/** Also matches an escaped backslash and a whole pair, in order to skip them. */
const SURROGATE_ESCAPE = /\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F][\da-fA-F]{2}))/g;

interface Scan {
  keys: number;
  bigIntegers: BigIntegerToken[];
  losesFraction: boolean;
}

interface BigIntegerToken {
  start: number;
  end: number;
  digits: string;
}

function scan(text: string, maxDepth: number): Scan {
  const bigIntegers: BigIntegerToken[] = [];
  let keys = 0;
  let depth = 0;
  let losesFraction = false;
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === QUOTE) at = endOfString(text, at) - 1;
    else if (char === COLON) keys++;
    else if (char === CLOSE_ARRAY || char === CLOSE_OBJECT) depth--;
    else if (char === OPEN_ARRAY || char === OPEN_OBJECT) {
      if (++depth > maxDepth) throw new SyntaxError(`nested more than ${maxDepth} levels deep`);
    } else if (char === MINUS || (char >= ZERO && char <= NINE)) {
      NUMBER.lastIndex = at;
      if (!NUMBER.test(text)) continue;
      const end = NUMBER.lastIndex;
      const token = text.slice(at, end);
      if (token.length > 15 || token.includes('e') || token.includes('E')) {
        const digits = unsafeInteger(token);
        if (digits) bigIntegers.push({ start: at, end, digits });
        else losesFraction ||= hasLostFraction(token);
      }
      at = end - 1;
    }
  }
  return { keys, bigIntegers, losesFraction };
}

/** The digits of a number token that is whole and that a double cannot represent; otherwise ''. */
function unsafeInteger(token: string): string {
  const approximate = Math.abs(Number(token));
  if (approximate <= Number.MAX_SAFE_INTEGER) return '';
  const [mantissa = '', exponent] = token.toLowerCase().split('e');
  const [whole = '', fraction = ''] = mantissa.split('.');
  // 6.022e23 is a measurement, and a double round-trips it.
  if (exponent && whole.length <= 2 && fraction.length <= 16 && approximate >= 1e21 && approximate < Infinity)
    return '';
  const length = whole.length + Number(exponent ?? 0);
  if (length > JSON_LIMITS.integerDigits || (exponent && approximate === Infinity))
    throw new SyntaxError(`the number ${token.slice(0, 20)} is too large`);
  const digits = (whole + fraction).padEnd(length, '0');
  if (!/[1-9]/.test(digits.slice(length))) return digits.slice(0, length);
  if (approximate === Infinity) throw new SyntaxError(`the number ${token.slice(0, 20)} is too large`);
  return '';
}

function decode(source: string, bigIntegers: BigIntegerToken[]): Json {
  const text = wellFormedJson(source); // The length is unchanged, so the tokens' positions hold.
  const value = JSON.parse(text) as Json;
  if (bigIntegers.length === 0) return value;
  // Node 20's parser does not pass the source text to a reviver, so such numbers are parsed as marked strings.
  const marker = newMarker();
  let marked = '';
  let from = 0;
  for (const { start, end, digits } of bigIntegers) {
    marked += `${text.slice(from, start)}"${marker}${digits}"`;
    from = end;
  }
  const revive = (_key: string, item: Json): Json =>
    typeof item === 'string' && item.startsWith(marker) ? BigInt(item.slice(marker.length)) : item;
  return JSON.parse(marked + text.slice(from), revive) as Json;
}

function newMarker(): string {
  return `${crypto.randomUUID()}:`;
}

function countKeys(value: Json): number {
  if (typeof value !== 'object' || value === null) return 0;
  let count = 0;
  if (Array.isArray(value)) for (const item of value) count += countKeys(item);
  else for (const key in value) count += 1 + countKeys(value[key] as Json);
  return count;
}

/** Returns `undefined` for text that is not JSON. */
export function tryParseJson(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** A string as it is, and any other value as JSON. */
export function textOf(value: Json): string {
  return typeof value === 'string' ? value : stringifyJson(value);
}
