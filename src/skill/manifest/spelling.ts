import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import type { Value } from '../text/value.ts';

const LITERAL_KEYWORDS = ['default', 'const', 'example'];
const LIST_KEYWORDS = ['enum', 'examples'];

/** A value from a manifest, with each number as the text that was typed wherever `schema` wants text. */
export function respell(value: Value, schema: Json | undefined): Json {
  const { json = null } = value;
  if (!isJsonObject(schema)) return json;
  if (Array.isArray(json)) return value.items.map((item) => respell(item, schema.items));
  if (isJsonObject(json)) {
    const properties = isJsonObject(schema.properties) ? schema.properties : {};
    return Object.fromEntries(value.keys.map((key) => [key, respell(value.at(key), properties[key])]));
  }
  const types = [schema.type].flat();
  const wantsText = types.includes('string') && !types.includes('number') && !types.includes('integer');
  return wantsText && (typeof json === 'number' || typeof json === 'bigint') ? (value.text ?? json) : json;
}

/** The same for the values that a schema itself holds, as in `{type: string, enum: [1.0, 1.10]}`. */
export function respellSchema(value: Value): Json {
  const { json = null } = value;
  if (!holdsNumber(json)) return json;
  if (Array.isArray(json)) return value.items.map(respellSchema);
  if (!isJsonObject(json)) return json;
  return Object.fromEntries(value.keys.map((key) => [key, respellKeyword(value.at(key), key, json)]));
}

function respellKeyword(value: Value, key: string, schema: JsonObject): Json {
  if (typeof value.json !== 'object' && !LITERAL_KEYWORDS.includes(key)) return value.json ?? null;
  const isTyped = typeof schema.type === 'string' || Array.isArray(schema.type);
  if (isTyped && LITERAL_KEYWORDS.includes(key)) return respell(value, schema);
  return isTyped && LIST_KEYWORDS.includes(key) ? respell(value, { items: schema }) : respellSchema(value);
}

function holdsNumber(json: Json): boolean {
  if (typeof json === 'object') return json !== null && Object.values(json).some(holdsNumber);
  return typeof json === 'number' || typeof json === 'bigint';
}
