import { messageOf } from '../core/errors.ts';
import { type Json, JSON_LIMITS, parseDocument } from '../core/json.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { headOf } from './values.ts';

/** `problem` completes the sentence "The text …". */
type LenientResult = (StrictText & { value: Json; losesFraction?: boolean }) | { problem: string };

/** Parses JSON that a model wrote, if it has exactly one possible meaning. Otherwise returns the reason. */
export function parseLenientJson(text: string): LenientResult {
  try {
    const { value, repeatsKey, losesFraction } = parseDocument(text);
    if (!repeatsKey) return { value, json: text, fixes: [], losesFraction };
  } catch {
    // The lenient parser below either repairs the text or gives a more precise error.
  }
  try {
    const strict = repairText(text);
    const { value, losesFraction } = parseDocument(strict.json);
    return { ...strict, value, losesFraction };
  } catch (error) {
    return {
      problem: error instanceof LenientParseError ? error.message : `cannot be parsed: ${messageOf(error)}`,
    };
  }
}

/** Thrown for text that is incomplete or ambiguous. */
class LenientParseError extends Error {}

/** The text ends inside a string value. Closing it could turn a truncated value into a complete one. */
class UnclosedValueError extends LenientParseError {}

interface StrictText {
  json: string;
  /** A description of each correction that was made. */
  fixes: string[];
}

function repairText(text: string): StrictText {
  try {
    return toStrictJson(text);
  } catch (error) {
    const [only, ...others] = error instanceof UnclosedValueError ? [] : readingsWithOneMoreQuote(text);
    if (!only || others.some(({ json }) => json !== only.json)) throw error;
    return { json: only.json, fixes: [...only.fixes, 'added a missing quote'] };
  }
}

