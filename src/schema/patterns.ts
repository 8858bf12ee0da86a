import { createRequire } from 'node:module';

export interface Pattern {
  test(text: string): boolean;
  /** True if the linear-time engine cannot match it, for example because it has a lookaround. */
  backtracks: boolean;
  /** ajv uses this as its cache key. */
  toString(): string;
}

/** Compiles a pattern with RE2 (linear time) if possible, otherwise as a native `RegExp`. */
export function compilePattern(source: string): Pattern {
  const native = toRegExp(translatePattern(source) ?? source);
  if (!native) throw new SyntaxError(`${source} is not a regular expression`);
  const linear = toLinear(native);
  const engine = linear ?? native;
  return { test: (text) => engine.test(text), backtracks: !linear, toString: () => source };
}

/**
 * Rewrites a pattern for JavaScript's Unicode mode, or returns `undefined`. Outside that mode JavaScript would
 * accept `\Z` or `[[:alpha:]]` and read them as literal text. Leading flags such as `(?i)` are kept.
 */
export function translatePattern(source: string): string | undefined {
  if (CODE_LITERAL.test(source)) return undefined;
  if (toRegExp(source)) return source;
  const tokens = source.match(TOKEN) ?? [];
  // Other dialects read `[]a]` and `[a-z&&[^b]]` as one class.
  const mayNestClasses = tokens.some((token) => /^\[(?:\^?\]$|.*\[)/.test(token));
  const translated = tokens.map((token) => translateToken(token, mayNestClasses)).join('');
  return toRegExp(translated) ? translated : undefined;
}

/** `/^a/`, `/a$/i` and `r"^a"` are valid, but their delimiters are text, so they never match. */
const CODE_LITERAL = /^r?([/"'])(?:\^.*|.*(?<!\\)\$)\1[a-z]*$/;
const LEADING_FLAGS = /^\(\?([imsu]+)\)/;

function toRegExp(source: string): RegExp | undefined {
  const [prefix = '', flags = ''] = LEADING_FLAGS.exec(source) ?? [];
  try {
    return new RegExp(source.slice(prefix.length), `${flags.replace('u', '')}u`);
  } catch {
    return undefined;
  }
}

const require = createRequire(import.meta.url);
/** RE2 would read these as an octal escape, a POSIX class and text. */
const DIFFERS_IN_RE2 = /\\[1-9]|\[:\^?[a-z]+:\]|(?<!\\u)\{(?:\d+,)?0\d/;

function toLinear(native: RegExp): Pick<RegExp, 'test'> | undefined {
  // In RE2, only `\n` ends a line.
  if (native.multiline || DIFFERS_IN_RE2.test(native.source)) return undefined;
  // Loaded lazily, because most schemas have no pattern.
  const { RE2JS } = require('re2js') as typeof import('re2js');
  try {
    return RE2JS.compile(RE2JS.translateRegExp(native));
  } catch {
    return undefined;
  }
}

const ESCAPE = String.raw`\\(?:[pPxu]\{[^}]*\}|[pP][A-Z]|U[\da-fA-F]{8}|[^])`;
const POSIX_CLASS = String.raw`\[:\^?[a-z]+:\]`;
const CLASS_MEMBER = new RegExp(`${ESCAPE}|${POSIX_CLASS}|[^]`, 'gu');
const TOKEN = new RegExp(
  [
    String.raw`\\Q[^]*?\\E`,
    ESCAPE,
    String.raw`\[(?:\\[^]|${POSIX_CLASS}|[^\]\\])*\]`,
    String.raw`\(\?P(?:<|=\w+\))`,
    String.raw`\{(?:\d+,?\d*|,\d+)\}`,
    '[^]',
  ].join('|'),
  'gu',
);

const SYNTAX_CHARACTER = /[$()*+./?[\\\]^{|}]/g;
const REPLACEMENTS: Partial<Record<string, string>> = {
  '\\A': '^',
  '\\Z': '$',
  '\\z': '$',
  '(?P<': '(?<',
  '{': '\\{',
  '}': '\\}',
};

const POSIX_CLASSES: Partial<Record<string, string>> = {
  '[:alnum:]': 'A-Za-z0-9',
  '[:alpha:]': 'A-Za-z',
  '[:ascii:]': '\\x00-\\x7f',
  '[:blank:]': ' \\t',
  '[:cntrl:]': '\\x00-\\x1f\\x7f',
  '[:digit:]': '0-9',
  '[:graph:]': '!-~',
  '[:lower:]': 'a-z',
  '[:print:]': ' -~',
  '[:punct:]': '!-\\/:-@\\[-`\\{-~',
  '[:space:]': ' \\t-\\r',
  '[:upper:]': 'A-Z',
  '[:word:]': '\\w',
  '[:xdigit:]': '0-9A-Fa-f',
};

/** What has no certain translation is left as it is, so that Unicode mode rejects it. */
function translateToken(token: string, mayNestClasses: boolean): string {
  if (token.startsWith('\\Q') && token.length > 2)
    return token.slice(2, -2).replace(SYNTAX_CHARACTER, '\\$&');
  if (token.startsWith('(?P=')) return `\\k<${token.slice(4, -1)}>`;
  if (token.startsWith('{,')) return `{0${token.slice(1)}`;
  if (token.startsWith('[') && token.length > 1) return translateClass(token);
  if (token === ']') return mayNestClasses ? token : '\\]';
  return REPLACEMENTS[token] ?? translateEscape(token);
}

function translateClass(token: string): string {
  const members = token.slice(1, -1).match(CLASS_MEMBER) ?? [];
  const isSet = (member = ''): boolean => /^(?:\\[dswp]|\[:)/i.test(member);
  const translated = members.map((member, index) => {
    const isLiteralHyphen = member === '-' && (isSet(members[index - 1]) || isSet(members[index + 1]));
    if (isLiteralHyphen || member === '\\-') return '\\-';
    return POSIX_CLASSES[member] ?? translateEscape(member);
  });
  return `[${translated.join('')}]`;
}

function translateEscape(token: string): string {
  const [, letter, argument = ''] = /^\\([pPxU])\{?([^}]+)/.exec(token) ?? [];
  if (letter === 'x' || letter === 'U') return `\\u{${argument}}`;
  if (letter) return `\\${letter}{${toRegExp(`\\p{${argument}}`) ? '' : 'Script='}${argument}}`;
  // Unicode mode rejects needless escapes such as `\_`.
  return /^\\[^A-Za-z\d]/.test(token) ? token.slice(1).replace(SYNTAX_CHARACTER, '\\$&') : token;
}
