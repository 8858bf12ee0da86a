import type { Format } from 'ajv';
import { fullFormats, type FormatName } from 'ajv-formats/dist/formats.js';

/** The formats of ajv-formats, with those that are slow on long text bounded or replaced. */
export const FORMATS: Readonly<Record<string, Format>> = {
  ...fullFormats,
  ...upTo(100, ['date-time', 'iso-date-time']),
  ...upTo(254, ['email']),
  ...upTo(2000, ['regex']),
  ...upTo(1_000_000, ['uri', 'uri-reference', 'uri-template', 'json-pointer']),
  url: (text: string) => /^(?:https?|ftp):\/\/\S+$/i.test(text) && URL.canParse(text),
  byte: (text: string) => text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text),
};

function upTo(maxChars: number, names: FormatName[]): Record<string, Format> {
  const bounded = names.map((name) => {
    const format = fullFormats[name];
    const check = (typeof format === 'object' && 'validate' in format ? format.validate : format) as
      RegExp | Test;
    const test: Test = (text) =>
      text.length <= maxChars && (check instanceof RegExp ? check.test(text) : check(text));
    return [name, test] as const;
  });
  return Object.fromEntries(bounded);
}

type Test = (text: string) => boolean;
