import type { JsonPath } from '../../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';

/** What is known at load about a value: the schemas of which it meets one. `{}` stands for anything. */
export type Shape = readonly JsonObject[];

export const ANYTHING: Shape = [{}];

/** Whether a field is declared, could be there, is left out of an open list of properties, or cannot be there. */
export type Presence = 'declared' | 'unknown' | 'unlisted' | 'impossible';

const BEST_FIRST: Presence[] = ['declared', 'unknown', 'unlisted', 'impossible'];

export interface Found {
  presence: Presence;
  shape: Shape;
  /** The names that are declared where the path went astray. */
  known: string[];
}

export function follow(shape: Shape, path: JsonPath): Found {
  let found: Found = { presence: 'declared', shape, known: [] };
  for (const key of path) {
    const members = found.shape.flatMap(alternativesOf).map((schema) => memberOf(schema, String(key)));
    const presence = BEST_FIRST.find((best) => members.some((member) => member.presence === best));
    const known = [...new Set(members.flatMap((member) => member.known))];
    found = { presence: presence ?? 'impossible', shape: members.flatMap((member) => member.shape), known };
    if (found.presence === 'unlisted' || found.presence === 'impossible') break;
  }
  return found;
}

/** A caller's input is refused for a name that its schema does not list, unless the schema says otherwise. */
export function shapeOfInput(schema: JsonObject): Shape {
  return [propertyNames(schema).length > 0 ? { additionalProperties: false, ...schema } : schema];
}

export function propertyNames(schema: JsonObject): string[] {
  return isJsonObject(schema.properties) ? Object.keys(schema.properties) : [];
}

/** The arguments that a call must give: the required ones. */
export function requiredNames(schema: JsonObject): string[] {
  return Array.isArray(schema.required) ? schema.required.filter((name) => typeof name === 'string') : [];
}

export function hasDefault(schema: JsonObject, name: string): boolean {
  return follow([schema], [name]).shape.some((property) => 'default' in property);
}

function alternativesOf(schema: JsonObject): JsonObject[] {
  const choices = schema.anyOf ?? schema.oneOf;
  if (!Array.isArray(choices) || 'properties' in schema) return [schema];
  return choices.flatMap(asShape).flatMap(alternativesOf);
}

/** With one of these, a schema may allow more than its `properties` show. */
const OPAQUE = ['$ref', '$dynamicRef', 'allOf', 'anyOf', 'oneOf', 'if', 'patternProperties', 'prefixItems'];

function memberOf(schema: JsonObject, key: string): Found {
  const known = propertyNames(schema);
  const found = (presence: Presence, of?: Json): Found => ({ presence, shape: asShape(of), known });
  const types = [schema.type ?? ['object', 'array']].flat();
  if (known.includes(key)) return found('declared', (schema.properties as JsonObject)[key]);
  if (OPAQUE.some((keyword) => keyword in schema)) return found('unknown');
  if (types.includes('array') && known.length === 0) {
    if (key === 'length') return found('unknown');
    if (/^\d+$/.test(key)) return found('unknown', schema.items);
  }
  const others = schema.additionalProperties ?? schema.unevaluatedProperties;
  if (!types.includes('object') || others === false) return found('impossible', false);
  if (requiredNames(schema).includes(key)) return found('declared');
  return found(others === undefined && known.length > 0 ? 'unlisted' : 'unknown', others);
}

function asShape(schema: Json | undefined): Shape {
  if (schema === false) return [];
  return isJsonObject(schema) ? [schema] : ANYTHING;
}
