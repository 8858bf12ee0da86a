/**
 * Copies schemas out of a document, each as a self-contained JSON Schema of bounded size. Published documents have
 * many mistakes, so a keyword that is invalid or doubtful is left out: the API checks every request again.
 */
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { type Direction, FORMATS } from '../../schema/formats.ts';
import { KEYWORDS, listOf, objectOf } from '../../schema/keywords.ts';
import { translatePattern } from '../../schema/patterns.ts';
import { hasType, quote, shorten, TYPES } from '../../schema/values.ts';
import { type ApiDocument, textIn } from './document.ts';
import { OPENAPI_LIMITS } from './limits.ts';
import { isText, typesOf } from './parse.ts';

export const FILE_DESCRIPTION = 'The path of a file that is sent with the call, in files or files_from.';

/** A schema of the document, and the places where the copy uses it. */
interface Definition {
  name: string;
  schema: JsonObject;
  uses: JsonObject[];
  hasChildren: boolean;
}

/** Builds one skill's input or output schema: `add` each part, put the parts together, then `finish` the whole. */
export class SchemaCopier {
  readonly #definitions = new Map<JsonObject, Definition>();
  readonly #targets = new Map<JsonObject, Definition>();
  #budget: number;

  constructor(
    private readonly document: ApiDocument,
    private readonly direction: Direction,
    /** Binary strings are the paths of input files. */
    private readonly hasFiles = false,
  ) {
    this.#budget = direction === 'input' ? OPENAPI_LIMITS.inputSchemas : OPENAPI_LIMITS.outputSchemas;
  }

  /** Returns an object that `finish` fills. Keys that the caller sets on it take precedence. */
  add(value: Json | undefined): JsonObject {
    const use: JsonObject = {};
    let source = objectOf(value);
    const name = /[\w.-]*$/.exec(textIn(source.$ref).slice(-64))![0];
    if (typeof source.$ref === 'string' && !this.#constrainsReference(source)) {
      if (source.description) use.description = this.#describe(source);
      if (source.nullable === true) use.nullable = true;
      source = this.document.resolve(source);
    }
    const definition = this.#definitions.get(source) ?? { name, schema: {}, uses: [], hasChildren: false };
    this.#definitions.set(source, definition);
    this.#targets.set(use, definition);
    definition.uses.push(use);
    this.#budget--;
    return use;
  }

  /** A schema that is used twice, or that contains itself, goes to `$defs`. Any other is written in its place. */
  finish(root: JsonObject): JsonObject {
    // A map visits the entries that are added meanwhile, so the budget is spent on the upper levels first.
    for (const [source, definition] of this.#definitions) {
      const budget = this.#budget;
      definition.schema = { ...this.#ownKeywords(source), ...(budget > 0 && this.#childrenOf(source)) };
      definition.hasChildren = this.#budget < budget;
    }
    this.#cutEndlessCycles();
    const defs = new Map<string, JsonObject>();
    for (const { name, schema, uses, hasChildren } of this.#definitions.values()) {
      let shared = schema;
      if (hasChildren && uses.length > 1) {
        let key = name || 'schema';
        for (let count = 2; defs.has(key); count++) key = `${name || 'schema'}_${count}`;
        defs.set(key, schema);
        shared = { $ref: `#/$defs/${key}` };
      }
      for (const use of uses) if (this.#targets.has(use)) Object.assign(use, { ...shared, ...use });
    }
    return defs.size > 0 ? { ...root, $defs: Object.fromEntries(defs) } : root;
  }

  /** Before OpenAPI 3.1, the keywords next to a `$ref` are ignored. */
  #constrainsReference(source: JsonObject): boolean {
    const constrains = (key: string): boolean =>
      !['$ref', 'nullable', 'default'].includes(key) && (KEYWORDS.get(key) ?? 'annotation') !== 'annotation';
    return this.document.version === '3.1' && Object.keys(source).some(constrains);
  }

  #ownKeywords(source: JsonObject): JsonObject {
    if (this.hasFiles && isBinary(source))
      return { type: 'string', description: `${FILE_DESCRIPTION} ${this.#describe(source)}`.trim() };
    const schema: JsonObject = {};
    const types = typesOf(source);
    const isTyped = types.length > 0 && types.every((type) => TYPES.includes(type));
    if (isTyped) schema.type = types.length === 1 ? types[0]! : types;
    if (source.nullable === true || source['x-nullable'] === true) schema.nullable = true;
    const description = this.#describe(source);
    if (description) schema.description = description;

    const values = source.const === undefined ? listOf(source.enum) : [source.const];
    // YAML reads the unquoted values of a string enum as numbers or booleans.
    const allowed = values.map((item) => (isText(types) && typeof item !== 'object' ? String(item) : item));
    const fits = (item: Json): boolean =>
      item === null || (isPlain(item) && (!isTyped || types.some((type) => hasType(item, type))));
    if (allowed.length > 0 && allowed.every(fits)) schema.enum = [...new Set(allowed)];

    for (const [keyword, written] of Object.entries(source)) {
      const isQuotedNumber = keyword !== 'pattern' && /^-?\d+(?:\.\d+)?$/.test(textIn(written));
      const value = isQuotedNumber ? Number(written) : written;
      if (isValidConstraint(keyword, value, source)) schema[keyword] = value;
    }
    return schema;
  }

