import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { FORMATS } from './formats.ts';
import {
  isDraft7,
  isRecursive,
  KEYWORDS,
  listOf,
  mapSubschemas,
  objectOf,
  type KeywordKind,
} from './keywords.ts';
import { translatePattern } from './patterns.ts';
import { linkReferences } from './references.ts';
import { closestMatch, hasType, isNumeric, memberOf, quote, TYPES } from './values.ts';

export interface SchemaFinding {
  /** The keys from the schema's root, in the author's spelling. */
  path: JsonPath;
  severity: 'error' | 'warning';
  message: string;
}

/** Converts a hand-written schema to standard JSON Schema and reports its problems. Does not compile it. */
export function normalizeSchema(raw: unknown): { schema: JsonObject; findings: SchemaFinding[] } {
  const findings: SchemaFinding[] = [];
  const paths = new Map<JsonObject, JsonPath>();
  const headers = new Set<string>();
  const fail = (path: JsonPath, message: string): void => void findings.push({ path, ...error(message) });
  const draft7 = isJsonObject(raw) && isDraft7(raw);

  function visit(node: Json, path: JsonPath): Json {
    if (typeof node === 'boolean') return node;
    if (node === null) return {};
    if (typeof node === 'string') return visit({ type: node }, path);
    if (!isJsonObject(node)) {
      fail(path, 'a schema must be a mapping, such as {type: string}');
      return {};
    }
    const { schema, originalKeys } = normalizeKeywords(node, draft7);
    const pathTo = (key: string): JsonPath => [...path, originalKeys.get(key) ?? key];
    const stray = strayPropertyName(schema, path.length === 0);
    if (stray !== undefined)
      fail(
        pathTo(stray),
        `"${stray}" is not a schema keyword, so this schema checks nothing; write properties: {${stray}: {type: …, description: …}}`,
      );
    for (const [key, value] of Object.entries(schema)) {
      if (stray !== undefined && !KEYWORDS.has(key)) continue;
      const finding = KEYWORDS.has(key) ? checkKeyword(key, value, schema) : checkUnknownKeyword(key);
      if (finding) findings.push({ path: pathTo(key), ...finding });
    }
    if (schema[MCP_HEADER] !== undefined) {
      const problem = checkMcpHeader(schema, path, headers);
      if (problem) fail(pathTo(MCP_HEADER), `${MCP_HEADER} ${problem}; MCP clients would hide this skill`);
    }
    const visited = mapSubschemas(schema, (subschema, [key, ...rest]) =>
      visit(subschema, [...pathTo(String(key)), ...rest]),
    );
    translatePatterns(visited);
    const nonNull = node.nullable === true ? takeNullRejecting(visited) : undefined;
    if (nonNull) visited.anyOf = [nonNull, { type: 'null' }];
    paths.set(visited, path).set(nonNull ?? visited, path);
    return visited;
  }

  const isBare = isBareProperties(raw);
  const visited = visit((isBare ? { type: 'object', properties: raw } : (raw ?? null)) as Json, []);
  const schema = visited === false ? { not: {} } : objectOf(visited);
  for (const broken of linkReferences(schema))
    fail([...(paths.get(broken.schema) ?? []), broken.keyword], broken.problem);
  const [, refPath] = [...paths].find(([{ $ref }]) => $ref !== undefined) ?? [];
  if (refPath && isRecursive(schema, (keyword) => IN_PLACE_APPLICATORS.has(keyword)))
    fail(
      [...refPath, '$ref'],
      'a $ref is circular: it refers to itself without entering a property or an item',
    );
  if (isBare) for (const finding of findings) finding.path = finding.path.slice(1);
  return { schema, findings: [...findings, ...checkRequiredNames(schema)] };
}

const COMBINATORS = ['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else'];
const IN_PLACE_APPLICATORS = new Set([...COMBINATORS, 'dependentSchemas', 'dependencies']);

// Alternative spellings

