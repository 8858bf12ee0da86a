import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import {
  isDraft7,
  isRecursive,
  KEYWORDS,
  listOf,
  mapSubschemas,
  objectOf,
  resolveRef,
  subschemasOf,
} from '../schema/keywords.ts';
import { type Branch, requiredNames, Shape } from '../schema/shape.ts';
import { canonicalJson, hasType, pointerKeys, TYPES } from '../schema/values.ts';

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
    options.set(name, (options.get(name) ?? new Map<string, Json>()).set(canonicalJson(schema), schema));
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

export type StrictProvider = 'openai' | 'anthropic';

/** A strict schema with the counts that Anthropic limits per request, or why there can be none. */
export type Strict = { schema: JsonObject; optional: number; unions: number } | { reason: string };

/** The form of a portable schema that a provider's strict mode takes. Dropped constraints move into descriptions. */
export function strictSchema(portable: JsonObject, provider: StrictProvider): Strict {
  const counts = { optional: 0, unions: 0, properties: 0, enumValues: 0, chars: 0 };
  let reason: string | undefined;
  const impossible = (why: string): JsonObject => ((reason ??= why), {});

  function ofShape(shape: Shape, depth: number, optional = false): JsonObject {
    const options = shape.branches.flatMap((branch) => ofBranch(branch, depth));
    if (options.length === 0) return impossible('a value has too many alternatives');
    const needsNull = optional && provider === 'openai' && !options.some(({ type }) => type === 'null');
    if (needsNull) options.push({ type: 'null' });
    if (options.length > 1) counts.unions++;
    const description = shape.keyword('description');
    const [examples, fallback] = [shape.keyword('examples'), shape.keyword('default')];
    const joined: JsonObject =
      provider === 'openai' || options.length === 1 ? joinOptions(options) : { anyOf: options };
    for (const option of listOf(joined.anyOf ?? joined)) countEnum(listOf(objectOf(option).enum ?? []));
    const words = [description, joined.description].filter((text) => typeof text === 'string').join(' ');
    const notes = { ...(fallback !== undefined && { default: fallback }), ...(examples && { examples }) };
    return withNote({ ...joined, ...(words && { description: words }) }, notes);
  }

  function ofBranch(branch: Branch, depth: number): JsonObject[] {
    const inferred = branch.properties.size > 0 ? ['object'] : [];
    const named = branch.types.length === TYPES.length ? inferred : branch.types;
    if (named.length === 0) return [impossible('a value has no type')];
    const types = named.filter((type) => type !== 'integer' || !named.includes('number'));
    return types.map((type) => {
      const constraints = Object.fromEntries(
        (CONSTRAINTS[type] ?? []).concat(CONDITIONS).flatMap((keyword) => {
          const setting = type === 'null' ? undefined : branch.keyword(keyword);
          return setting === undefined ? [] : [[keyword, setting]];
        }),
      );
      const [kept, moved] = partition(constraints, SUPPORTS[provider]);
      return withNote({ type, ...structureOf(branch, type, depth), ...kept }, moved);
    });
  }

  function structureOf(branch: Branch, type: string, depth: number): JsonObject {
    if (type === 'null') return {};
    if (type !== 'array' && type !== 'object') {
      const allowed = branch.allowed?.filter((item) => hasType(item, type));
      return allowed ? { enum: allowed } : {};
    }
    if (depth >= LIMITS.depth) return impossible(`it nests more than ${LIMITS.depth} levels deep`);
    if (branch.allowed) return impossible('an enum holds arrays or objects');
    if (branch.firstItems.length > 0) return impossible('an array is a tuple');
    return type === 'array' ? { items: ofShape(branch.otherItems, depth + 1) } : ofObject(branch, depth);
  }

  function ofObject(branch: Branch, depth: number): JsonObject {
    const others = branch.keyword('patternProperties') ?? branch.keyword('additionalProperties');
    const isOpen = others === undefined ? depth > 0 && branch.properties.size === 0 : others !== false;
    if (isOpen || [...branch.required].some((name) => !branch.properties.has(name)))
      return impossible('an object takes keys that it does not list');
    const names = [...branch.properties.keys()];
    const properties = [...branch.properties].map(([name, shape]): [string, Json] => [
      name,
      ofShape(shape, depth + 1, !branch.required.has(name)),
    ]);
    counts.properties += names.length;
    counts.chars += names.join('').length;
    counts.optional += names.length - branch.required.size;
    const required = provider === 'openai' ? names : [...branch.required];
    return { properties: Object.fromEntries(properties), required, additionalProperties: false };
  }

  function countEnum(values: Json[]): void {
    const chars = values.filter((value) => typeof value === 'string').join('').length;
    counts.enumValues += values.length;
    counts.chars += chars;
    if (values.length > LIMITS.longEnumValues && chars > LIMITS.longEnumChars)
      impossible(
        `an enum of over ${LIMITS.longEnumValues} values has over ${LIMITS.longEnumChars} characters`,
      );
  }

  const schema = ofShape(new Shape(portable), 0);
  if (counts.properties > LIMITS.properties || counts.enumValues > LIMITS.enumValues)
    impossible('it has too many properties or enum values');
  if (counts.chars > LIMITS.chars)
    impossible(`its names and enum values have over ${LIMITS.chars} characters`);
  return reason ? { reason } : { schema, optional: counts.optional, unions: counts.unions };
}

