import { _, Ajv, Name, type CodeKeywordDefinition, type ErrorObject, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { Failure, messageOf } from '../../core/errors.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { EXACT_KEYWORDS, holdsBigInt, numericCopy } from './exact.ts';
import { FORMATS } from './formats.ts';
import { isDraft7, subschemasOf } from './keywords.ts';
import { compilePattern, type Pattern } from './patterns.ts';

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
