/** Parses one file of an OpenAPI document. The parser of manifests is too slow for files of this size. */
import { boolCoreTag, CORE_SCHEMA, floatCoreTag, intCoreTag, loadAll, mapTag, NOT_RESOLVED, omapTag, pairsTag, strTag, type ScalarTagDefinition } from 'js-yaml';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { listOf, objectOf } from '../../schema/keywords.ts';

/** An unquoted YAML scalar whose value would print differently, such as `1.0`, `010` or `True`. */
class Spelled {
  constructor(
    readonly value: Json,
    readonly text: string,
  ) {}
}

const SCHEMA = CORE_SCHEMA.withTags(
  [boolCoreTag, intCoreTag, floatCoreTag].map(keepingSpelling),
  ['binary', 'timestamp'].map((name) => ({ ...strTag, tagName: `tag:yaml.org,2002:${name}` })),
  [omapTag, pairsTag],
  {
    ...mapTag,
    addPair: (map: JsonObject, key: unknown, value: unknown) => mapTag.addPair(map, asWritten(key), value),
    has: (map: JsonObject, key: unknown) => mapTag.has(map, asWritten(key)),
  },
);

/** The fields that OpenAPI defines as text, or as a list of names. */
const TEXT_FIELDS = ['name', 'operationId', 'title', 'summary', 'description', 'pattern', 'tags'];
/** The fields that hold values of the type that their schema gives. */
const VALUE_FIELDS = ['enum', 'const', 'default'];

/** Returns undefined for an empty file. */
export function parseFile(text: string): Json | undefined {
  if (/^\s*\{/.test(text))
    try {
      return JSON.parse(text) as Json;
    } catch {
      // YAML has mappings in braces too.
    }
  const [root, ...others] = loadAll(text, { schema: SCHEMA }) as Json[];
  if (others.length > 0) throw new Error('it contains several YAML documents');
  if (root === undefined || !isCollection(root)) return undefined;
  // Aliases share their nodes, so every use as text is copied out before any scalar becomes its value.
  const nodes = collectionsIn(root);
  for (const node of nodes) if (isJsonObject(node)) applyMergeKey(node);
  for (const node of nodes) if (isJsonObject(node)) keepText(node);
  for (const node of collectionsIn(root))
    for (const [key, member] of Object.entries(node))
      if (member instanceof Spelled) (node as JsonObject)[key] = member.value;
  return root;
}

/** The root and every object and list in it, each once. */
export function collectionsIn(root: JsonObject | Json[]): Set<JsonObject | Json[]> {
  const nodes = new Set([root]);
  for (const node of nodes) for (const child of Object.values(node)) if (isCollection(child)) nodes.add(child);
  return nodes;
}

/** The types that a schema names, as documents spell them. */
export function typesOf({ type }: JsonObject): string[] {
  return listOf(type).map((name) => (name === null ? 'null' : typeof name === 'string' ? name.toLowerCase() : ''));
}

function isCollection(value: Json): value is JsonObject | Json[] {
  return typeof value === 'object' && value !== null && !(value instanceof Spelled);
}

function keepingSpelling(tag: ScalarTagDefinition<number | boolean>): ScalarTagDefinition {
  return {
    ...tag,
    resolve: (text, ...rest) => {
      const value = tag.resolve(text, ...rest);
      const isExact = typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER;
      return value === NOT_RESOLVED || (isExact && String(value) === text) ? value : new Spelled(value, text);
    },
  };
}

function asWritten<Value>(value: Value): Value | string {
  return value instanceof Spelled ? value.text : value;
}

function keepText(node: JsonObject): void {
  const keep = (holder: JsonObject, fields: string[]): void => {
    for (const field of fields) {
      const member = holder[field];
      if (member !== undefined) holder[field] = Array.isArray(member) ? member.map(asWritten) : asWritten(member);
    }
  };
  keep(node, TEXT_FIELDS);
  // A parameter's `required` is a boolean.
  if (Array.isArray(node.required)) keep(node, ['required']);
  if (isText(typesOf(node))) keep(node, VALUE_FIELDS);
  if (node.url) for (const variable of Object.values(objectOf(node.variables))) keep(objectOf(variable), VALUE_FIELDS);
}

export function isText(types: readonly string[]): boolean {
  return types.includes('string') && types.every((type) => type === 'string' || type === 'null');
}

/** The parser's own merge keys have a limit that large documents exceed. */
function applyMergeKey(node: JsonObject): void {
  const sources = listOf(node['<<']).filter(isJsonObject);
  if (sources.length === 0) return;
  delete node['<<'];
  for (const source of sources) {
    applyMergeKey(source);
    Object.defineProperties(node, Object.getOwnPropertyDescriptors({ ...source, ...node }));
  }
}
