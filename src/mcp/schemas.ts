import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { mapSubschemas, objectOf } from '../skill/schema/keywords.ts';
import { inlineSchema } from '../skill/schema/providers/inline.ts';
import { partition } from '../skill/schema/providers/portable.ts';

const advertised = new WeakMap<JsonObject, JsonObject>();

/** As written, less the `x-` keys that are not the protocol's own. */
export function advertisedInput(schema: JsonObject): JsonObject {
  return once(schema, () =>
    keep(schema, (keyword) => !keyword.startsWith('x-') || keyword === 'x-mcp-header'),
  );
}

/**
 * Clients check results against this themselves, with one validator for each `$id`, and often by draft-07 and in
 * doubles. What they could refuse although it is valid is left out.
 */
export function advertisedOutput(schema: JsonObject): JsonObject {
  return once(schema, () =>
    keep(inlineSchema(schema), (keyword, value, parent) => {
      if (keyword === 'items') return parent.prefixItems === undefined;
      if (keyword === 'multipleOf') return Number.isInteger(value);
      if (keyword === 'format') return value !== 'url';
      return keyword !== 'pattern' || isUnicodePattern(value as string);
    }),
  );
}

function once(schema: JsonObject, make: () => Json): JsonObject {
  if (!advertised.has(schema)) advertised.set(schema, objectOf(make()));
  return advertised.get(schema) as JsonObject;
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