/** Tries a quote at each place where a string could start or end. */
function readingsWithOneMoreQuote(text: string): StrictText[] {
  const [quoteChar] = /["']/.exec(text) ?? [];
  if (!quoteChar || text.length > SCHEMA_LIMITS.quoteSearchChars || !/[\]}`~]$/.test(text.trimEnd()))
    return [];
  const places: number[] = [];
  for (const { 0: match, index } of text.matchAll(/[{[,:]\s*(?=\S)/g)) places.push(index + match.length);
  for (const { index } of text.matchAll(/\S(?=\s*[:,\]}])/g)) places.push(index + 1);
  if (places.length * text.length > SCHEMA_LIMITS.quoteSearchChars) return [];
  return places.flatMap((place) => {
    try {
      const reading = toStrictJson(text.slice(0, place) + quoteChar + text.slice(place));
      return reading.fixes.includes(ADDED_QUOTES) ? [] : [reading];
    } catch {
      return [];
    }
  });
}

/**
 * Converts malformed JSON to strict JSON, preserving the source text of numbers. Unlike general JSON repair
 * libraries, it never adds a missing closing bracket, comma or value, because that could change the meaning.
 */
function toStrictJson(source: string): StrictText {
  const fixes = new Set<string>();
  const text = withoutFence(source.trim(), fixes);
  const closers: string[] = [];
  const keys: Set<string>[] = [];
  let json = '';
  let index = 0;

  const peek = (): string => {
    while (SPACE.test(text.charAt(index))) index++;
    if (index >= text.length) throw new LenientParseError(CUT_OFF);
    return text.charAt(index);
  };
  const unexpected = (): LenientParseError =>
    new LenientParseError(`is not valid JSON at character ${index + 1}: ${headOf(text.slice(index), 20)}`);

  function readQuoted(Unclosed: typeof LenientParseError): string {
    const quoteChar = text.charAt(index++);
    const start = index;
    while (text[index] !== quoteChar || (quoteChar === "'" && isApostrophe(text, index))) {
      if (index >= text.length) throw new Unclosed(CUT_OFF);
      index += text[index] === '\\' ? 2 : 1;
    }
    if (quoteChar === "'") fixes.add('replaced single quotes');
    return unescape(text.slice(start, index++), fixes);
  }

  function readUnquoted(syntax: RegExp): string {
    syntax.lastIndex = index;
    const word = syntax.exec(text)?.[0].trimEnd();
    if (!word) throw unexpected();
    index += word.length;
    peek();
    return word;
  }

  function readKey(): void {
    const isQuoted = QUOTES.includes(peek());
    const name = isQuoted ? readQuoted(LenientParseError) : readUnquoted(UNQUOTED_KEY);
    if (!isQuoted) fixes.add(ADDED_QUOTES);
    if (peek() !== ':') throw unexpected();
    if (keys.at(-1)?.has(name))
      throw new LenientParseError(`has two values for the key ${JSON.stringify(headOf(name, 80))}`);
    keys.at(-1)?.add(name);
    json += `${JSON.stringify(name)}:`;
    index++;
  }

  /** Consumes a scalar and returns true, or opens an array or object and returns false. */
  function readValue(): boolean {
    const char = peek();
    if (char === '{' || char === '[') {
      if (closers.push(char === '{' ? '}' : ']') > JSON_LIMITS.depth) throw new LenientParseError(TOO_DEEP);
      keys.push(new Set());
      json += text.charAt(index++);
      return false;
    }
    if (QUOTES.includes(char)) json += JSON.stringify(readQuoted(UnclosedValueError));
    else if (closers.length === 0) throw unexpected();
    else json += unquotedValue(readUnquoted(UNQUOTED_VALUE), closers.at(-1) === ']', fixes);
    return true;
  }

  for (let afterValue = readValue(); closers.length > 0;) {
    if (afterValue && peek() === ',') {
      index++;
      if (peek() === closers.at(-1)) fixes.add('removed a trailing comma');
      else json += ',';
    } else if (afterValue && peek() !== closers.at(-1)) throw unexpected();
    if (peek() === closers.at(-1)) {
      json += closers.pop();
      keys.pop();
      index++;
      afterValue = true;
    } else {
      if (closers.at(-1) === '}') readKey();
      afterValue = readValue();
    }
  }
  if (index < text.length) throw unexpected();
  return { json, fixes: [...fixes] };
}

const ADDED_QUOTES = 'added missing quotes';
const CUT_OFF = 'was cut off before the end';
const TOO_DEEP = `is nested more than ${JSON_LIMITS.depth} levels deep`;
const SPACE = /\s/;
const QUOTES = ['"', "'"];
const UNQUOTED_KEY = /[\p{L}\p{N}_$][\p{L}\p{M}\p{N}_$.-]*/uy;
const UNQUOTED_VALUE = /[^,{}[\]"“”‘`\\\r\n]+/y;
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
/** Matches a non-JSON constant, a placeholder, a comment, a stray quote, or two members with no comma. */
const AMBIGUOUS_VALUE =
  /^(?:[-+]?(?:nan|inf|infinity)|undefined|nil|\.\.\.|…)$|^[(<:]|['’]$|:\s|\s[\p{L}_]\w{0,64}:|(?:^|\s)(?:\/\/|#\s)|\/\*/iu;
const CONSTANTS = new Map(Object.entries({ true: 'true', false: 'false', null: 'null', none: 'null' }));

function withoutFence(text: string, fixes: Set<string>): string {
  const [opening, fence] = /^(`{3,}|~{3,}|`)\w*/.exec(text) ?? [];
  if (!opening || !fence) return text;
  if (!text.endsWith(fence) || text.length < opening.length + fence.length)
    throw new LenientParseError(CUT_OFF);
  fixes.add('removed a code fence');
  return text.slice(opening.length, -fence.length).trim();
}

function isApostrophe(text: string, index: number): boolean {
  return /^\p{L}'\p{L}$/u.test(text.slice(index - 1, index + 2)) && text[index - 2] !== '\\';
}

function unquotedValue(word: string, inArray: boolean, fixes: Set<string>): string {
  if (NUMBER.test(word)) return word;
  // Lower-case `none` could be an enum value, while `None` is Python's null.
  const constant = word === 'none' ? undefined : CONSTANTS.get(word.toLowerCase());
  if (constant && constant !== word) fixes.add(`converted ${word} to ${constant}`);
  if (constant) return constant;
  // [1,000] and [1 2] are malformed numbers, not unquoted strings.
  if (AMBIGUOUS_VALUE.test(word) || (inArray && /^[\d\s.+-]+$/.test(word)))
    throw new LenientParseError(`has ${headOf(word, 40)} where a JSON value is expected`);
  fixes.add(ADDED_QUOTES);
  return JSON.stringify(word);
}

const ESCAPES = new Map(Object.entries({ n: '\n', t: '\t', r: '\r', b: '\b', f: '\f' }));

function unescape(content: string, fixes: Set<string>): string {
  if (/[\n\r\t]/.test(content)) fixes.add('escaped a line break or tab');
  return content.replace(
    /\\(u[\da-fA-F]{4}|x[\da-fA-F]{2}|U000[\da-fA-F]{5}|[^])/g,
    (escape, code: string) => {
      if (/^['xU]/.test(code)) fixes.add('converted Python escape sequences');
      if (code.length > 1) return String.fromCodePoint(parseInt(code.slice(1), 16));
      const char = `"'\\/`.includes(code) ? code : ESCAPES.get(code);
      // Reject rather than keep it: if `\d` in C:\new\dir is literal, then `\n` is probably literal too.
      if (char === undefined) throw new LenientParseError(`has the unknown escape ${escape}`);
      return char;
    },
  );
}
