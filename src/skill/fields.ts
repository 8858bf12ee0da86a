import bytes from 'bytes';
import ms from 'ms';
import { isJsonObject, type JsonObject } from '../core/json.ts';
import type { Value } from './document.ts';

/** The parser for one manifest key, and the equivalent JSON Schema for editors. */
export interface Field<T> {
  schema: JsonObject;
  /** Reports an error and returns undefined if the value is invalid. */
  read(value: Value): T | undefined;
}

export type FieldValue<F> = F extends Field<infer T> ? T : never;

export type Fields = Record<string, Field<unknown>>;
export type FieldValues<F extends Fields> = { [K in keyof F]?: FieldValue<F[K]> };

export function described<T>(description: string, field: Field<T>): Field<T> {
  return { ...field, schema: { description, ...field.schema } };
}

/** Returns the value unparsed, for other code to interpret. */
export function raw(schema: JsonObject): Field<Value> {
  return { schema, read: (value) => value };
}

export const text: Field<string> = {
  schema: { type: ['string', 'number'] },
  read: (value) => proseOf(value) ?? value.mustBe('text'),
};

/** Returns a value as text, including a sentence such as `Note: be brief`, which YAML parses as a mapping. */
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
      const isValid = Number.isInteger(number) && number >= minimum && number <= maximum;
      return isValid ? number : value.mustBe(`a whole number from ${minimum} to ${maximum}`);
    },
  };
}

/** Parses a duration to milliseconds. A number without a unit is seconds. */
export function duration(minimumMs: number, maximumMs: number): Field<number> {
  return {
    schema: { type: ['string', 'number'], examples: ['500ms', '10s', '5m'] },
    read: (value) => {
      const input = value.text?.trim() || 'nothing';
      const durationMs = Math.round(ms(input.replace(/\d$/, '$&s') as ms.StringValue));
      const isValid = durationMs >= minimumMs && durationMs <= maximumMs;
      return isValid
        ? durationMs
        : value.mustBe(`a duration such as 500ms, 10s or 5m, of at most ${ms(maximumMs)}`);
    },
  };
}

/** Parses a size to bytes. A number without a unit is megabytes. */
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

/** A list of words, or one comma-separated string. */
export const words: Field<string[]> = {
  schema: list(text).schema,
  read: (value) =>
    typeof value.json === 'string' ? splitWords(value.json) : list(text).read(value)?.filter(Boolean),
};

export function splitWords(line: string): string[] {
  return line.split(/[,，、]/).flatMap((word) => word.trim() || []);
}

export function mapping<F extends Fields>(fields: F): Field<FieldValues<F>> {
  const known = Object.keys(fields);
  const properties = Object.fromEntries(Object.entries(fields).map(([key, field]) => [key, field.schema]));
  return {
    schema: { type: 'object', properties, patternProperties: { '^x-': {} }, additionalProperties: false },
    read: (value) => {
      if (!isJsonObject(value.json)) return value.mustBe('a mapping of keys to values');
      value.checkKeys(known);
      const presentKeys = value.keys.filter((key) => known.includes(key) && !value.at(key).isAbsent);
      const entries = presentKeys.map((key) => [key, fields[key]?.read(value.at(key))]);
      return Object.fromEntries(entries) as FieldValues<F>;
    },
  };
}
