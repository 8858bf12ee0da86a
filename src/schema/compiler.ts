import { createRequire } from 'node:module';
import {
  _,
  Ajv,
  type CodeKeywordDefinition,
  type ErrorObject,
  type Format,
  Name,
  type ValidateFunction,
} from 'ajv';
import { type FormatName, fullFormats } from 'ajv-formats/dist/formats.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { Failure, messageOf } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { isDraft7, subschemasOf } from './keywords.ts';
import { canonicalJson, isNumeric } from './values.ts';

/** Compiles one schema and its parts on demand, in an ajv of its own, so that no two `$id`s can clash. */
export class Compiler {
  /** Some pattern compiled so far needs a time limit. */
  backtracks = false;
  readonly #ajv: Ajv;
  readonly #root: JsonObject;
  readonly #compiled = new Map<JsonObject, ValidateFunction>();
  #pointers: Map<JsonObject, string> | undefined;

  constructor(root: JsonObject, reports: 'first error' | 'all errors') {
    const regExp = (source: string): Pattern => {
      const pattern = compilePattern(source);
      this.backtracks ||= pattern.backtracks;
      return pattern;
    };
    this.#root = root;
    this.#ajv = new (isDraft7(root) ? Ajv : Ajv2020)({
      allErrors: reports === 'all errors',
      verbose: true,
      messages: false,
      ownProperties: true,
      // `normalizeSchema` has checked the schema, and compiling the meta-schema takes longer than all the rest.
      meta: false,
      validateSchema: false,
      strict: false,
      strictNumbers: true,
      logger: false,
      formats: FORMATS,
      code: { regExp: Object.assign(regExp, { code: 'compilePattern' }) },
    });
    this.#ajv.removeKeyword('id');
    for (const definition of EXACT_KEYWORDS)
      this.#ajv.removeKeyword(definition.keyword).addKeyword(definition);
    for (const keyword of ['anyOf', 'oneOf', 'contains']) countInnerErrors(this.#ajv, keyword);
    this.#validator(root);
  }

  /** ajv's errors for `value` against the root or a part of it; `undefined` when it is valid. */
  errors(schema: JsonObject, value: Json): ErrorObject[] | undefined {
    const validate = this.#validator(schema);
    if (holdsBigInt(value) ? validateCopy(validate, value) : validate(value)) return undefined;
    const errors = validate.errors ?? [];
    validate.errors = null; // They hold the caller's data.
    return errors;
  }

  #validator(schema: JsonObject): ValidateFunction {
    let validate = this.#compiled.get(schema);
    if (!validate) this.#compiled.set(schema, (validate = this.#compile(schema)));
    return validate;
  }

  #compile(schema: JsonObject): ValidateFunction {
    try {
      // `$async` would make ajv answer with a promise, which is truthy.
      if (schema === this.#root)
        return this.#ajv.addSchema({ ...schema, $async: false }, ROOT).getSchema(ROOT) as ValidateFunction;
      const pointer = (this.#pointers ??= subschemasOf(this.#root)).get(schema);
      if (pointer === undefined) return this.#ajv.compile(schema);
      return this.#ajv.compile({ $ref: `${ROOT}#${pointer.split('/').map(encodeURIComponent).join('/')}` });
    } catch (error) {
      throw new Failure('UNAVAILABLE', `The skill's schema cannot be compiled: ${messageOf(error)}`);
    }
  }
}

const ROOT = 'skillhost-root';

function validateCopy(validate: ValidateFunction, value: Json): boolean {
  // In a list, so that a lone big integer too has a parent through which to find its original.
  const parentData = numericCopy([value]) as JsonObject[];
  const [rootData = {}] = parentData;
  const place = { instancePath: '', parentData, parentDataProperty: 0, rootData, dynamicAnchors: {} };
  return validate(rootData, place);
}

/** Makes a keyword's error say how many of the errors before it come from its own subschemas. */
function countInnerErrors(ajv: Ajv, keyword: string): void {
  const definition = ajv.getKeyword(keyword) as CodeKeywordDefinition;
  definition.error = {
    message: keyword,
    params: ({ errsCount }) => _`{inner: ${new Name('errors')} - ${errsCount}}`,
  };
}

type Container = JsonObject | Json[];
type Numeric = number | bigint;

/** Where the numeric copy of a container came from. */
const originals = new WeakMap<object, Container>();

export function holdsBigInt(value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint';
  if (Array.isArray(value)) return value.some(holdsBigInt);
  for (const key in value) if (holdsBigInt(value[key])) return true;
  return false;
}

/** ajv knows no BigInt, so it checks a copy with doubles; the keywords below look through to the original. */
export function numericCopy(value: Json): Json {
  if (typeof value === 'bigint')
    return Math.max(-Number.MAX_VALUE, Math.min(Number(value), Number.MAX_VALUE));
  if (typeof value !== 'object' || value === null) return value;
  const copy = Array.isArray(value)
    ? value.map(numericCopy)
    : Object.fromEntries(Object.entries(value).map(([key, member]) => [key, numericCopy(member)]));
  originals.set(copy, value);
  return copy;
}

