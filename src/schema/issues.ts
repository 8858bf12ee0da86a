import type { ErrorObject } from 'ajv';
import type { Issue } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import type { CompiledSchema } from './compiled-schema.ts';
import type { Compiler } from './compiler.ts';
import { listOf, objectOf } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { type Branch, Shape } from './shape.ts';
import {
  childPointer,
  closestMatch,
  memberOf,
  pointerKeys,
  quote,
  shorten,
  TYPES,
  valueAt,
} from './values.ts';

/** What `compiler` finds wrong with `value`, as issues that a model can act on. */
export function explain(checker: CompiledSchema, compiler: Compiler, value: Json): Issue[] {
  const { root } = checker;

  function faultsIn(schema: JsonObject, base: string): Fault[] {
    const errors = compiler.errors(schema, valueAt(value, base) ?? null) ?? [];
    const faults: Fault[] = [];
    // Backwards, since the errors of a choice's options come just before the choice's own.
    for (let error = errors.pop(); error; error = errors.pop()) {
      errors.length -= (error.params as Params).inner ?? 0;
      if (error.keyword !== 'if' && error.propertyName === undefined)
        faults.push({ error, path: base + error.instancePath });
    }
    return faults.reverse();
  }

  function issuesFrom(faults: Fault[]): Issue[] {
    return boundIssues(faults).flatMap(({ error, path }) => {
      const found = valueAt(value, path) ?? null;
      const option = CHOICES.has(error.keyword) ? meantOption(checker, error, found) : undefined;
      const inner = option ? issuesFrom(faultsIn(option, path)) : [];
      return inner.length > 0 ? inner : [issueFor(root, error, path, found)];
    });
  }

  return issuesFrom(faultsIn(root, ''));
}

interface Fault {
  error: ErrorObject;
  path: string;
}

interface Params {
  inner?: number;
  limit?: number;
  missingProperty?: string;
  additionalProperty?: string;
  unevaluatedProperty?: string;
  propertyName?: string;
}

const CHOICES = new Set(['anyOf', 'oneOf']);

/** The one option of an `anyOf` or `oneOf` that the value was aiming at, by its type and its tag. */
function meantOption(checker: CompiledSchema, error: ErrorObject, found: Json): JsonObject | undefined {
  const agrees = (branch: Branch): boolean =>
    branch.acceptsTypeOf(found) &&
    [...branch.properties].every(([name, shape]) => {
      const member = memberOf(found, name);
      const isTag = shape.branches.length === 1 && shape.branches[0]?.allowed?.length === 1;
      return !isTag || member === undefined || checker.matches(shape.schemas, member);
    });
  const options = (error.schema as Json[]).filter((option) =>
    new Shape(checker.root, [option]).branches.some(agrees),
  );
  return options.length === 1 && isJsonObject(options[0]) ? options[0] : undefined;
}

function issueFor(root: JsonObject, error: ErrorObject, path: string, found: Json): Issue {
  const params = error.params as Params;
  const parent = objectOf(error.parentSchema);
  if (params.missingProperty !== undefined) {
    const name = params.missingProperty;
    const expected = describeSchema(root, memberOf(parent.properties, name) ?? true);
    return { path: childPointer(path, name), expected, received: MISSING };
  }
  const unknown = params.additionalProperty ?? params.unevaluatedProperty;
  if (unknown !== undefined)
    return unknownKeyIssue(path, objectOf(found), unknown, Object.keys(objectOf(parent.properties)));
  if (params.propertyName !== undefined) {
    const expected = `an object whose keys fit ${quote(error.schema as Json)}`;
    return { path, expected, received: quote(params.propertyName) };
  }
  return { path, expected: expectedBy(root, error), received: quote(found) };
}

function expectedBy(root: JsonObject, { keyword, schema, params }: ErrorObject): string {
  const setting = schema as Json;
  if (keyword === 'false schema') return 'left out';
  if (setting === false) return describeKeyword('maxItems', (params as Params).limit ?? 0);
  if (!CHOICES.has(keyword)) return describeKeyword(keyword, setting);
  const options = listOf(setting).map((option) => {
    const limits = Object.entries(objectOf(option))
      .filter(([name]) => /^(?:min|max|exclusive|multipleOf|pattern$|format)/.test(name))
      .map(([name, limit]) => describeKeyword(name, limit));
    return describeSchema(root, option) + (limits.length > 0 ? ` (${limits.join(', ')})` : '');
  });
  return options.join(' or ') + (keyword === 'oneOf' ? ', and only one of these' : '');
}

/** The `received` of a required field that did not come. */
export const MISSING = 'missing';

/** One sentence that names every wrong field, what was expected and what came. */
export function describeIssues(issues: readonly Issue[]): string {
  const more = issues.length >= SCHEMA_LIMITS.issues ? '; there may be more' : '';
  return shorten(issues.map(describeIssue).join('; '), SCHEMA_LIMITS.messageChars - more.length) + more;
}

export function unknownKeyIssue(path: string, object: JsonObject, key: string, known: string[]): Issue {
  const unused = known.filter((name) => !Object.hasOwn(object, name));
  const meant = closestMatch(key, unused);
  const advice = meant ? `did you mean ${meant}?` : `known: ${known.join(', ') || 'none'}`;
  return {
    path: childPointer(path, shorten(key, SCHEMA_LIMITS.quotedChars)),
    expected: `left out, as the name is unknown (${advice})`,
    received: quote(object[key] ?? null),
  };
}

/** Without repeats, and within the limits on count and length. */
export function tidyIssues(issues: Issue[]): Issue[] {
  const distinct = new Map(issues.map((issue) => [`${issue.path} ${issue.expected}`, issue]));
  return boundIssues([...distinct.values()]).map(({ path, expected, received }) => ({
    path: shorten(path, SCHEMA_LIMITS.expectedChars),
    expected: shorten(expected, SCHEMA_LIMITS.expectedChars),
    received,
  }));
}

/** As many as may be listed. One long array of wrong items does not crowd out the other fields. */
export function boundIssues<T extends { path: string }>(found: T[]): T[] {
  if (found.length <= SCHEMA_LIMITS.issues) return found;
  const byField = new Map<string, T[]>();
  for (const item of found) {
    const field = item.path.split('/', 2)[1] ?? '';
    const group = byField.get(field) ?? [];
    if (byField.size < SCHEMA_LIMITS.issues) byField.set(field, group);
    if (group.length < SCHEMA_LIMITS.issues) group.push(item);
  }
  const ranked = [...byField.values()].flatMap((group) => group.map((item, rank) => ({ item, rank })));
  ranked.sort((a, b) => a.rank - b.rank);
  return ranked.slice(0, SCHEMA_LIMITS.issues).map(({ item }) => item);
}

function describeIssue({ path, expected, received }: Issue): string {
  const field = fieldName(path);
  if (received === MISSING) return `${field} is missing (expected ${expected})`;
  const wanted = expected
    .replace(/^(?:array|object|integer)\b/, 'an $&')
    .replace(/^(?:string|number|boolean)\b/, 'a $&');
  const kind = received.startsWith('"') ? 'the string ' : /^-?\d/.test(received) ? 'the number ' : '';
  return `${field} must be ${wanted}, got ${kind}${received}`;
}

function fieldName(path: string): string {
  const steps = pointerKeys(path).map((key) => (/^\d+$/.test(key) ? `[${key}]` : `.${key}`));
  return steps.join('').replace(/^\./, '') || 'the value';
}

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
