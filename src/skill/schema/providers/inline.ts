import { isJsonObject, type Json, type JsonObject } from '../../../core/json.ts';
import { isDraft7, KEYWORDS, listOf, mapSubschemas, objectOf, resolveRef } from '../keywords.ts';

/**
 * A 2020-12 schema that stands alone: each `$ref` replaced by its target, and only standard keywords.
 * Where it would repeat for ever, or grow past the limit, it says less than the original.
 */
export function inlineSchema(root: JsonObject): JsonObject {
  let refsLeft = MAX_REFS;

  function inline(schema: Json, within: Json[]): Json {
    if (!isJsonObject(schema)) return schema;
    const own = mapSubschemas(standardPart(schema, root), (inner) => inline(inner, within));
    const target = typeof schema.$ref === 'string' ? resolveRef(root, schema.$ref) : undefined;
    if (target === undefined) return own;
    if (within.includes(target) || --refsLeft < 0) {
      const { type } = objectOf(target);
      return { ...(type && { type }), description: 'The same structure again.', ...own };
    }
    const inlined = inline(target, [...within, target]);
    const clashes = Object.keys(own).some((key) => key in objectOf(inlined) && !isAnnotation(key));
    if (isJsonObject(inlined) && !clashes) return { ...inlined, ...own };
    return { ...own, allOf: [inlined, ...listOf(own.allOf)] };
  }

  return objectOf(inline(root, [root]));
}

/** Definitions that each use the next one twice would double the size at every step. */
const MAX_REFS = 200;

export function isAnnotation(keyword: string): boolean {
  return keyword === 'default' || KEYWORDS.get(keyword) === 'annotation';
}

function standardPart(schema: JsonObject, root: JsonObject): JsonObject {
  const isKept = (key: string): boolean =>
    KEYWORDS.has(key) && !key.startsWith('$') && key !== 'definitions' && key !== 'discriminator';
  const kept = Object.fromEntries(Object.entries(schema).filter(([key]) => isKept(key)));
  if (kept.examples !== undefined) kept.examples = listOf(kept.examples);
  if (!isDraft7(root) || !Array.isArray(kept.items)) return kept;
  const { items, additionalItems, ...rest } = kept;
  return { ...rest, prefixItems: items, ...(additionalItems !== undefined && { items: additionalItems }) };
}
