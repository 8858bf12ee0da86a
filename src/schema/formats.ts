/** The formats of ajv-formats, widened to what pydantic and zod emit, and bounded where long text is slow. */
import type { Format } from 'ajv';
import { fullFormats, type FormatName } from 'ajv-formats/dist/formats.js';

/** Whether a value is a skill's argument or its result. */
export type Direction = 'input' | 'output';

type FormatTest = (text: string) => boolean;

const LONG_TEXT = 1_000_000;
const isRfcUri = standard('uri', LONG_TEXT);
const isLocalDateTime = standard('iso-date-time', 100, withSeconds);

const INPUT_FORMATS: Readonly<Record<string, Format>> = {
  ...fullFormats,
  'date-time': standard('date-time', 100, withSeconds),
  'iso-date-time': isLocalDateTime,
  time: standard('iso-time', 100, withSeconds),
  duration: standard('duration', 100, (text) => text.replace(/^[-+]|(?<=\d)[.,]\d+(?=[A-Z]$)/g, '')),
  email: standard('email', 254, withAsciiLetters),
  regex: standard('regex', 2000),
  uri: (text) => isUrl(text) || isRfcUri(text),
  'uri-reference': standard('uri-reference', LONG_TEXT, withAsciiLetters),
  'uri-template': standard('uri-template', LONG_TEXT),
  'json-pointer': standard('json-pointer', LONG_TEXT),
  url: (text) => /^(?:https?|ftp):\/\/\S+$/i.test(text) && isUrl(text),
  byte: (text) => text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text),
};

export const FORMATS: Record<Direction, Readonly<Record<string, Format>>> = {
  input: INPUT_FORMATS,
  // A caller can be asked for the time zone. A result has only what the skill's data has.
  output: { ...INPUT_FORMATS, 'date-time': isLocalDateTime },
};

/** A check from ajv-formats. `simplify` first removes what that check would wrongly reject. */
function standard(name: FormatName, maxChars: number, simplify = (text: string): string => text): FormatTest {
  const format = fullFormats[name];
  const check = (typeof format === 'object' && 'validate' in format ? format.validate : format) as
    RegExp | FormatTest;
  const test = check instanceof RegExp ? check.test.bind(check) : check;
  return (text) => text.length <= maxChars && test(simplify(text));
}

function withSeconds(text: string): string {
  return text.replace(/(?<=(?:^|[Tt ])\d\d:\d\d)(?!:)/, ':00');
}

function withAsciiLetters(text: string): string {
  return text.replace(/(?!\p{ASCII})[\p{L}\p{M}\p{N}]/gu, 'a');
}

function isUrl(text: string): boolean {
  // The parser skips these characters, but the handler would receive them.
  if (/^ | $|\p{Cc}/u.test(text)) return false;
  try {
    // On Node 20, `URL.canParse` rejects Latin-1 hosts once it has been optimized.
    return Boolean(new URL(text));
  } catch {
    return false;
  }
}