/** In place of ajv's own: exact for big integers and decimal steps, and linear for `uniqueItems`. */
export const EXACT_KEYWORDS: readonly (CodeKeywordDefinition & { keyword: string })[] = [
  exact('minimum', 'number', (bound: Numeric) => (value: Numeric) => value >= bound),
  exact('maximum', 'number', (bound: Numeric) => (value: Numeric) => value <= bound),
  exact('exclusiveMinimum', 'number', (bound: Numeric) => (value: Numeric) => value > bound),
  exact('exclusiveMaximum', 'number', (bound: Numeric) => (value: Numeric) => value < bound),
  exact('multipleOf', 'number', (step: Numeric) => (value: Numeric) => isMultiple(value, step)),
  exact('enum', undefined, oneOf),
  exact('const', undefined, (only: Json) => oneOf([only])),
  exact('uniqueItems', 'array', (wanted: boolean) => (items: Json[]) => !wanted || isUnique(items)),
];

function exact<Setting, Value>(
  keyword: string,
  type: 'number' | 'array' | undefined,
  prepare: (setting: Setting) => (value: Value) => boolean,
): CodeKeywordDefinition & { keyword: string } {
  return {
    keyword,
    type,
    code(cxt) {
      const holds = prepare(cxt.schema as Setting);
      const test = (value: Json, parent: object | undefined, key: string): boolean =>
        holds(originalOf(value, parent, key) as Value);
      const name = cxt.gen.scopeValue('keyword', { ref: test });
      cxt.pass(_`${name}(${cxt.data}, ${cxt.it.parentData}, ${cxt.it.parentDataProperty})`);
    },
  };
}

function originalOf(value: Json, parent: object | undefined, key: string): Json {
  if (typeof value === 'object' && value !== null) return originals.get(value) ?? value;
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER || !parent) return value;
  return (originals.get(parent) as JsonObject | undefined)?.[key] ?? value;
}

function oneOf(allowed: Json[]): (value: Json) => boolean {
  const texts = new Set(allowed.filter((item) => typeof item === 'string'));
  const others = new Set(allowed.map(canonicalJson));
  return (value) => (typeof value === 'string' ? texts.has(value) : others.has(canonicalJson(value)));
}

function isUnique(items: Json[]): boolean {
  return new Set(items.map(canonicalJson)).size === items.length;
}

/** In decimal, as the numbers were written: 19.99 is a multiple of 0.01. */
function isMultiple(value: Numeric, step: Numeric): boolean {
  if (!isNumeric(value)) return false;
  const [dividend, divisor] = [decimal(value), decimal(step)];
  const least = Math.min(dividend.exponent, divisor.exponent);
  const scaled = ({ digits, exponent }: Decimal): bigint => digits * 10n ** BigInt(exponent - least);
  return scaled(dividend) % scaled(divisor) === 0n;
}

interface Decimal {
  digits: bigint;
  exponent: number;
}

function decimal(value: Numeric): Decimal {
  const [mantissa = '', exponent = '0'] = String(value).split('e');
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}

/** The formats of ajv-formats, with those that are slow on long text bounded or replaced. */
export const FORMATS: Readonly<Record<string, Format>> = {
  ...fullFormats,
  ...upTo(100, ['date-time', 'iso-date-time']),
  ...upTo(254, ['email']),
  ...upTo(2000, ['regex']),
  ...upTo(1_000_000, ['uri', 'uri-reference', 'uri-template', 'json-pointer']),
  url: (text: string) => /^(?:https?|ftp):\/\/\S+$/i.test(text) && URL.canParse(text),
  byte: (text: string) => text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text),
};

function upTo(maxChars: number, names: FormatName[]): Record<string, Format> {
  const bounded = names.map((name) => {
    const format = fullFormats[name];
    const check = (typeof format === 'object' && 'validate' in format ? format.validate : format) as
      RegExp | Test;
    const test: Test = (text) =>
      text.length <= maxChars && (check instanceof RegExp ? check.test(text) : check(text));
    return [name, test] as const;
  });
  return Object.fromEntries(bounded);
}

type Test = (text: string) => boolean;

export interface Pattern {
  test(text: string): boolean;
  /** It has a lookahead or a backreference, which no linear engine can match. */
  backtracks: boolean;
  /** ajv tells patterns apart by this. */
  toString(): string;
}

export function compilePattern(source: string): Pattern {
  const linear = linearPattern(source);
  const engine = linear ?? nativePattern(source);
  if (!engine) throw new SyntaxError(`${source} is not a regular expression`);
  return { test: (text) => engine.test(text), backtracks: !linear, toString: () => source };
}

export function isPattern(source: string): boolean {
  return (nativePattern(source) ?? linearPattern(source)) !== undefined;
}

const require = createRequire(import.meta.url);

function linearPattern(source: string): Pick<RegExp, 'test'> | undefined {
  // Loaded here, since most schemas have no pattern.
  const { RE2JS } = require('re2js') as typeof import('re2js');
  try {
    return RE2JS.compile(RE2JS.translateRegExp(nativePattern(source) ?? source));
  } catch {
    return undefined;
  }
}

function nativePattern(source: string): RegExp | undefined {
  for (const flags of ['u', '']) {
    try {
      return new RegExp(source, flags);
    } catch {
      // People write `\-` and `\_`, which the Unicode syntax forbids.
    }
  }
  return undefined;
}
