import { messageOf } from '../core/errors.ts';
import { type Json, JSON_LIMITS, parseDocument, parseJson } from '../core/json.ts';

export type Reading = (StrictText & { value: Json }) | { problem: string };

/** The one value that a model's text can mean, or why there is none. */
export function parseLenientJson(text: string): Reading {
  try {
    const { value, repeatsKey } = parseDocument(text);
    if (!repeatsKey) return { value, json: text, slips: [] };
  } catch {
    // The lenient reader either mends it or says more exactly what is wrong.
  }
  try {
    const strict = toStrictJson(text);
    return { ...strict, value: parseJson(strict.json) };
  } catch (error) {
    return {
      problem: error instanceof UnreadableText ? error.message : `cannot be read: ${messageOf(error)}`,
    };
  }
}

/** Why a text has no single reading. Its message completes "the text …". */
export class UnreadableText extends Error {}

export interface StrictText {
  json: string;
  /** What had to be put right. */
  slips: string[];
}

/**
 * JSON as models write it, as strict JSON with every number spelt as it came. Unlike a general repair
 * library, it never supplies a missing end, comma or value, since any of those could change the meaning.
 */
export function toStrictJson(written: string): StrictText {
  const slips = new Set<string>();
  const text = withoutFence(written.trim(), slips);
  const closers: string[] = [];
  const keys: Set<string>[] = [];
  let json = '';
  let at = 0;

  const next = (): string => {
    while (SPACE.test(text.charAt(at))) at++;
    if (at >= text.length) throw new UnreadableText(CUT_OFF);
    return text.charAt(at);
  };
  const unexpected = (): UnreadableText =>
    new UnreadableText(`is not JSON at character ${at + 1}: ${text.slice(at, at + 20)}`);

  function quoted(): string {
    const mark = text.charAt(at++);
    const start = at;
    for (; text[at] !== mark || (mark === "'" && isApostrophe(text, at)); at += text[at] === '\\' ? 2 : 1)
      if (at >= text.length) throw new UnreadableText(CUT_OFF);
    if (mark === "'") slips.add('replaced single quotes');
    return unescape(text.slice(start, at++), slips);
  }

  function bare(syntax: RegExp): string {
    syntax.lastIndex = at;
    const word = syntax.exec(text)?.[0].trimEnd();
    if (!word) throw unexpected();
    at += word.length;
    next();
    return word;
  }

  function key(): void {
    const isQuoted = QUOTES.includes(next());
    const name = isQuoted ? quoted() : bare(BARE_KEY);
    if (!isQuoted) slips.add('added missing quotes');
    if (next() !== ':') throw unexpected();
    if (keys.at(-1)?.has(name))
      throw new UnreadableText(`has two values for the key ${JSON.stringify(name.slice(0, 80))}`);
    keys.at(-1)?.add(name);
    json += `${JSON.stringify(name)}:`;
    at++;
  }

  /** Reads a scalar and returns true, or opens a container. */
  function value(): boolean {
    const char = next();
    if (char === '{' || char === '[') {
      if (closers.push(char === '{' ? '}' : ']') > JSON_LIMITS.depth) throw new UnreadableText(TOO_DEEP);
      keys.push(new Set());
      json += text.charAt(at++);
      return false;
    }
    if (QUOTES.includes(char)) json += JSON.stringify(quoted());
    else if (closers.length === 0) throw unexpected();
    else json += bareValue(bare(BARE_VALUE), closers.at(-1) === ']', slips);
    return true;
  }

  for (let afterValue = value(); closers.length > 0;) {
    if (afterValue && next() === ',') {
      at++;
      if (next() === closers.at(-1)) slips.add('removed a trailing comma');
      else json += ',';
    } else if (afterValue && next() !== closers.at(-1)) throw unexpected();
    if (next() === closers.at(-1)) {
      json += closers.pop();
      keys.pop();
      at++;
      afterValue = true;
    } else {
      if (closers.at(-1) === '}') key();
      afterValue = value();
    }
  }
  if (at < text.length) throw unexpected();
  return { json, slips: [...slips] };
}

const CUT_OFF = 'was cut off before its end';
const TOO_DEEP = `is nested more than ${JSON_LIMITS.depth} levels deep`;
const SPACE = /\s/;
const QUOTES = ['"', "'"];
const BARE_KEY = /[\p{L}\p{N}_$][\p{L}\p{M}\p{N}_$.-]*/uy;
const BARE_VALUE = /[^,{}[\]"“”‘`\\\r\n]+/y;
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
/** No JSON value, a placeholder, a comment, a stray quote, or two members with no comma between them. */
const DOUBTFUL =
  /^(?:[-+]?(?:nan|inf|infinity)|undefined|nil|\.\.\.|…)$|^[(<:]|['’]$|:\s|\s[\p{L}_]\w{0,64}:|(?:^|\s)(?:\/\/|#\s)|\/\*/iu;
const CONSTANTS = new Map(Object.entries({ true: 'true', false: 'false', null: 'null', none: 'null' }));

function withoutFence(text: string, slips: Set<string>): string {
  const [opening, fence] = /^(`{3,}|~{3,}|`)\w*/.exec(text) ?? [];
  if (!opening || !fence) return text;
  if (!text.endsWith(fence) || text.length < opening.length + fence.length) throw new UnreadableText(CUT_OFF);
  slips.add('removed a code fence');
  return text.slice(opening.length, -fence.length).trim();
}

function isApostrophe(text: string, at: number): boolean {
  return /^\p{L}'\p{L}$/u.test(text.slice(at - 1, at + 2)) && text[at - 2] !== '\\';
}

function bareValue(word: string, inArray: boolean, slips: Set<string>): string {
  if (NUMBER.test(word)) return word;
  // `none` may well be a word of an enum, where `None` is Python's.
  const constant = word === 'none' ? undefined : CONSTANTS.get(word.toLowerCase());
  if (constant && constant !== word) slips.add(`read ${word} as ${constant}`);
  if (constant) return constant;
  // [1,000] and [1 2] are not lists of words.
  if (DOUBTFUL.test(word) || (inArray && /^[\d\s.+-]+$/.test(word)))
    throw new UnreadableText(`has ${word.slice(0, 40)} where a JSON value belongs`);
  slips.add('added missing quotes');
  return JSON.stringify(word);
}

const ESCAPES = new Map(Object.entries({ n: '\n', t: '\t', r: '\r', b: '\b', f: '\f' }));

function unescape(content: string, slips: Set<string>): string {
  if (/[\n\r\t]/.test(content)) slips.add('escaped a line break or tab');
  return content.replace(
    /\\(u[\da-fA-F]{4}|x[\da-fA-F]{2}|U000[\da-fA-F]{5}|[^])/g,
    (escape, code: string) => {
      if (/^['xU]/.test(code)) slips.add("read Python's escapes");
      if (code.length > 1) return String.fromCodePoint(parseInt(code.slice(1), 16));
      const char = `"'\\/`.includes(code) ? code : ESCAPES.get(code);
      // Beside `\d` in C:\new\dir, the `\n` is no line break either.
      if (char === undefined) throw new UnreadableText(`has the unknown escape ${escape}`);
      return char;
    },
  );
}