/** Detects `{city: {type: string}}` without the `properties` wrapper. As a schema, it would validate nothing. */
function isBareProperties(raw: unknown): boolean {
  if (!isJsonObject(raw) || 'properties' in raw) return false;
  return (
    Object.keys(raw).some((key) => !key.startsWith('x-') && !KEYWORDS.has(camelCase(key))) &&
    Object.values(raw).every((value) => isJsonObject(value) && (value.type ?? value.enum) !== undefined)
  );
}

/** Normalizes one schema object. `originalKeys` maps each renamed keyword to the author's spelling. */
function normalizeKeywords(
  raw: JsonObject,
  draft7: boolean,
): { schema: JsonObject; originalKeys: Map<string, string> } {
  const originalKeys = new Map<string, string>();
  const isTuple = Array.isArray(raw.items) && (!draft7 || raw.items.length === 0);
  const entries: [string, Json][] = [];
  for (const [key, value] of Object.entries(raw)) {
    const camel = KEYWORDS.has(key) ? key : camelCase(key);
    let keyword = KEYWORDS.has(camel) && !Object.hasOwn(raw, camel) ? camel : key;
    if (isTuple) keyword = TUPLE_KEYWORDS.get(keyword) ?? keyword;
    if (keyword !== key) originalKeys.set(keyword, key);
    // In YAML, a key without a value is null.
    const isBlank = value === null && KEYWORDS.has(keyword) && !NULLABLE_KEYWORDS.has(keyword);
    if (!isBlank) entries.push([keyword, value]);
  }
  const schema = Object.fromEntries(entries);
  // Schema libraries write this for an empty tuple. It checks nothing, and JSON Schema forbids it.
  if (Array.isArray(schema.prefixItems) && schema.prefixItems.length === 0) delete schema.prefixItems;
  normalizeTypes(schema);
  normalizeRequired(schema);
  normalizeProtoProperty(schema);
  normalizeExclusiveBound(schema, 'exclusiveMinimum', 'minimum');
  normalizeExclusiveBound(schema, 'exclusiveMaximum', 'maximum');
  return { schema, originalKeys };
}

function camelCase(key: string): string {
  return key.replace(/[_-]([a-z])/g, (_match, letter: string) => letter.toUpperCase());
}

const NULLABLE_KEYWORDS = new Set(['type', 'const', 'default']);

const TUPLE_KEYWORDS = new Map([
  ['items', 'prefixItems'],
  ['additionalItems', 'items'],
]);

const PYTHON_TYPES = new Map([
  ['str', 'string'],
  ['int', 'integer'],
  ['float', 'number'],
  ['bool', 'boolean'],
  ['list', 'array'],
  ['dict', 'object'],
  ['none', 'null'],
]);

function normalizeTypes(schema: JsonObject): void {
  const types = listOf(schema.type).map((type) => {
    if (typeof type !== 'string') return type ?? 'null';
    return PYTHON_TYPES.get(type.toLowerCase()) ?? type.toLowerCase();
  });
  if (schema.nullable === true) {
    if (types.length > 0) types.push('null');
    if (Array.isArray(schema.enum) && !schema.enum.includes(null)) schema.enum = [...schema.enum, null];
  }
  if (typeof schema.nullable === 'boolean') delete schema.nullable;
  if (types.length > 1 || Array.isArray(schema.type)) schema.type = [...new Set(types)];
  else if (types[0] !== undefined) schema.type = types[0];
}

/** Removes and returns the keywords that could reject null although `type` allows it. */
function takeNullRejecting(schema: JsonObject): JsonObject | undefined {
  const keywords = ['$ref', '$dynamicRef', 'const', ...COMBINATORS];
  const taken = Object.entries(schema).filter(([keyword]) => keywords.includes(keyword));
  for (const [keyword] of taken) delete schema[keyword];
  return taken.length > 0 ? Object.fromEntries(taken) : undefined;
}

function translatePatterns(schema: JsonObject): void {
  const { pattern, patternProperties } = schema;
  if (typeof pattern === 'string') schema.pattern = translatePattern(pattern) ?? pattern;
  if (isJsonObject(patternProperties))
    schema.patternProperties = Object.fromEntries(
      Object.entries(patternProperties).map(([key, member]) => [translatePattern(key) ?? key, member]),
    );
}

