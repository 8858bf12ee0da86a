import { _, Ajv, Name, type CodeKeywordDefinition, type ErrorObject, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { Failure, messageOf } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { FORMATS, type Direction } from './formats.ts';
import { isDraft7, pointerRef, subschemasOf } from './keywords.ts';
import { compilePattern, type Pattern } from './patterns.ts';
import { canonicalJson, isMultiple, type Numeric } from './values.ts';

const ROOT_KEY = 'skillhost-root';

/** Compiles one schema, and its subschemas on demand. Each has its own ajv instance, so `$id`s cannot clash. */
export class Compiler {
  /** True if any pattern compiled so far needs backtracking, and therefore a time limit. */
  backtracks = false;
  readonly root: JsonObject;
  readonly #ajv: Ajv;
  readonly #validators = new Map<JsonObject, ValidateFunction>();
  #pointers: Map<JsonObject, string> | undefined;

  constructor(root: JsonObject, direction: Direction, reports: 'first error' | 'all errors') {
    const regExp = (source: string): Pattern => {
      const pattern = compilePattern(source);
      this.backtracks ||= pattern.backtracks;
      return pattern;
    };
    this.root = root;
    this.#ajv = new (isDraft7(root) ? Ajv : Ajv2020)({
      allErrors: reports === 'all errors',
      verbose: true,
      messages: false,
      ownProperties: true,
      // `normalizeSchema` already checked the schema, and compiling the meta-schema would dominate the time.
      meta: false,
      validateSchema: false,
      strict: false,
      strictNumbers: true,
      logger: false,
      formats: FORMATS[direction],
      code: { regExp: Object.assign(regExp, { code: 'compilePattern' }) },
    });
    for (const keyword of ['id', '$recursiveRef', '$recursiveAnchor']) this.#ajv.removeKeyword(keyword);
    for (const definition of EXACT_KEYWORDS)
      this.#ajv.removeKeyword(definition.keyword).addKeyword(definition);
    for (const keyword of ['anyOf', 'oneOf', 'contains']) countInnerErrors(this.#ajv, keyword);
    this.#validator(root);
  }

  /** Returns ajv's errors for `value` against the root or a subschema, or `undefined` if it is valid. */
  errors(schema: JsonObject, value: Json): ErrorObject[] | undefined {
    const validate = this.#validator(schema);
    try {
      if (containsBigInt(value) ? validateNumericCopy(validate, value) : validate(value)) return undefined;
    } catch (error) {
      // ajv generates faulty code for a few combinations of keywords.
      throw new Failure('UNAVAILABLE', `The skill's schema cannot be evaluated: ${messageOf(error)}`);
    }
    const errors = validate.errors ?? [];
    validate.errors = null; // The errors reference the caller's data, which must not be retained.
    return errors;
  }

  /** Whether `value` is valid against all of the given subschemas. */
  matches(schemas: readonly Json[], value: Json): boolean {
    return schemas.every((schema) => (isJsonObject(schema) ? !this.errors(schema, value) : schema));
  }

  #validator(schema: JsonObject): ValidateFunction {
    let validate = this.#validators.get(schema);
    if (!validate) this.#validators.set(schema, (validate = this.#compile(schema)));
    return validate;
  }

  #compile(schema: JsonObject): ValidateFunction {
    try {
      // With `$async`, the validator would return a promise, which is always truthy.
      if (schema === this.root)
        return this.#ajv
          .addSchema({ ...schema, $async: false }, ROOT_KEY)
          .getSchema(ROOT_KEY) as ValidateFunction;
      const pointer = (this.#pointers ??= subschemasOf(this.root)).get(schema);
      if (pointer === undefined) return this.#ajv.compile(schema);
      return this.#ajv.compile({ $ref: ROOT_KEY + pointerRef(pointer) });
    } catch (error) {
      throw new Failure('UNAVAILABLE', `The skill's schema cannot be compiled: ${messageOf(error)}`);
    }
  }
}

