import { isJsonObject, type Json, type JsonObject } from '../../../core/json.ts';
import { listOf, objectOf } from '../keywords.ts';
import { Shape, type Branch } from '../shape.ts';
import { hasType, TYPES } from '../values.ts';
import { partition, withNote } from './portable.ts';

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
