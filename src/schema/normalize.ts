import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { FORMATS, isPattern } from './compiler.ts';
import {
  isDraft7,
  isRecursive,
  type KeywordKind,
  KEYWORDS,
  listOf,
  mapSubschemas,
  objectOf,
  resolveRef,
} from './keywords.ts';
import { closestMatch, hasType, isNumeric, memberOf, quote, TYPES } from './values.ts';

export interface SchemaFinding {
  /** Keys from the schema's root, as they were written. */
  path: JsonPath;
  severity: 'error' | 'warning';
  message: string;
}

/** A schema as a person typed it, as standard JSON Schema, with what is wrong in it. Compiles nothing. */
export function normalizeSchema(raw: unknown): { schema: JsonObject; findings: SchemaFinding[] } {
  const findings: SchemaFinding[] = [];
  const refs: { ref: string; path: JsonPath }[] = [];
  const headers = new Set<string>();
  const fail = (path: JsonPath, message: string): void =>
    void findings.push({ path, severity: 'error', message });
  const draft7 = isJsonObject(raw) && isDraft7(raw);

  function visit(node: Json, path: JsonPath): Json {
    if (typeof node === 'boolean') return node;
    if (node === null) return {};
    if (typeof node === 'string') return visit({ type: node }, path);
    if (!isJsonObject(node)) {
      fail(path, 'a schema must be a mapping, such as {type: string}');
      return {};
    }
    const { schema, written } = standardSpelling(node, draft7);
    const pathTo = (key: string): JsonPath => [...path, written.get(key) ?? key];
    for (const [key, value] of Object.entries(schema)) {
      const finding = KEYWORDS.has(key) ? faultOf(key, value, schema) : unknownKeyword(key);
      if (finding) findings.push({ path: pathTo(key), ...finding });
    }
    if (schema[HEADER] !== undefined) {
      const fault = headerFault(schema, path, headers);
      if (fault) fail(pathTo(HEADER), `${HEADER} ${fault}; MCP clients would hide this skill`);
    }
    if (typeof schema.$ref === 'string') refs.push({ ref: schema.$ref, path: pathTo('$ref') });
    return mapSubschemas(schema, (subschema, [key, ...rest]) =>
      visit(subschema, [...pathTo(String(key)), ...rest]),
    );
  }

  const isBare = isBareProperties(raw);
  const visited = visit((isBare ? { type: 'object', properties: raw } : (raw ?? null)) as Json, []);
  const schema = visited === false ? { not: {} } : objectOf(visited);
  for (const { ref, path } of refs) {
    const target = resolveRef(schema, ref);
    if (!isJsonObject(target) && typeof target !== 'boolean')
      fail(path, `$ref "${ref}" names no part of this schema; other files and URLs are not read`);
  }
  if (refs[0] && isRecursive(schema, (keyword) => IN_PLACE.has(keyword)))
    fail(refs[0].path, 'a $ref leads back to itself without entering a property or an item');
  if (isBare) for (const finding of findings) finding.path = finding.path.slice(1);
  return { schema, findings: [...findings, ...undeclaredRequired(schema)] };
}

const IN_PLACE = new Set(['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else']);

const HEADER = 'x-mcp-header';

