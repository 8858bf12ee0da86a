import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { mapSubschemas, objectOf } from '../skill/schema/keywords.ts';
import { oncePerSchema } from '../skill/schema/once.ts';
import { inlineSchema } from '../skill/schema/providers/inline.ts';
import { partition } from '../skill/schema/providers/portable.ts';
import { Shape, type Branch } from '../skill/schema/shape.ts';
import { TYPES } from '../skill/schema/values.ts';

/** As written, less the `x-` keys that are not the protocol's own. */
export const advertisedInput = oncePerSchema((schema) =>
  objectOf(keep(schema, (keyword) => !keyword.startsWith('x-') || keyword === 'x-mcp-header')),
);

/**
 * Clients check results against this themselves, with one validator for each `$id`, and often by draft-07 and in
 * doubles. What they could refuse although it is valid is left out.
 */
export const advertisedOutput = oncePerSchema((schema) => {
  const { branches } = new Shape(schema);
  // Unless the root says so, a 2025 client gets even an object wrapped in `{result}`.
  const isObject = branches.length > 0 && branches.every(describesObject);
  return { ...objectOf(keep(inlineSchema(schema), isCheckedAlike)), ...(isObject && { type: 'object' }) };
});

function describesObject({ types, properties }: Branch): boolean {
  return types.length === TYPES.length ? properties.size > 0 : types.every((type) => type === 'object');
}

function isCheckedAlike(keyword: string, value: Json, parent: JsonObject): boolean {
  if (keyword === 'items') return parent.prefixItems === undefined;
  if (keyword === 'multipleOf') return Number.isInteger(value);
  if (keyword === 'format') return value !== 'url';
  return keyword !== 'pattern' || isUnicodePattern(value as string);
}

function keep(schema: Json, test: (keyword: string, value: Json, parent: JsonObject) => boolean): Json {
  if (!isJsonObject(schema)) return schema;
  const [kept] = partition(schema, (keyword, value) => test(keyword, value, schema));
  return mapSubschemas(kept, (inner, [keyword]) => {
    // Older clients take only objects as the schemas of properties.
    if (keyword === 'properties' && typeof inner === 'boolean') return inner ? {} : { not: {} };
    return keep(inner, test);
  });
}

function isUnicodePattern(source: string): boolean {
  try {
    return new RegExp(source, 'u').unicode;
  } catch {
    return false;
  }
}
