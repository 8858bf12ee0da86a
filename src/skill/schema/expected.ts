import { stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import { listOf } from './keywords.ts';
import { Shape, type Branch } from './shape.ts';
import { quote, TYPES } from './values.ts';

/** In words, what one keyword asks of a value: "at most 5 characters". */
export function describeKeyword(keyword: string, setting: Json): string {
  const written = stringifyJson(setting);
  return PHRASES[keyword]?.(written, setting) ?? `a value that satisfies ${keyword}: ${written}`;
}

/** In words, what kind of value a schema takes: "string or null". */
export function describeSchema(root: JsonObject, schema: Json): string {
  const options = new Shape(root, [schema]).branches.map(describeBranch);
  return [...new Set(options)].join(' or ') || 'a value that fits the schema';
}

const PHRASES: Partial<Record<string, (written: string, setting: Json) => string>> = {
  type: (_written, types) => (listOf(types) as string[]).join(' or '),
  enum: (_written, allowed) => `one of ${listOf(allowed).map(quote).join(', ')}`,
  const: (written) => `exactly ${written}`,
  minimum: (bound) => `at least ${bound}`,
  maximum: (bound) => `at most ${bound}`,
  exclusiveMinimum: (bound) => `more than ${bound}`,
  exclusiveMaximum: (bound) => `less than ${bound}`,
  multipleOf: (step) => `a multiple of ${step}`,
  minLength: (count) => `at least ${counted(count, 'character')} long`,
  maxLength: (count) => `at most ${counted(count, 'character')} long`,
  pattern: (_written, pattern) => `text that matches ${pattern as string}`,
  format: (_written, format) => `in ${format as string} format${formatHint(format as string)}`,
  minItems: (count) => `a list of at least ${counted(count, 'item')}`,
  maxItems: (count) => `a list of at most ${counted(count, 'item')}`,
  uniqueItems: () => 'a list with no repeated item',
  contains: (schema) => `a list with enough items that fit ${schema}`,
  minProperties: (count) => `an object with at least ${counted(count, 'key')}`,
  maxProperties: (count) => `an object with at most ${counted(count, 'key')}`,
  not: (schema) => `a value that does not fit ${schema}`,
};

export const FORMAT_EXAMPLES: ReadonlyMap<string, string> = new Map([
  ['date', '2030-01-31'],
  ['time', '09:30:00Z'],
  ['date-time', '2030-01-31T09:30:00Z'],
  ['iso-time', '09:30:00'],
  ['iso-date-time', '2030-01-31T09:30:00'],
  ['duration', 'PT1H30M'],
  ['email', 'name@example.com'],
  ['hostname', 'example.com'],
  ['uri', 'https://example.com/'],
  ['url', 'https://example.com/'],
  ['ipv4', '192.0.2.1'],
  ['ipv6', '2001:db8::1'],
  ['uuid', '00000000-0000-4000-8000-000000000000'],
  ['json-pointer', '/items/0'],
  ['byte', 'dGV4dA=='],
]);

function formatHint(format: string): string {
  return FORMAT_EXAMPLES.has(format) ? `, such as ${FORMAT_EXAMPLES.get(format)}` : '';
}

function counted(count: string, noun: string): string {
  return `${count} ${noun}${count === '1' ? '' : 's'}`;
}

function describeBranch(branch: Branch): string {
  const { allowed, required, types } = branch;
  if (allowed)
    return describeKeyword(
      allowed.length === 1 ? 'const' : 'enum',
      allowed.length === 1 ? (allowed[0] as Json) : [...allowed],
    );
  if (required.size > 0 && types.includes('object')) {
    const names = [...required].map((name) => {
      const only = branch.properties.get(name)?.keyword('const');
      return only === undefined ? name : `${name} = ${quote(only)}`;
    });
    return `object with ${names.join(', ')}`;
  }
  if (types.length === TYPES.length) return 'any value';
  return types.filter((type) => type !== 'integer' || !types.includes('number')).join(' or ');
}