/** MCP's rules for an argument that is mirrored in a header. Adds its name to `taken`. */
function headerFault(
  { [HEADER]: name, type }: JsonObject,
  path: JsonPath,
  taken: Set<string>,
): string | undefined {
  if (typeof name !== 'string' || !/^[\w!#$%&'*+.^`|~-]+$/.test(name))
    return 'must be a header name, such as Region';
  if (taken.has(name.toLowerCase())) return `names ${name} twice`;
  taken.add(name.toLowerCase());
  if (type !== 'string' && type !== 'integer' && type !== 'boolean')
    return 'needs the type string, integer or boolean';
  const isPlain = path.length > 0 && path.every((key, index) => index % 2 === 1 || key === 'properties');
  return isPlain ? undefined : 'must be reached through properties alone';
}

/** `{city: {type: string}}`, with no `properties` around it. Taken as a schema, it would check nothing. */
function isBareProperties(raw: unknown): boolean {
  if (!isJsonObject(raw) || 'properties' in raw) return false;
  return (
    Object.keys(raw).some((key) => !key.startsWith('x-') && !KEYWORDS.has(camelCase(key))) &&
    Object.values(raw).every((value) => isJsonObject(value) && (value.type ?? value.enum) !== undefined)
  );
}

function unknownKeyword(key: string): Omit<SchemaFinding, 'path'> | undefined {
  if (key.startsWith('x-')) return undefined;
  const meant = closestMatch(key, KEYWORDS.keys());
  if (!meant) return { severity: 'warning', message: `"${key}" is not a schema keyword, and is ignored` };
  // Serving without a constraint that the author believes in would let wrong input through.
  const severity = KEYWORDS.get(meant) === 'annotation' ? 'warning' : 'error';
  return { severity, message: `"${key}" is not a schema keyword; did you mean "${meant}"?` };
}

function undeclaredRequired(schema: JsonObject): SchemaFinding[] {
  const declared = Object.keys(objectOf(schema.properties));
  if (declared.length === 0 || schema.allOf || schema.$ref) return [];
  return listOf(schema.required).flatMap((name) => {
    if (typeof name !== 'string' || declared.includes(name)) return [];
    const meant = closestMatch(name, declared);
    const message = `"${name}" is required but not among the properties${meant ? `; did you mean "${meant}"?` : ''}`;
    return [{ path: ['required'], severity: 'warning', message }];
  });
}

/** One schema object in standard spelling. `written` has the author's word for each renamed keyword. */
export function standardSpelling(
  typed: JsonObject,
  draft7: boolean,
): { schema: JsonObject; written: Map<string, string> } {
  const written = new Map<string, string>();
  const tuple = !draft7 && Array.isArray(typed.items);
  const entries = Object.entries(typed).flatMap(([key, value]): [string, Json][] => {
    const camel = camelCase(key);
    let keyword = KEYWORDS.has(camel) && !Object.hasOwn(typed, camel) ? camel : key;
    if (tuple) keyword = TUPLE_KEYWORDS.get(keyword) ?? keyword;
    if (keyword !== key) written.set(keyword, key);
    // In YAML, a key with nothing after it is null.
    const isBlank = value === null && KEYWORDS.has(keyword) && !TAKES_NULL.has(keyword);
    return isBlank ? [] : [[keyword, value]];
  });
  const schema = Object.fromEntries(entries);
  spellTypes(schema);
  spellRequired(schema);
  spellProtoProperty(schema);
  spellExclusiveBound(schema, 'exclusiveMinimum', 'minimum');
  spellExclusiveBound(schema, 'exclusiveMaximum', 'maximum');
  return { schema, written };
}

export function camelCase(key: string): string {
  return key.replace(/[_-]([a-z])/g, (_match, letter: string) => letter.toUpperCase());
}

const TAKES_NULL = new Set(['type', 'const', 'default']);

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

function spellTypes(schema: JsonObject): void {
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

/** `required: true` on a property belongs in its parent's list. */
function spellRequired(schema: JsonObject): void {
  if (typeof schema.required === 'boolean') delete schema.required;
  const flagged = Object.entries(objectOf(schema.properties))
    .filter(([, property]) => isJsonObject(property) && property.required === true)
    .map(([name]) => name);
  if (flagged.length > 0 || schema.required !== undefined)
    schema.required = [...new Set([...listOf(schema.required), ...flagged])];
}

/** ajv passes over a property of this name, but not over a pattern for it. */
function spellProtoProperty(schema: JsonObject): void {
  const property = memberOf(schema.properties, '__proto__');
  if (property !== undefined)
    schema.patternProperties = { ...objectOf(schema.patternProperties), '^__proto__$': property };
}

/** OpenAPI 3.0 writes `minimum: 0, exclusiveMinimum: true`. */
function spellExclusiveBound(schema: JsonObject, exclusive: string, inclusive: string): void {
  const bound = schema[inclusive];
  if (schema[exclusive] === false) delete schema[exclusive];
  if (schema[exclusive] !== true || bound === undefined) return;
  schema[exclusive] = bound;
  delete schema[inclusive];
}

interface Fault {
  severity: 'error' | 'warning';
  message: string;
}

/** What is wrong with the value of one keyword of `schema`. */
export function faultOf(keyword: string, value: Json, schema: JsonObject): Fault | undefined {
  const rule = BY_KEYWORD[keyword] ?? BY_KIND[KEYWORDS.get(keyword) ?? 'annotation'];
  if (rule && !rule.holds(value)) return error(`${keyword} must be ${rule.expected}, got ${quote(value)}`);
  if (keyword === 'type') return typeFault(value);
  if (keyword === 'format') return formatFault(value as string);
  if (keyword === 'pattern') return patternFault([value as string]);
  if (keyword === 'patternProperties') return patternFault(Object.keys(value as JsonObject));
  if (keyword === 'default' && value !== null && !hasAnyType(value, schema))
    return warning(
      `the default ${quote(value)} is not of type ${quote(schema.type ?? '')}, so it is not used`,
    );
  const stray = keyword === 'enum' ? listOf(value).find((item) => !hasAnyType(item, schema)) : undefined;
  if (stray === undefined) return undefined;
  return warning(
    `the enum value ${quote(stray)} is not of type ${quote(schema.type ?? '')}, so it never matches`,
  );
}

interface Rule {
  expected: string;
  holds(value: Json): boolean;
}

const isNames = (value: Json): boolean =>
  Array.isArray(value) && value.every((name) => typeof name === 'string');
const FILLED_LIST: Rule = {
  expected: 'a list that is not empty',
  holds: (value) => Array.isArray(value) && value.length > 0,
};

const BY_KIND: Partial<Record<KeywordKind, Rule>> = {
  schemaList: FILLED_LIST,
  schemaMap: { expected: 'a mapping from names to schemas', holds: isJsonObject },
  count: {
    expected: 'a whole number, 0 or more',
    holds: (value) => Number.isInteger(value) && (value as number) >= 0,
  },
  number: { expected: 'a number', holds: isNumeric },
  boolean: { expected: 'true or false', holds: (value) => typeof value === 'boolean' },
  text: { expected: 'text', holds: (value) => typeof value === 'string' },
};

const BY_KEYWORD: Partial<Record<string, Rule>> = {
  enum: FILLED_LIST,
  required: { expected: 'a list of property names', holds: isNames },
  multipleOf: { expected: 'a number above 0', holds: (value) => isNumeric(value) && value > 0 },
  dependentRequired: {
    expected: 'a mapping from a name to a list of names',
    holds: (value) => isJsonObject(value) && Object.values(value).every(isNames),
  },
  $schema: {
    expected: 'the address of JSON Schema 2020-12 or draft-07',
    holds: (value) => typeof value === 'string' && value.includes('json-schema.org/'),
  },
};

function typeFault(value: Json): Fault | undefined {
  const unknown = listOf(value).find((type) => typeof type !== 'string' || !TYPES.includes(type));
  if (unknown === undefined) return undefined;
  const meant = typeof unknown === 'string' ? closestMatch(unknown, TYPES) : undefined;
  const advice = meant ? `did you mean "${meant}"?` : `use one of ${TYPES.join(', ')}`;
  return error(`${quote(unknown)} is not a type; ${advice}`);
}

function formatFault(format: string): Fault | undefined {
  if (Object.hasOwn(FORMATS, format)) return undefined;
  const meant = closestMatch(format, Object.keys(FORMATS));
  return warning(
    `the format "${format}" is unknown and not checked${meant ? `; did you mean "${meant}"?` : ''}`,
  );
}

function patternFault(patterns: string[]): Fault | undefined {
  const broken = patterns.find((pattern) => !isPattern(pattern));
  return broken === undefined ? undefined : error(`the pattern ${quote(broken)} is not a regular expression`);
}

function hasAnyType(value: Json, { type }: JsonObject): boolean {
  return type === undefined || listOf(type).some((name) => hasType(value, name));
}

const error = (message: string): Fault => ({ severity: 'error', message });
const warning = (message: string): Fault => ({ severity: 'warning', message });