  /** A `default` becomes prose. As a keyword it would be sent, and would overwrite a stored value in an update. */
  #describe({ description, title, default: fallback }: JsonObject): string {
    const text = textIn(description ?? title).trim();
    if (this.direction === 'output') return shorten(text, OPENAPI_LIMITS.outputDescriptionChars);
    return withDefault(shorten(text, OPENAPI_LIMITS.descriptionChars), fallback);
  }

  #childrenOf(source: JsonObject): JsonObject {
    const schema: JsonObject = {};
    const addAll = (items: Json | undefined): Json[] => listOf(items).map((item) => this.add(item));
    const hidden = this.#hiddenProperties(source);
    const isShown = (name: Json): name is string => typeof name === 'string' && !hidden.has(name);
    const properties = Object.entries(objectOf(source.properties)).filter(([name]) => isShown(name));
    if (properties.length > 0)
      schema.properties = Object.fromEntries(properties.map(([name, property]) => [name, this.add(property)]));
    const required = listOf(source.required).filter(isShown);
    if (required.length > 0) schema.required = [...new Set(required)];

    // An API may add fields to its responses at any time.
    const { additionalProperties: others, patternProperties, prefixItems, items } = source;
    if (!patternProperties && isJsonObject(others)) schema.additionalProperties = this.add(others);
    else if (!patternProperties && others === false && this.direction === 'input' && !source.allOf)
      schema.additionalProperties = false;
    if (listOf(prefixItems).length > 0) schema.prefixItems = addAll(prefixItems);
    if (isJsonObject(items)) schema.items = this.add(items);

    // The options of a `oneOf` often overlap, with a discriminator to tell them apart, so it becomes `anyOf`.
    const options = addAll(source.anyOf ?? source.oneOf);
    if (options.length > 0) schema.anyOf = options;
    const parts = listOf(source.allOf).map((part) =>
      isJsonObject(part) && part.required && !part.$ref
        ? { ...part, required: listOf(part.required).filter(isShown) }
        : part,
    );
    if (typeof source.$ref === 'string') parts.push(this.document.target(source));
    if (parts.length > 0) schema.allOf = addAll(parts);
    return schema;
  }

  /** A request has no `readOnly` properties, and a response no `writeOnly` ones, even if they are required. */
  #hiddenProperties(source: JsonObject): Set<string> {
    const flag = this.direction === 'input' ? 'readOnly' : 'writeOnly';
    const hidden = [...propertiesOf(this.document, source)].filter(
      ([, property]) => (objectOf(property)[flag] ?? this.document.resolve(property)[flag]) === true,
    );
    return new Set(hidden.map(([name]) => name));
  }

  /** `Pet: {oneOf: [Cat]}` with `Cat: {allOf: [Pet]}` would be validated forever, so the last link accepts anything. */
  #cutEndlessCycles(): void {
    const states = new Map<Definition, 'open' | 'done'>();
    const visit = (definition: Definition): void => {
      if (states.has(definition)) return;
      states.set(definition, 'open');
      for (const use of [...listOf(definition.schema.allOf), ...listOf(definition.schema.anyOf)].map(objectOf)) {
        const target = this.#targets.get(use)!;
        if (states.get(target) === 'open') this.#targets.delete(use);
        else visit(target);
      }
      states.set(definition, 'done');
    };
    for (const definition of this.#definitions.values()) visit(definition);
  }
}

/** The properties of a schema and of its `allOf` parts, with their references not yet followed. */
export function propertiesOf(document: ApiDocument, schema: JsonObject): Map<string, Json> {
  const parts = new Set([schema]);
  for (const part of parts) for (const item of listOf(part.allOf)) parts.add(document.resolve(item));
  return new Map([...parts].reverse().flatMap((part) => Object.entries(objectOf(part.properties))));
}

export function isBinary({ type, format, contentMediaType, contentEncoding }: JsonObject): boolean {
  if (type === 'file' || format === 'binary') return true;
  return typeof contentMediaType === 'string' && !contentEncoding && !contentMediaType.includes('json');
}

export function withDefault(description: string, fallback: Json | undefined): string {
  return isPlain(fallback) ? `${description} Default: ${quote(fallback)}.`.trim() : description;
}

/** The parser rounds integers above 2^53, so they cannot be trusted. */
function isPlain(value: Json | undefined): value is string | number | boolean {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return typeof value === 'string' || typeof value === 'boolean';
}

function isValidConstraint(keyword: string, value: Json, { minimum, maximum }: JsonObject): boolean {
  const isNumber = (item: Json | undefined): item is number => typeof item === 'number' && isPlain(item);
  switch (keyword) {
    case 'format':
      return Object.hasOwn(FORMATS.input, textIn(value));
    case 'pattern':
      return typeof value === 'string' && translatePattern(value) !== undefined;
    case 'uniqueItems':
    case 'writeOnly':
      return value === true;
    case 'multipleOf':
      return isNumber(value) && value > 0;
    case 'exclusiveMinimum':
      return isNumber(value === true ? minimum : value);
    case 'exclusiveMaximum':
      return isNumber(value === true ? maximum : value);
    default:
      if (KEYWORDS.get(keyword) === 'number') return isNumber(value);
      return KEYWORDS.get(keyword) === 'count' && Number.isSafeInteger(value) && Number(value) >= 0;
  }
}
