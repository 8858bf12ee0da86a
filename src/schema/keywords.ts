import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { childPointer, valueAt } from './values.ts';

const KEYWORDS_BY_KIND = {
  schema:
    'items additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties ' +
    'propertyNames not if then else contentSchema',
  schemaList: 'allOf anyOf oneOf prefixItems',
  schemaMap: 'properties patternProperties dependentSchemas dependencies $defs definitions',
  count: 'minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties',
  number: 'minimum maximum exclusiveMinimum exclusiveMaximum multipleOf',
  boolean: 'uniqueItems nullable',
  text: '$schema $id $ref $anchor $dynamicRef $dynamicAnchor format pattern',
  other: 'type enum const required dependentRequired default',
  annotation:
    'title description examples example deprecated readOnly writeOnly $comment contentMediaType ' +
    'contentEncoding discriminator',
} as const;

export type KeywordKind = keyof typeof KEYWORDS_BY_KIND;

/** Maps every keyword of JSON Schema 2020-12 and draft-07 to the kind of value it accepts. */
export const KEYWORDS: ReadonlyMap<string, KeywordKind> = new Map(
  Object.entries(KEYWORDS_BY_KIND).flatMap(([kind, names]) =>
    names.split(' ').map((name) => [name, kind as KeywordKind] as const),
  ),
);

export function isDraft7(root: JsonObject): boolean {
  return typeof root.$schema === 'string' && /draft-0[467]/.test(root.$schema);
}

/** Copies `schema`, replacing each direct subschema. `keys` is the path from `schema` to the subschema. */
export function mapSubschemas(
  schema: JsonObject,
  replace: (subschema: Json, keys: (string | number)[]) => Json,
): JsonObject {
  const mapped = { ...schema };
  for (const [keyword, value] of Object.entries(schema)) {
    const kind = KEYWORDS.get(keyword);
    if (Array.isArray(value) && (kind === 'schemaList' || keyword === 'items'))
      mapped[keyword] = value.map((item, index) => replace(item, [keyword, index]));
    else if (kind === 'schema') mapped[keyword] = replace(value, [keyword]);
    else if (kind === 'schemaMap' && isJsonObject(value)) {
      // The copy has each name as its own property, so assigning to `__proto__` is safe.
      const members = (mapped[keyword] = { ...value });
      for (const [name, member] of Object.entries(value))
        if (keyword !== 'dependencies' || !Array.isArray(member))
          members[name] = replace(member, [keyword, name]);
    }
  }
  return mapped;
}

/** Maps the schema and every nested schema object to its JSON Pointer. */
export function subschemasOf(root: JsonObject): Map<JsonObject, string> {
  const found = new Map([[root, '']]);
  for (const [schema, pointer] of found)
    mapSubschemas(schema, (subschema, keys) => {
      if (isJsonObject(subschema)) found.set(subschema, keys.reduce<string>(childPointer, pointer));
      return subschema;
    });
  return found;
}

/** Resolves a `$ref` within `root`. After `normalizeSchema`, every `$ref` is a JSON Pointer from the root. */
export function resolveRef(root: JsonObject, ref: string): Json | undefined {
  if (!/^#(?:\/|$)/.test(ref)) return undefined;
  try {
    return valueAt(root, decodeURIComponent(ref.slice(1)));
  } catch {
    return undefined; // Malformed percent-encoding.
  }
}

/** The `$ref` for a JSON Pointer. */
export function pointerRef(pointer: string): string {
  return `#${encodeURI(pointer).replaceAll('#', '%23')}`;
}

/** Whether the schema's `$ref`s form a cycle. `follows` selects the keywords to traverse. */
export function isRecursive(root: JsonObject, follows: (keyword: string) => boolean = () => true): boolean {
  const state = new Map<JsonObject, 'visiting' | 'done'>();
  const hasCycle = (schema: Json | undefined): boolean => {
    if (!isJsonObject(schema)) return false;
    if (state.has(schema)) return state.get(schema) === 'visiting';
    state.set(schema, 'visiting');
    let found = typeof schema.$ref === 'string' && hasCycle(resolveRef(root, schema.$ref));
    mapSubschemas(
      schema,
      (subschema, [keyword]) => (found ||= follows(String(keyword)) && hasCycle(subschema)),
    );
    state.set(schema, 'done');
    return found;
  };
  return [...subschemasOf(root).keys()].some(hasCycle);
}

/** Returns a keyword's value as a list: `type: string` becomes `[string]`, and a missing keyword `[]`. */
export function listOf(value: Json | undefined): Json[] {
  if (value === undefined) return [];
  return Array.isArray(value) ? value : [value];
}

/** Returns the value if it is an object, and `{}` otherwise. */
export function objectOf(value: Json | undefined): JsonObject {
  return isJsonObject(value) ? value : {};
}

/** Caches the result of `derive` for each schema object, until that object is garbage collected. */
export function memoizeBySchema<T extends object>(
  derive: (schema: JsonObject) => T,
): (schema: JsonObject) => T {
  const derived = new WeakMap<JsonObject, T>();
  return (schema) => {
    let value = derived.get(schema);
    if (!value) derived.set(schema, (value = derive(schema)));
    return value;
  };
}
