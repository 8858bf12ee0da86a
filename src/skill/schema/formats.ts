import type { Format } from 'ajv';
import { fullFormats } from 'ajv-formats/dist/formats.js';

/** The formats of ajv-formats, with those whose time is not linear bounded or replaced. */
export const FORMATS: Readonly<Record<string, Format>> = {
  ...fullFormats,
  email: upTo(254, fullFormats.email),
  regex: upTo(2000, fullFormats.regex),
  url: (text: string) => /^(?:https?|ftp):\/\/\S+$/i.test(text) && URL.canParse(text),
  byte: (text: string) => text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text),
};

function upTo(maxChars: number, format: Format): Format {
  const test = format instanceof RegExp ? format.test.bind(format) : (format as (text: string) => boolean);
  return (text: string) => text.length <= maxChars && test(text);
}