/** Moves `required: true` from a property to its parent's `required` list. */
function normalizeRequired(schema: JsonObject): void {
  if (typeof schema.required === 'boolean') delete schema.required;
  const flagged = Object.entries(objectOf(schema.properties))
    .filter(([, property]) => isJsonObject(property) && property.required === true)
    .map(([name]) => name);
  if (flagged.length > 0 || schema.required !== undefined)
    schema.required = [...new Set([...listOf(schema.required), ...flagged])];
}

/** ajv ignores a property named `__proto__`, but applies a pattern that matches it. */
function normalizeProtoProperty(schema: JsonObject): void {
  const property = memberOf(schema.properties, '__proto__');
  if (property !== undefined)
    schema.patternProperties = { ...objectOf(schema.patternProperties), '^__proto__$': property };
}

/** Converts the OpenAPI 3.0 form `minimum: 0, exclusiveMinimum: true`. */
function normalizeExclusiveBound(schema: JsonObject, exclusive: string, inclusive: string): void {
  const bound = schema[inclusive];
  if (schema[exclusive] === false) delete schema[exclusive];
  if (schema[exclusive] !== true || bound === undefined) return;
  schema[exclusive] = bound;
  delete schema[inclusive];
}

// Checks

type KeywordFinding = Omit<SchemaFinding, 'path'>;

const error = (message: string): KeywordFinding => ({ severity: 'error', message });
const warning = (message: string): KeywordFinding => ({ severity: 'warning', message });

/** Checks the value of one keyword of `schema`. */
function checkKeyword(keyword: string, value: Json, schema: JsonObject): KeywordFinding | undefined {
  const rule = RULES_BY_KEYWORD[keyword] ?? RULES_BY_KIND[KEYWORDS.get(keyword) ?? 'annotation'];
  if (rule && !rule.test(value)) return error(`${keyword} must be ${rule.expected}, got ${quote(value)}`);
  if (keyword === 'type') return checkType(value);
  if (keyword === 'format') return checkFormat(value as string, schema);
  if (keyword === 'pattern') return checkPatterns([value as string]);
  if (keyword === 'patternProperties') return checkPatterns(Object.keys(value as JsonObject));
  if (keyword === 'default' && value !== null && !hasDeclaredType(value, schema))
    return warning(
      `the default ${quote(value)} is not of type ${quote(schema.type ?? '')}, so it is not used`,
    );
  const mistyped =
    keyword === 'enum' ? listOf(value).find((item) => !hasDeclaredType(item, schema)) : undefined;
  if (mistyped === undefined) return undefined;
  return warning(
    `the enum value ${quote(mistyped)} is not of type ${quote(schema.type ?? '')}, so it never matches`,
  );
}

interface ValueRule {
  expected: string;
  test(value: Json): boolean;
}

const isStringList = (value: Json): boolean =>
  Array.isArray(value) && value.every((name) => typeof name === 'string');
const NON_EMPTY_LIST: ValueRule = {
  expected: 'a list that is not empty',
  test: (value) => Array.isArray(value) && value.length > 0,
};

const RULES_BY_KIND: Partial<Record<KeywordKind, ValueRule>> = {
  schemaList: NON_EMPTY_LIST,
  schemaMap: { expected: 'a mapping from names to schemas', test: isJsonObject },
  count: {
    expected: 'a whole number, 0 or more',
    test: (value) => Number.isInteger(value) && (value as number) >= 0,
  },
  number: { expected: 'a number', test: isNumeric },
  boolean: { expected: 'true or false', test: (value) => typeof value === 'boolean' },
  text: { expected: 'a string', test: (value) => typeof value === 'string' },
};

const RULES_BY_KEYWORD: Partial<Record<string, ValueRule>> = {
  enum: NON_EMPTY_LIST,
  required: { expected: 'a list of property names', test: isStringList },
  multipleOf: { expected: 'a number greater than 0', test: (value) => isNumeric(value) && value > 0 },
  dependentRequired: {
    expected: 'a mapping from a name to a list of names',
    test: (value) => isJsonObject(value) && Object.values(value).every(isStringList),
  },
  $schema: {
    expected: 'the URI of JSON Schema 2020-12 or draft-07',
    test: (value) => typeof value === 'string' && value.includes('json-schema.org/'),
  },
};

