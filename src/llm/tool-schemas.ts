import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson, textOf } from '../core/json.ts';
import {
  isDraft7,
  isRecursive,
  KEYWORDS,
  listOf,
  mapSubschemas,
  memoizeBySchema,
  objectOf,
  resolveRef,
  subschemasOf,
} from '../schema/keywords.ts';
import { type Branch, requiredNames, Shape } from '../schema/shape.ts';
import { canonicalJson, hasType, pointerKeys, TYPES } from '../schema/values.ts';

/** Keywords that OpenAI or Anthropic rejects at the root of a tool's schema. */
const UNSUPPORTED_AT_ROOT: readonly string[] = ['anyOf', 'oneOf', 'allOf', 'not', 'enum', 'const'];

/** Anthropic rejects the whole request if any parameter name does not match this pattern. */
const ANTHROPIC_PARAMETER = /^[\w.-]{1,64}$/;

/** Prevents exponential growth when each definition references the next one twice. */
const MAX_REFS = 200;

/** Providers reject a request with a very deep or very large schema, so its deepest levels are left out. */
const PORTABLE_LIMITS = { depth: 16, chars: 200_000 };

/** OpenAI's limits for a strict schema. */
const STRICT_LIMITS = {
  depth: 10,
  properties: 5000,
  enumValues: 1000,
  chars: 120_000,
  longEnumValues: 250,
  longEnumChars: 15_000,
};

const TEXT_ANNOTATIONS = ['title', 'description', 'contentMediaType', 'contentEncoding'];
const FLAG_ANNOTATIONS = ['deprecated', 'readOnly', 'writeOnly'];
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

const STRICT_FORMATS = ['date-time', 'time', 'date', 'duration', 'email', 'hostname', 'ipv4', 'ipv6', 'uuid'];

const SUPPORTS: Record<StrictProvider, (keyword: string, setting: Json) => boolean> = {
  openai: (keyword, setting) => {
    if (keyword === 'format') return STRICT_FORMATS.includes(setting as string);
    return [...BOUNDS, 'pattern', 'minItems', 'maxItems'].includes(keyword);
  },
  // Anthropic rejects the whole request if it finds a pattern too complex, so patterns are never sent.
  anthropic: (keyword, setting) =>
    keyword === 'format'
      ? [...STRICT_FORMATS, 'uri'].includes(setting as string)
      : keyword === 'minItems' && (setting as number) <= 1,
};

/**
 * Converts an object's schema to a form that every provider and MCP client accepts: a plain object at the root, with no
 * references. It accepts at least what the original does, and describes the constraints that it cannot express.
 */
export const portableSchema = memoizeBySchema((original) =>
  simplify(flattenRoot(inlineSchema(original)), isPortable),
);

/** Like `portableSchema`, for the schema that an MCP client validates results against. Its root may have any type. */
export const portableOutputSchema = memoizeBySchema((original) => {
  const { branches } = new Shape(original);
  // Without `type: object` at the root, the SDK wraps even an object in `{result}` for 2025 clients.
  const isObject = branches.length > 0 && branches.every(describesObject);
  return { ...simplify(inlineSchema(original), isValidatedAlike), ...(isObject && { type: 'object' }) };
});

type KeywordTest = (keyword: string, value: Json, parent: JsonObject) => boolean;

const isPortable: KeywordTest = (keyword, value, parent) => {
  if (keyword === 'pattern') return isPortablePattern(value as string);
  // Without its `patternProperties`, an object that is closed to other keys would reject the matching ones.
  if (['patternProperties', 'additionalProperties', 'unevaluatedProperties'].includes(keyword))
    return Object.keys(objectOf(parent.patternProperties)).every(isPortablePattern);
  return true;
};