/** OpenAI's. */
const LIMITS = {
  depth: 10,
  properties: 5000,
  enumValues: 1000,
  chars: 120_000,
  longEnumValues: 250,
  longEnumChars: 15_000,
};

const BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'];
const CONDITIONS = ['not', 'if', 'then', 'else'];
const CONSTRAINTS: Partial<Record<string, string[]>> = {
  string: ['format', 'pattern', 'minLength', 'maxLength'],
  number: BOUNDS,
  integer: BOUNDS,
  array: ['minItems', 'maxItems', 'uniqueItems', 'contains', 'minContains', 'maxContains'],
  object: [
    'minProperties',
    'maxProperties',
    'propertyNames',
    'dependentRequired',
    'dependentSchemas',
    'dependencies',
  ],
};

const FORMATS = ['date-time', 'time', 'date', 'duration', 'email', 'hostname', 'ipv4', 'ipv6', 'uuid'];

const SUPPORTS: Record<StrictProvider, (keyword: string, setting: Json) => boolean> = {
  openai: (keyword, setting) => {
    if (keyword === 'format') return FORMATS.includes(setting as string);
    // Its decoder has no lookaround, flags, backreferences or Unicode classes.
    if (keyword === 'pattern') return !/\(\?|\\[1-9kpP]/.test((setting as string).replaceAll('(?:', '('));
    return [...BOUNDS, 'minItems', 'maxItems'].includes(keyword);
  },
  // It takes only patterns that it finds simple enough, and one that it does not fails the whole request.
  anthropic: (keyword, setting) =>
    keyword === 'format'
      ? [...FORMATS, 'uri'].includes(setting as string)
      : keyword === 'minItems' && (setting as number) <= 1,
};

/** A scalar or null is written as a list of types, the form that OpenAI's guide shows. */
function joinOptions(options: JsonObject[]): JsonObject {
  const [first = {}, second] = options;
  if (options.length === 1) return first;
  const isScalar = !isJsonObject(first.properties) && !first.items && first.type !== 'null';
  if (options.length > 2 || second?.type !== 'null' || !isScalar) return { anyOf: options };
  const type = [first.type as Json, 'null'];
  return { ...first, type, ...(first.enum && { enum: [...listOf(first.enum), null] }) };
}

export interface ProviderRejection {
  provider: string;
  path: JsonPath;
  reason: string;
}

/** Why a provider would refuse an input schema as it is written. Tool lists offer a weaker one in its place. */
export function providerRejections(schema: JsonObject, { strict = false } = {}): ProviderRejection[] {
  const refusals: ProviderRejection[] = [];
  const refuse = (provider: string, path: JsonPath, reason: string): void =>
    void refusals.push({ provider, path, reason });
  for (const keyword of [...REFUSED_AT_ROOT, '$ref'].filter((name) => name in schema))
    refuse(
      keyword.endsWith('Of') ? 'openai and anthropic' : 'openai',
      [keyword],
      `${keyword} at the root is refused`,
    );
  for (const name of Object.keys(objectOf(schema.properties)))
    if (!ANTHROPIC_PARAMETER.test(name))
      refuse(
        'anthropic',
        ['properties', name],
        'a parameter name is at most 64 ASCII letters, digits, _, . or -',
      );
  const parts = [...subschemasOf(schema)];
  for (const [part, pointer] of parts)
    if (listOf(part.type).includes('array') && part.items === undefined)
      refuse('openai', pointerKeys(pointer), 'an array needs items');
  const firstRef = parts.find(([part]) => part.$ref);
  if (firstRef && isRecursive(schema))
    refuse(
      'anthropic',
      pointerKeys(firstRef[1]),
      'a recursive schema is refused in strict mode, and is offered cut short',
    );
  const verdict = strict ? strictSchema(portableSchema(schema), 'openai') : undefined;
  if (verdict && 'reason' in verdict)
    refuse('openai and anthropic', [], `it cannot be strict: ${verdict.reason}`);
  return refusals;
}
