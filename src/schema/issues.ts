import type { ErrorObject } from 'ajv';
import type { Issue } from '../core/errors.ts';
import { isJsonObject, stringifyJson, type Json, type JsonObject } from '../core/json.ts';
import type { Compiler } from './compiler.ts';
import { listOf, objectOf } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { FORMAT_EXAMPLES } from './sample.ts';
import { Shape, type Branch } from './shape.ts';
import { childPointer, closestMatch, memberOf, quote, shorten, TYPES, valueAt } from './values.ts';

/** The `received` value of an issue about a missing required field. */
export const MISSING = 'missing';

/** Validates `value` and converts ajv's errors into issues that a model can act on. */
export function findIssues(compiler: Compiler, value: Json): Issue[] {
  const { root } = compiler;

  function errorsAt(schema: JsonObject, base: string): LocatedError[] {
    const errors = compiler.errors(schema, valueAt(value, base) ?? null) ?? [];
    const located: LocatedError[] = [];
    // Iterate backwards to skip the errors of a union's options, which directly precede the union's own error.
    for (let error = errors.pop(); error; error = errors.pop()) {
      errors.length -= (error.params as ErrorParams).inner ?? 0;
      if (error.keyword !== 'if' && error.propertyName === undefined)
        located.push({ error, path: base + error.instancePath });
    }
    return located.reverse();
  }

  function toIssues(errors: LocatedError[]): Issue[] {
    return limitIssues(errors).flatMap(({ error, path }) => {
      const actual = valueAt(value, path) ?? null;
      const option = UNION_KEYWORDS.has(error.keyword) ? intendedOption(compiler, error, actual) : undefined;
      const inner = option ? toIssues(errorsAt(option, path)) : [];
      return inner.length > 0 ? inner : [toIssue(root, error, path, actual)];
    });
  }

  return toIssues(errorsAt(root, ''));
}

export function unknownKeyIssue(path: string, object: JsonObject, key: string, known: string[]): Issue {
  const unused = known.filter((name) => !Object.hasOwn(object, name));
  const suggestion = closestMatch(key, unused);
  const advice = suggestion ? `did you mean ${suggestion}?` : `known: ${known.join(', ') || 'none'}`;
  return {
    path: childPointer(path, shorten(key, SCHEMA_LIMITS.quotedChars)),
    expected: `omitted, because the name is unknown (${advice})`,
    received: quote(object[key] ?? null),
  };
}

/** Removes duplicates, and applies the limits on count and length. */
export function dedupeIssues(issues: Issue[]): Issue[] {
  const distinct = new Map(issues.map((issue) => [`${issue.path} ${issue.expected}`, issue]));
  return limitIssues([...distinct.values()]).map(({ path, expected, received }) => ({
    path: shorten(path, SCHEMA_LIMITS.expectedChars),
    expected: shorten(expected, SCHEMA_LIMITS.expectedChars),
    received,
  }));
}

interface LocatedError {
  error: ErrorObject;
  path: string;
}

interface ErrorParams {
  inner?: number;
  limit?: number;
  missingProperty?: string;
  additionalProperty?: string;
  unevaluatedProperty?: string;
  propertyName?: string;
}

const UNION_KEYWORDS = new Set(['anyOf', 'oneOf']);

