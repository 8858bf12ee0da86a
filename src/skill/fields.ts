import bytes from 'bytes';
import ms from 'ms';
import { isJsonObject, type JsonObject } from '../core/json.ts';
import type { Value } from './document.ts';

/** How one key of a manifest is read, and the JSON Schema that tells editors the same. */
export interface Field<T> {
  schema: JsonObject;
  /** Undefined once it has reported why. */
  read(value: Value): T | undefined;
}

export type FieldValue<F> = F extends Field<infer T> ? T : never;

export function described<T>(description: string, field: Field<T>): Field<T> {
  return { ...field, schema: { description, ...field.schema } };
}

/** Left as it is, for the code that knows its shape. */
export function raw(schema: JsonObject): Field<Value> {
  return { schema, read: (value) => value };
}

export const text: Field<string> = {
  schema: { type: ['string', 'number'] },
  read: (value) => proseOf(value) ?? value.mustBe('text'),
};

/** Also for a sentence such as `Note: be brief`, which YAML takes for a mapping. */
export function proseOf(value: Value): string | undefined {
  const { keys } = value;
  const isSentence = keys.length > 0 && keys.every((key) => value.at(key).isAbsent || value.at(key).text);
  return (
    isSentence ? keys.map((key) => `${key}: ${value.at(key).text ?? ''}`).join(' ') : value.text
  )?.trim();
}

export function matching(pattern: RegExp, expected: string): Field<string> {
  return {
    schema: { ...text.schema, pattern: pattern.source },
    read: (value) =>
      value.text !== undefined && pattern.test(value.text) ? value.text : value.mustBe(expected),
  };
}

export const flag: Field<boolean> = {
  schema: { type: 'boolean' },
  read: (value) => {
    if (/^(?:true|yes|on)$/i.test(value.text ?? '')) return true;
    return /^(?:false|no|off)$/i.test(value.text ?? '') ? false : value.mustBe('true or false');
  },
};

export function choice<const T extends string>(...words: T[]): Field<T> {
  return {
    schema: { enum: words },
    read: (value) =>
      words.find((word) => word.toLowerCase() === value.text?.toLowerCase()) ??
      value.mustBe(words.join(' or ')),
  };
}

export function integer(minimum: number, maximum: number): Field<number> {
  return {
    schema: { type: 'integer', minimum, maximum },
    read: (value) => {
      const number = Number(value.text || NaN);
      const fits = Number.isInteger(number) && number >= minimum && number <= maximum;
      return fits ? number : value.mustBe(`a whole number from ${minimum} to ${maximum}`);
    },
  };
}

/** In milliseconds. A bare number is seconds. */
export function duration(minimumMs: number, maximumMs: number): Field<number> {
  return {
    schema: { type: ['string', 'number'], examples: ['500ms', '10s', '5m'] },
    read: (value) => {
      const typed = value.text?.trim() || 'nothing';
      const durationMs = Math.round(ms(typed.replace(/\d$/, '$&s') as ms.StringValue));
      const fits = durationMs >= minimumMs && durationMs <= maximumMs;
      return fits
        ? durationMs
        : value.mustBe(`a duration such as 500ms, 10s or 5m, of at most ${ms(maximumMs)}`);
    },
  };
}

/** In bytes. A bare number is megabytes. */
export function size(minimumBytes: number): Field<number> {
  return {
    schema: { type: ['string', 'number'], examples: ['256MB', '2GB'] },
    read: (value) => {
      const [, amount, unit = 'M'] = /^(\d+(?:\.\d+)?) *(?:([KMG])i?B?)?$/i.exec(value.text ?? '') ?? [];
      const sizeBytes = amount ? (bytes.parse(`${amount}${unit}B`) ?? 0) : 0;
      if (sizeBytes >= minimumBytes && sizeBytes < 2 ** 40) return sizeBytes;
      return value.mustBe(`a size such as 512MB or 2GB, of at least ${bytes.format(minimumBytes)}`);
    },
  };
}

export function list<T>(item: Field<T>): Field<T[]> {
  return {
    schema: { anyOf: [{ type: 'array', items: item.schema }, item.schema] },
    read: (value) => value.items.flatMap((each) => (each.isAbsent ? [] : (item.read(each) ?? []))),
  };
}

/** A list, or one line with commas between the words. */
export const words: Field<string[]> = {
  schema: list(text).schema,
  read: (value) =>
    typeof value.json === 'string' ? splitWords(value.json) : list(text).read(value)?.filter(Boolean),
};

export function splitWords(line: string): string[] {
  return line.split(/[,，、]/).flatMap((word) => word.trim() || []);
}

export function mapping<F extends Record<string, Field<unknown>>>(
  fields: F,
): Field<{ [K in keyof F]?: FieldValue<F[K]> }> {
  const known = Object.keys(fields);
  const properties = Object.fromEntries(Object.entries(fields).map(([key, field]) => [key, field.schema]));
  return {
    schema: { type: 'object', properties, patternProperties: { '^x-': {} }, additionalProperties: false },
    read: (value) => {
      if (!isJsonObject(value.json)) return value.mustBe('a mapping of keys to values');
      value.checkKeys(known);
      const given = value.keys.filter((key) => known.includes(key) && !value.at(key).isAbsent);
      const entries = given.map((key) => [key, fields[key]?.read(value.at(key))]);
      return Object.fromEntries(entries) as { [K in keyof F]?: FieldValue<F[K]> };
    },
  };
}

export type Fields = Record<string, Field<unknown>>;
export type FieldValues<F extends Fields> = { [K in keyof F]?: FieldValue<F[K]> };
