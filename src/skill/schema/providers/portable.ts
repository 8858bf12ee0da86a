import { isJsonObject, stringifyJson, type Json, type JsonObject } from '../../../core/json.ts';
import { listOf, mapSubschemas, objectOf } from '../keywords.ts';
import { requiredNames } from '../required.ts';
import { Shape } from '../shape.ts';
import { canonical } from '../values.ts';
import { inlineSchema, isAnnotation } from './inline.ts';

/** Keywords that OpenAI or Anthropic refuses at the root of a tool's schema. */
export const REFUSED_AT_ROOT: readonly string[] = ['anyOf', 'oneOf', 'allOf', 'not', 'enum', 'const'];

/** Anthropic refuses a whole request for one parameter name outside this. */
export const ANTHROPIC_PARAMETER = /^[\w.-]{1,64}$/;

/** An input schema that every provider takes: one plain object at the root, with no references. */
export function portableSchema(original: JsonObject): JsonObject {
  const root = objectOf(withItems(inlineSchema(original)));
  if (!REFUSED_AT_ROOT.some((keyword) => keyword in root)) return { properties: {}, ...root, type: 'object' };
  const { branches } = new Shape(root);
  const options = new Map<string, Map<string, Json>>();
  for (const [name, { schemas }] of branches.flatMap((branch) => [...branch.properties])) {
    const schema = schemas.length === 1 ? (schemas[0] as Json) : { allOf: [...schemas] };
    options.set(name, (options.get(name) ?? new Map<string, Json>()).set(canonical(schema), schema));
  }
  const properties = [...options].map(([name, distinct]): [string, Json] => {
    const anyOf = [...distinct.values()];
    return [name, anyOf.length === 1 ? (anyOf[0] as Json) : { anyOf }];
  });
  const required = [...requiredNames(root)];
  const [kept, moved] = partition(root, (keyword) => !REFUSED_AT_ROOT.includes(keyword));
  const flat = { ...objectOf(root.properties), ...Object.fromEntries(properties) };
  return withNote({ ...kept, type: 'object', properties: flat, required }, moved);
}

/** Parameters whose names `allowed` refuses are described in words instead. */
export function withoutParameters(schema: JsonObject, allowed: RegExp): JsonObject {
  const [properties, moved] = partition(objectOf(schema.properties), (name) => allowed.test(name));
  if (Object.keys(moved).length === 0) return schema;
  const names = listOf(schema.required) as string[];
  const required = names.filter((name) => allowed.test(name));
  const open = { ...schema, properties, required, additionalProperties: true };
  return withNote(open, { properties: moved, required: names.filter((name) => !allowed.test(name)) });
}

/** Puts constraints that a provider refuses where its model still reads them. */
export function withNote(schema: JsonObject, constraints: JsonObject): JsonObject {
  if (Object.keys(constraints).length === 0) return schema;
  const label = Object.keys(constraints).every(isAnnotation) ? '' : 'Must also satisfy: ';
  const before = typeof schema.description === 'string' ? `${schema.description.trimEnd()} ` : '';
  return { ...schema, description: before + label + stringifyJson(constraints) };
}

export function partition(
  object: JsonObject,
  test: (key: string, value: Json) => boolean,
): [JsonObject, JsonObject] {
  const where = (wanted: boolean): JsonObject =>
    Object.fromEntries(Object.entries(object).filter(([key, value]) => test(key, value) === wanted));
  return [where(true), where(false)];
}

/** OpenAI refuses an array schema that says nothing of its items. */
function withItems(schema: Json): Json {
  if (!isJsonObject(schema)) return schema;
  const mapped = mapSubschemas(schema, (inner, [keyword]) =>
    inner === true && keyword === 'properties' ? {} : withItems(inner),
  );
  return listOf(schema.type).includes('array') ? { ...mapped, items: mapped.items ?? {} } : mapped;
}