/** Picks issues round-robin by top-level field, so one long invalid array does not hide the other fields. */
function limitIssues<T extends { path: string }>(found: T[]): T[] {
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

/** The only option of an `anyOf` or `oneOf` that matches the value's type and discriminator, if there is one. */
function intendedOption(compiler: Compiler, error: ErrorObject, actual: Json): JsonObject | undefined {
  const isCandidate = (branch: Branch): boolean =>
    branch.acceptsTypeOf(actual) &&
    [...branch.properties].every(([name, shape]) => {
      const member = memberOf(actual, name);
      const isDiscriminator = shape.branches.length === 1 && shape.branches[0]?.allowed?.length === 1;
      return !isDiscriminator || member === undefined || compiler.matches(shape.schemas, member);
    });
  const options = (error.schema as Json[]).filter((option) =>
    new Shape(compiler.root, [option]).branches.some(isCandidate),
  );
  return options.length === 1 && isJsonObject(options[0]) ? options[0] : undefined;
}

function toIssue(root: JsonObject, error: ErrorObject, path: string, actual: Json): Issue {
  const params = error.params as ErrorParams;
  const parent = objectOf(error.parentSchema);
  if (params.missingProperty !== undefined) {
    const name = params.missingProperty;
    const expected = describeSchema(root, memberOf(parent.properties, name) ?? true);
    return { path: childPointer(path, name), expected, received: MISSING };
  }
  const unknown = params.additionalProperty ?? params.unevaluatedProperty;
  if (unknown !== undefined)
    return unknownKeyIssue(path, objectOf(actual), unknown, Object.keys(objectOf(parent.properties)));
  if (params.propertyName !== undefined) {
    const expected = `an object whose keys match ${quote(error.schema as Json)}`;
    return { path, expected, received: quote(params.propertyName) };
  }
  return { path, expected: describeExpected(root, error), received: quote(actual) };
}

function describeExpected(root: JsonObject, { keyword, schema, params }: ErrorObject): string {
  const setting = schema as Json;
  if (keyword === 'false schema') return 'omitted';
  if (setting === false) return describeKeyword('maxItems', (params as ErrorParams).limit ?? 0);
  if (!UNION_KEYWORDS.has(keyword)) return describeKeyword(keyword, setting);
  const options = listOf(setting).map((option) => {
    const limits = Object.entries(objectOf(option))
      .filter(([name]) => /^(?:min|max|exclusive|multipleOf|pattern$|format)/.test(name))
      .map(([name, limit]) => describeKeyword(name, limit));
    return describeSchema(root, option) + (limits.length > 0 ? ` (${limits.join(', ')})` : '');
  });
  return options.join(' or ') + (keyword === 'oneOf' ? ', and only one of these' : '');
}

/** Describes the values that a schema accepts, such as "string or null". */
function describeSchema(root: JsonObject, schema: Json): string {
  const options = new Shape(root, [schema]).branches.map(describeBranch);
  return [...new Set(options)].join(' or ') || 'a value that matches the schema';
}

function describeBranch(branch: Branch): string {
  const { allowed, required, types } = branch;
  if (allowed?.length === 1) return describeKeyword('const', allowed[0] as Json);
  if (allowed) return describeKeyword('enum', [...allowed]);
  if (required.size > 0 && types.includes('object')) {
    const names = [...required].map((name) => {
      const constant = branch.properties.get(name)?.keyword('const');
      return constant === undefined ? name : `${name} = ${quote(constant)}`;
    });
    return `object with ${names.join(', ')}`;
  }
  if (types.length === TYPES.length) return 'any value';
  return types.filter((type) => type !== 'integer' || !types.includes('number')).join(' or ');
}

/** Describes what one keyword requires, such as "at most 5 characters long". */
function describeKeyword(keyword: string, setting: Json): string {
  const json = stringifyJson(setting);
  return KEYWORD_PHRASES[keyword]?.(json, setting) ?? `a value that satisfies ${keyword}: ${json}`;
}

const KEYWORD_PHRASES: Partial<Record<string, (json: string, setting: Json) => string>> = {
  type: (_json, types) => (listOf(types) as string[]).join(' or '),
  enum: (_json, allowed) => `one of ${listOf(allowed).map(quote).join(', ')}`,
  const: (json) => `exactly ${json}`,
  minimum: (bound) => `at least ${bound}`,
  maximum: (bound) => `at most ${bound}`,
  exclusiveMinimum: (bound) => `more than ${bound}`,
  exclusiveMaximum: (bound) => `less than ${bound}`,
  multipleOf: (step) => `a multiple of ${step}`,
  minLength: (count) => `at least ${pluralize(count, 'character')} long`,
  maxLength: (count) => `at most ${pluralize(count, 'character')} long`,
  pattern: (_json, pattern) => `text that matches ${pattern as string}`,
  format: (_json, format) => `in ${format as string} format${formatHint(format as string)}`,
  minItems: (count) => `a list of at least ${pluralize(count, 'item')}`,
  maxItems: (count) => `a list of at most ${pluralize(count, 'item')}`,
  uniqueItems: () => 'a list with no duplicate items',
  contains: (schema) => `a list with enough items that match ${schema}`,
  minProperties: (count) => `an object with at least ${pluralize(count, 'key')}`,
  maxProperties: (count) => `an object with at most ${pluralize(count, 'key')}`,
  not: (schema) => `a value that does not match ${schema}`,
};

function formatHint(format: string): string {
  return FORMAT_EXAMPLES.has(format) ? `, such as ${FORMAT_EXAMPLES.get(format)}` : '';
}

function pluralize(count: string, noun: string): string {
  return `${count} ${noun}${count === '1' ? '' : 's'}`;
}
