import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { KEYWORDS, listOf, objectOf } from './keywords.ts';
import { memberOf } from './pointer.ts';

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