/** Adds `params.inner` to a keyword's error: how many of the preceding errors come from its subschemas. */
function countInnerErrors(ajv: Ajv, keyword: string): void {
  const definition = ajv.getKeyword(keyword) as CodeKeywordDefinition;
  definition.error = {
    message: keyword,
    params: ({ errsCount }) => _`{inner: ${new Name('errors')} - ${errsCount}}`,
  };
}

// Exact numbers. ajv does not support BigInt, so it validates a copy in which BigInts are doubles.
// The keywords that compare values look up the original.

type NamedKeyword = CodeKeywordDefinition & { keyword: string };

/** Replacements for ajv's keywords: exact for big integers and decimals, and linear-time for `uniqueItems`. */
const EXACT_KEYWORDS: readonly NamedKeyword[] = [
  exactKeyword('minimum', 'number', (bound: Numeric) => (value: Numeric) => value >= bound),
  exactKeyword('maximum', 'number', (bound: Numeric) => (value: Numeric) => value <= bound),
  exactKeyword('exclusiveMinimum', 'number', (bound: Numeric) => (value: Numeric) => value > bound),
  exactKeyword('exclusiveMaximum', 'number', (bound: Numeric) => (value: Numeric) => value < bound),
  exactKeyword('multipleOf', 'number', (step: Numeric) => (value: Numeric) => isMultiple(value, step)),
  exactKeyword('enum', undefined, isOneOf),
  exactKeyword('const', undefined, (only: Json) => isOneOf([only])),
  exactKeyword('uniqueItems', 'array', (enabled: boolean) => (items: Json[]) => !enabled || isUnique(items)),
];

function exactKeyword<Setting, Value>(
  keyword: string,
  type: 'number' | 'array' | undefined,
  createTest: (setting: Setting) => (value: Value) => boolean,
): NamedKeyword {
  return {
    keyword,
    type,
    code(cxt) {
      const isValid = createTest(cxt.schema as Setting);
      const test = (value: Json, parent: object | undefined, key: string): boolean =>
        isValid(originalOf(value, parent, key) as Value);
      const name = cxt.gen.scopeValue('keyword', { ref: test });
      cxt.pass(_`${name}(${cxt.data}, ${cxt.it.parentData}, ${cxt.it.parentDataProperty})`);
    },
  };
}

/** Maps each copied array or object to its original. */
const originals = new WeakMap<object, JsonObject | Json[]>();

function containsBigInt(value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint';
  if (Array.isArray(value)) return value.some(containsBigInt);
  for (const key in value) if (containsBigInt(value[key])) return true;
  return false;
}

function validateNumericCopy(validate: ValidateFunction, value: Json): boolean {
  // Wrapped in an array, so that a top-level big integer also has a parent for `originalOf`.
  const parentData = numericCopy([value]) as JsonObject[];
  const [rootData = {}] = parentData;
  const context = { instancePath: '', parentData, parentDataProperty: 0, rootData, dynamicAnchors: {} };
  return validate(rootData, context);
}

function numericCopy(value: Json): Json {
  if (typeof value === 'bigint')
    return Math.max(-Number.MAX_VALUE, Math.min(Number(value), Number.MAX_VALUE));
  if (typeof value !== 'object' || value === null) return value;
  const copy = Array.isArray(value)
    ? value.map(numericCopy)
    : Object.fromEntries(Object.entries(value).map(([key, member]) => [key, numericCopy(member)]));
  originals.set(copy, value);
  return copy;
}

function originalOf(value: Json, parent: object | undefined, key: string): Json {
  if (typeof value === 'object' && value !== null) return originals.get(value) ?? value;
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER || !parent) return value;
  return (originals.get(parent) as JsonObject | undefined)?.[key] ?? value;
}

function isOneOf(allowed: Json[]): (value: Json) => boolean {
  const strings = new Set(allowed.filter((item) => typeof item === 'string'));
  const others = new Set(allowed.map(canonicalJson));
  return (value) => (typeof value === 'string' ? strings.has(value) : others.has(canonicalJson(value)));
}

function isUnique(items: Json[]): boolean {
  return new Set(items.map(canonicalJson)).size === items.length;
}