function checkType(value: Json): KeywordFinding | undefined {
  const unknown = listOf(value).find((type) => typeof type !== 'string' || !TYPES.includes(type));
  if (unknown === undefined) return undefined;
  const suggestion = typeof unknown === 'string' ? closestMatch(unknown, TYPES) : undefined;
  const advice = didYouMean(suggestion) || `; use one of ${TYPES.join(', ')}`;
  return error(`${quote(unknown)} is not a type${advice}`);
}

function checkFormat(format: string, { pattern, allOf }: JsonObject): KeywordFinding | undefined {
  if (Object.hasOwn(FORMATS.input, format)) return undefined;
  const advice = didYouMean(closestMatch(format, Object.keys(FORMATS.input)));
  // zod names its own formats, and writes the patterns that check them.
  if (!advice && (pattern ?? objectOf(listOf(allOf)[0]).pattern)) return undefined;
  return warning(`the format "${format}" is unknown and not checked${advice}`);
}

function checkPatterns(patterns: string[]): KeywordFinding | undefined {
  const invalid = patterns.find((pattern) => translatePattern(pattern) === undefined);
  return invalid === undefined
    ? undefined
    : error(`the pattern ${quote(invalid)} is not a regular expression in JavaScript's syntax`);
}

/** Finds `city` in `{city: The name of the city}`: a property in the place of a keyword, with no constraint beside it. */
function strayPropertyName(schema: JsonObject, isRoot: boolean): string | undefined {
  const keys = Object.keys(schema).filter((key) => !key.startsWith('x-'));
  const checksNothing = (key: string): boolean =>
    !KEYWORDS.has(key) ||
    (isRoot && (KEYWORDS.get(key) === 'annotation' || key === '$schema' || schema[key] === 'object'));
  return keys.every(checksNothing) ? keys.find((key) => !closestMatch(key, KEYWORDS.keys())) : undefined;
}

function checkUnknownKeyword(key: string): KeywordFinding | undefined {
  if (key.startsWith('x-')) return undefined;
  const suggestion = closestMatch(key, KEYWORDS.keys());
  if (!suggestion) return warning(`"${key}" is not a schema keyword, and is ignored`);
  // A misspelled constraint is an error, because ignoring it would let invalid input through.
  const report = KEYWORDS.get(suggestion) === 'annotation' ? warning : error;
  return report(`"${key}" is not a schema keyword${didYouMean(suggestion)}`);
}

function checkRequiredNames(schema: JsonObject): SchemaFinding[] {
  const declared = Object.keys(objectOf(schema.properties));
  if (declared.length === 0 || schema.allOf || schema.$ref) return [];
  return listOf(schema.required).flatMap((name) => {
    if (typeof name !== 'string' || declared.includes(name)) return [];
    const advice = didYouMean(closestMatch(name, declared));
    return [
      { path: ['required'], ...warning(`"${name}" is required but not among the properties${advice}`) },
    ];
  });
}

const MCP_HEADER = 'x-mcp-header';

/** Applies MCP's rules for an argument that is mirrored in an HTTP header. Adds the header's name to `used`. */
function checkMcpHeader(
  { [MCP_HEADER]: name, type }: JsonObject,
  path: JsonPath,
  used: Set<string>,
): string | undefined {
  if (typeof name !== 'string' || !/^[\w!#$%&'*+.^`|~-]+$/.test(name))
    return 'must be a header name, such as Region';
  if (used.has(name.toLowerCase())) return `uses ${name} twice`;
  used.add(name.toLowerCase());
  if (type !== 'string' && type !== 'integer' && type !== 'boolean')
    return 'needs the type string, integer or boolean';
  const isProperty = path.length > 0 && path.every((key, index) => index % 2 === 1 || key === 'properties');
  return isProperty ? undefined : 'must be nested under "properties" only';
}

function hasDeclaredType(value: Json, { type }: JsonObject): boolean {
  return type === undefined || listOf(type).some((name) => hasType(value, name));
}

function didYouMean(suggestion: string | undefined): string {
  return suggestion ? `; did you mean "${suggestion}"?` : '';
}
