import { isJsonObject, type JsonObject } from '../core/json.ts';
import { listOf, mapSubschemas, pointerRef, resolveRef, subschemasOf } from './keywords.ts';

export interface BrokenReference {
  schema: JsonObject;
  keyword: string;
  problem: string;
}

/**
 * Rewrites, in place, every `$ref` and `$dynamicRef` as a JSON Pointer from the root, and removes the nested `$id`s
 * and the dynamic anchors. Validation, repair and the tool formats then need to understand only pointers.
 */
export function linkReferences(root: JsonObject): BrokenReference[] {
  const pointers = subschemasOf(root);
  const { bases, named } = indexNames(root);
  const broken: BrokenReference[] = [];

  function link(schema: JsonObject, keyword: string, ref: string): string | undefined {
    const fail = (problem: string): undefined =>
      void broken.push({ schema, keyword, problem: `${keyword} "${ref}" ${problem}` });
    const [id = '', fragment = ''] = ref.split('#');
    const isAnchor = fragment !== '' && !fragment.startsWith('/');
    let target = named.get(absolute(id, bases.get(schema)!) + (isAnchor ? `#${fragment}` : ''));
    if (keyword === '$dynamicRef' && target?.$dynamicAnchor === fragment) {
      // The outermost anchor wins, and the root is always outermost.
      const rivals = [...bases.keys()].filter(({ $dynamicAnchor }) => $dynamicAnchor === fragment);
      target = rivals.length === 1 ? target : rivals.find((rival) => bases.get(rival) === bases.get(root));
      if (!target) return fail('has several possible targets, which is not supported; use $ref');
    }
    const linked = target && pointerRef(pointers.get(target)!) + (isAnchor ? '' : fragment);
    const found = linked === undefined ? undefined : resolveRef(root, linked);
    if (isJsonObject(found) || typeof found === 'boolean') return linked;
    return fail('cannot be resolved in this schema; other files and URLs are not read');
  }

  for (const schema of pointers.keys()) {
    const { $ref, $dynamicRef } = schema;
    if (typeof $ref === 'string') schema.$ref = link(schema, '$ref', $ref) ?? $ref;
    const dynamic = typeof $dynamicRef === 'string' && link(schema, '$dynamicRef', $dynamicRef);
    if (!dynamic) continue;
    if ($ref === undefined) schema.$ref = dynamic;
    else schema.allOf = [...listOf(schema.allOf), { $ref: dynamic }];
  }
  for (const schema of pointers.keys()) {
    for (const keyword of ['$dynamicAnchor', '$dynamicRef']) delete schema[keyword];
    // MCP's conformance suite expects `$anchor` to survive. Without nested `$id`s, two of one name would clash.
    const clashes = (other: JsonObject): boolean => other !== schema && other.$anchor === schema.$anchor;
    if (schema.$anchor && [...bases.keys()].some(clashes)) delete schema.$anchor;
    if (schema !== root) delete schema.$id;
  }
  return broken;
}

const DEFAULT_BASE = 'schema:/root';

/** Finds each subschema's base URI, and the subschema that each `$id` and anchor names. */
function indexNames(root: JsonObject): { bases: Map<JsonObject, string>; named: Map<string, JsonObject> } {
  const bases = new Map<JsonObject, string>();
  const named = new Map<string, JsonObject>();
  const visit = (schema: JsonObject, outerBase: string): void => {
    // In draft-07 an anchor is written `$id: "#name"`.
    const [id = '', idAnchor] = typeof schema.$id === 'string' ? schema.$id.split('#') : [];
    const base = absolute(id, outerBase);
    bases.set(schema, base);
    if (!named.has(base)) named.set(base, schema);
    for (const anchor of [idAnchor, schema.$anchor, schema.$dynamicAnchor])
      if (typeof anchor === 'string') named.set(`${base}#${anchor}`, schema);
    mapSubschemas(schema, (subschema) => {
      if (isJsonObject(subschema)) visit(subschema, base);
      return subschema;
    });
  };
  visit(root, DEFAULT_BASE);
  return { bases, named };
}

function absolute(id: string, base: string): string {
  return id === '' ? base : (URL.parse(id, base)?.href ?? id);
}