/** Clients have their own rules for formats, and many use draft-07 and floating-point numbers. */
const isValidatedAlike: KeywordTest = (keyword, value, parent) => {
  if (keyword === 'items') return parent.prefixItems === undefined;
  if (keyword === 'multipleOf') return Number.isInteger(value);
  // The options of a `oneOf` can overlap once a recursive reference is truncated.
  if (keyword === 'oneOf') return false;
  // These would reject the members that a removed keyword declares.
  return keyword !== 'format' && !keyword.startsWith('unevaluated') && isPortable(keyword, value, parent);
};

/** OpenAI rejects lookaround, flags, backreferences and Unicode classes. JavaScript clients compile with the `u` flag. */
function isPortablePattern(source: string): boolean {
  if (/\(\?(?!:)|\\[1-9kpPc]|\\u\{|\[\^?\]/.test(source.replace(/\\[\\([]/g, '_'))) return false;
  try {
    return new RegExp(source, 'u').unicode;
  } catch {
    return false;
  }
}

/** Moves the keywords that fail `supports` into descriptions, and drops the deepest levels until the schema fits. */
function simplify(root: JsonObject, supports: KeywordTest): JsonObject {
  const isExact = (schema: Json | undefined): boolean =>
    [...subschemasOf(objectOf(schema)).keys()].every((each) =>
      Object.entries(each).every(([keyword, value]) => supports(keyword, value, each)),
    );

  function convert(schema: JsonObject, levels: number): JsonObject {
    if (levels === 0)
      return listOf(schema.type).includes('array')
        ? {}
        : partition(schema, (keyword) => keyword === 'type')[0];
    // A looser schema under one of these keywords would make the whole stricter.
    const [kept, moved] = partition(schema, (keyword, value) => {
      if (!supports(keyword, value, schema)) return false;
      if (keyword === 'not' || keyword === 'oneOf') return levels > 1 && listOf(value).every(isExact);
      if (keyword === 'maxContains') return levels > 1 && isExact(schema.contains);
      return !CONDITIONS.includes(keyword) || (levels > 1 && isExact(schema.if));
    });
    if (moved.oneOf && !kept.anyOf) {
      kept.anyOf = moved.oneOf;
      delete moved.oneOf;
    }
    // OpenAI and VS Code reject an array without an `items` object, and older clients reject a boolean property.
    if (kept.items === false) kept.maxItems = listOf(kept.prefixItems).length;
    if (listOf(kept.type).includes('array')) kept.items = objectOf(kept.items);
    const converted = mapSubschemas(kept, (subschema, [keyword]) => {
      if (isJsonObject(subschema)) return convert(subschema, levels - 1);
      if (keyword !== 'properties') return subschema;
      return subschema ? {} : { not: {} };
    });
    return describeConstraints(converted, moved);
  }

  for (let levels = PORTABLE_LIMITS.depth; levels > 0; levels--) {
    const schema = convert(root, levels);
    if (stringifyJson(schema).length <= PORTABLE_LIMITS.chars) return schema;
  }
  return { type: 'object', properties: {}, additionalProperties: true };
}

function describesObject({ types, properties }: Branch): boolean {
  return types.length === TYPES.length ? properties.size > 0 : types.every((type) => type === 'object');
}

/** Replaces alternatives at the root with one object that has the properties of them all. */
function flattenRoot(root: JsonObject): JsonObject {
  if (!UNSUPPORTED_AT_ROOT.some((keyword) => keyword in root))
    return { properties: {}, ...root, type: 'object' };
  const { branches } = new Shape(root);
  const options = new Map<string, Json[]>();
  for (const [name, { schemas }] of branches.flatMap((branch) => [...branch.properties])) {
    const schema = schemas.length === 1 ? (schemas[0] as Json) : { allOf: [...schemas] };
    options.set(name, [...(options.get(name) ?? []), schema]);
  }
  const properties = [...options].map(([name, schemas]): [string, Json] => {
    const anyOf = listOf(distinct(schemas));
    return [name, anyOf.length === 1 ? (anyOf[0] as Json) : { anyOf }];
  });
  const required = [...requiredNames(root)];
  const [kept, moved] = partition(root, (keyword) => !UNSUPPORTED_AT_ROOT.includes(keyword));
  const flat = { ...objectOf(root.properties), ...Object.fromEntries(properties) };
  return describeConstraints({ ...kept, type: 'object', properties: flat, required }, moved);
}

/** Moves the parameters whose names Anthropic rejects into the description. */
export function withAnthropicNames(schema: JsonObject): JsonObject {
  const [properties, moved] = partition(objectOf(schema.properties), (name) =>
    ANTHROPIC_PARAMETER.test(name),
  );
  if (Object.keys(moved).length === 0) return schema;
  const names = listOf(schema.required) as string[];
  const required = names.filter((name) => ANTHROPIC_PARAMETER.test(name));
  const open = { ...schema, properties, required, additionalProperties: true };
  return describeConstraints(open, {
    properties: moved,
    required: names.filter((name) => !ANTHROPIC_PARAMETER.test(name)),
  });
}

/**
 * Returns a self-contained 2020-12 schema with only standard keywords, and each `$ref` replaced by its target.
 * Recursive references, and references over the limit, become looser schemas.
 */
function inlineSchema(root: JsonObject): JsonObject {
  let refsLeft = MAX_REFS;

  function inline(schema: Json, ancestors: Json[]): Json {
    if (!isJsonObject(schema)) return schema;
    const own = mapSubschemas(standardKeywords(schema, root), (subschema) => inline(subschema, ancestors));
    const target = typeof schema.$ref === 'string' ? resolveRef(root, schema.$ref) : undefined;
    if (target === undefined) return own;
    if (ancestors.includes(target) || --refsLeft < 0) {
      const { type } = objectOf(target);
      return { ...(type && { type }), description: 'The same structure, repeated recursively.', ...own };
    }
    const inlined = inline(target, [...ancestors, target]);
    const conflicts = Object.keys(own).some((key) => key in objectOf(inlined) && !isAnnotation(key));
    if (isJsonObject(inlined) && !conflicts) return { ...inlined, ...own };
    return { ...own, allOf: [inlined, ...listOf(own.allOf)] };
  }

  return objectOf(inline(root, [root]));
}

export type StrictProvider = 'openai' | 'anthropic';

/** A strict-mode schema, with the counts that Anthropic limits per request. */
export interface StrictSchema {
  schema: JsonObject;
  optional: number;
  unions: number;
}

/**
 * Converts a portable schema for a provider's strict mode, or returns the reason why that is impossible.
 * Unsupported constraints are moved into descriptions.
 */
export function strictSchema(
  portable: JsonObject,
  provider: StrictProvider,
): StrictSchema | { reason: string } {
  const counts = { optional: 0, unions: 0, properties: 0, enumValues: 0, chars: 0 };
  let reason: string | undefined;
  const unsupported = (why: string): JsonObject => ((reason ??= why), {});

  function convertShape(shape: Shape, depth: number, optional = false): JsonObject {
    const options = shape.branches.flatMap((branch) => convertBranch(branch, depth));
    if (options.length === 0) return unsupported('a value has too many alternatives');
    const needsNull = optional && provider === 'openai' && !options.some(({ type }) => type === 'null');
    if (needsNull) options.push({ type: 'null' });
    if (options.length > 1) counts.unions++;
    const description = shape.keyword('description');
    const [examples, fallback] = [shape.keyword('examples'), shape.keyword('default')];
    const joined: JsonObject =
      provider === 'openai' || options.length === 1 ? joinOptions(options) : { anyOf: options };
    for (const option of listOf(joined.anyOf ?? joined)) countEnum(listOf(objectOf(option).enum ?? []));
    const combined = [description, joined.description].filter((text) => typeof text === 'string').join(' ');
    const notes = { ...(fallback !== undefined && { default: fallback }), ...(examples && { examples }) };
    return describeConstraints({ ...joined, ...(combined && { description: combined }) }, notes);
  }

  function convertBranch(branch: Branch, depth: number): JsonObject[] {
    const inferred = branch.properties.size > 0 ? ['object'] : [];
    const named = branch.types.length === TYPES.length ? inferred : branch.types;
    if (named.length === 0) return [unsupported('a value has no type')];
    const types = named.filter((type) => type !== 'integer' || !named.includes('number'));
    return types.map((type) => {
      const constraints = Object.fromEntries(
        (CONSTRAINTS[type] ?? []).concat(CONDITIONS).flatMap((keyword) => {
          const setting = type === 'null' ? undefined : branch.keyword(keyword);
          return setting === undefined ? [] : [[keyword, setting]];
        }),
      );
      const [kept, moved] = partition(constraints, SUPPORTS[provider]);
      return describeConstraints({ type, ...structureOf(branch, type, depth), ...kept }, moved);
    });
  }

  function structureOf(branch: Branch, type: string, depth: number): JsonObject {
    if (type === 'null') return {};
    if (type !== 'array' && type !== 'object') {
      const allowed = branch.allowed?.filter((item) => hasType(item, type));
      return allowed ? { enum: allowed } : {};
    }
    if (depth >= STRICT_LIMITS.depth)
      return unsupported(`it is nested more than ${STRICT_LIMITS.depth} levels deep`);
    if (branch.allowed) return unsupported('an enum contains arrays or objects');
    if (branch.firstItems.length > 0) return unsupported('an array is a tuple');
    return type === 'array'
      ? { items: convertShape(branch.otherItems, depth + 1) }
      : convertObject(branch, depth);
  }

  function convertObject(branch: Branch, depth: number): JsonObject {
    const others = branch.keyword('patternProperties') ?? branch.keyword('additionalProperties');
    const isOpen = others === undefined ? depth > 0 && branch.properties.size === 0 : others !== false;
    if (isOpen || [...branch.required].some((name) => !branch.properties.has(name)))
      return unsupported('an object accepts keys that it does not declare');
    const names = [...branch.properties.keys()];
    const properties = [...branch.properties].map(([name, shape]): [string, Json] => [
      name,
      convertShape(shape, depth + 1, !branch.required.has(name)),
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
    if (values.length > STRICT_LIMITS.longEnumValues && chars > STRICT_LIMITS.longEnumChars)
      unsupported(
        `an enum of over ${STRICT_LIMITS.longEnumValues} values has over ${STRICT_LIMITS.longEnumChars} characters`,
      );
  }

  const schema = convertShape(new Shape(portable), 0);
  if (counts.properties > STRICT_LIMITS.properties || counts.enumValues > STRICT_LIMITS.enumValues)
    unsupported('it has too many properties or enum values');
  if (counts.chars > STRICT_LIMITS.chars)
    unsupported(`its names and enum values have over ${STRICT_LIMITS.chars} characters`);
  return reason ? { reason } : { schema, optional: counts.optional, unions: counts.unions };
}

interface ProviderRejection {
  provider: string;
  path: JsonPath;
  reason: string;
}

/** Lists the reasons why providers would reject an unmodified input schema. Tool lists use a looser schema instead. */
export function providerRejections(schema: JsonObject, { strict = false } = {}): ProviderRejection[] {
  const rejections: ProviderRejection[] = [];
  const reject = (provider: string, path: JsonPath, reason: string): void =>
    void rejections.push({ provider, path, reason });
  for (const keyword of [...UNSUPPORTED_AT_ROOT, '$ref'].filter((name) => name in schema))
    reject(
      keyword.endsWith('Of') ? 'openai and anthropic' : 'openai',
      [keyword],
      `${keyword} at the root is not supported`,
    );
  for (const name of Object.keys(objectOf(schema.properties)))
    if (!ANTHROPIC_PARAMETER.test(name))
      reject(
        'anthropic',
        ['properties', name],
        'a parameter name must consist of at most 64 ASCII letters, digits, _, . or -',
      );
  const subschemas = [...subschemasOf(schema)];
  for (const [subschema, pointer] of subschemas)
    if (listOf(subschema.type).includes('array') && subschema.items === undefined)
      reject('openai', pointerKeys(pointer), 'an array needs items');
  for (const [{ pattern }, pointer] of subschemas)
    if (typeof pattern === 'string' && !isPortablePattern(pattern))
      reject(
        'openai',
        pointerKeys(pointer),
        'a pattern cannot use lookaround, backreferences or Unicode classes',
      );
  const firstRef = subschemas.find(([subschema]) => subschema.$ref);
  if (firstRef && isRecursive(schema))
    reject(
      'anthropic',
      pointerKeys(firstRef[1]),
      'a recursive schema is not supported in strict mode, and is truncated in tool lists',
    );
  const converted = strict ? strictSchema(portableSchema(schema), 'openai') : undefined;
  if (converted && 'reason' in converted)
    reject('openai and anthropic', [], `it cannot be strict: ${converted.reason}`);
  return rejections;
}

/** Splits an object into the entries that pass `test` and those that do not. */
export function partition(
  object: JsonObject,
  test: (key: string, value: Json) => boolean,
): [JsonObject, JsonObject] {
  const where = (passes: boolean): JsonObject =>
    Object.fromEntries(Object.entries(object).filter(([key, value]) => test(key, value) === passes));
  return [where(true), where(false)];
}

/** Appends unsupported constraints to the description, where the model can still read them. */
function describeConstraints(schema: JsonObject, constraints: JsonObject): JsonObject {
  if (Object.keys(constraints).length === 0) return schema;
  const label = Object.keys(constraints).every(isAnnotation) ? '' : 'Must also satisfy: ';
  const before = typeof schema.description === 'string' ? `${schema.description.trimEnd()} ` : '';
  return { ...schema, description: before + label + stringifyJson(constraints) };
}

function isAnnotation(keyword: string): boolean {
  return keyword === 'default' || KEYWORDS.get(keyword) === 'annotation';
}

function standardKeywords(schema: JsonObject, root: JsonObject): JsonObject {
  const isStandard = (key: string): boolean =>
    KEYWORDS.has(key) && !key.startsWith('$') && key !== 'definitions' && key !== 'discriminator';
  const kept = Object.fromEntries(Object.entries(schema).filter(([key]) => isStandard(key)));
  // A schema loads with these mistakes, but a provider checks it against the meta-schema and rejects every tool.
  if (kept.examples !== undefined) kept.examples = listOf(kept.examples);
  for (const key of TEXT_ANNOTATIONS) if (key in kept) kept[key] = textOf(kept[key]!);
  for (const key of FLAG_ANNOTATIONS) if (typeof kept[key] !== 'boolean') delete kept[key];
  if (kept.enum) kept.enum = distinct(kept.enum);
  if (listOf(kept.type).length === 0) delete kept.type;
  for (const key of ['dependentRequired', 'dependencies'].filter((name) => name in kept))
    kept[key] = Object.fromEntries(
      Object.entries(objectOf(kept[key])).map(([name, needs]) => [name, distinct(needs)]),
    );
  if (!isDraft7(root) || !Array.isArray(kept.items)) return kept;
  const { items, additionalItems, ...rest } = kept;
  return { ...rest, prefixItems: items, ...(additionalItems !== undefined && { items: additionalItems }) };
}

function distinct(list: Json): Json {
  return Array.isArray(list) ? [...new Map(list.map((item) => [canonicalJson(item), item])).values()] : list;
}

/** Combines alternatives. A nullable scalar becomes a list of types, as in OpenAI's documentation. */
function joinOptions(options: JsonObject[]): JsonObject {
  const [first = {}, second] = options;
  if (options.length === 1) return first;
  const isScalar = !isJsonObject(first.properties) && !first.items && first.type !== 'null';
  if (options.length > 2 || second?.type !== 'null' || !isScalar) return { anyOf: options };
  const type = [first.type as Json, 'null'];
  return { ...first, type, ...(first.enum && { enum: [...listOf(first.enum), null] }) };
}
