import { type Context, createContext, Script } from 'node:vm';
import type { Issue } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { compilePattern, Compiler, type Pattern } from './compiler.ts';
import { unknownKeyIssue } from './issues.ts';
import { isRecursive, listOf, objectOf, resolveRef, subschemasOf } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { type Branch, Shape } from './shape.ts';

// Keyed by the schema object, which belongs to one version of one skill and goes when that does.
const checkers = new WeakMap<JsonObject, CompiledSchema>();

export function compileSchema(schema: JsonObject): CompiledSchema {
  let checker = checkers.get(schema);
  if (!checker) checkers.set(schema, (checker = new CompiledSchema(schema)));
  return checker;
}

/** A schema, compiled. */
export class CompiledSchema {
  readonly shape: Shape;
  readonly hasDefaults: boolean;
  readonly arguments: ArgumentNames;
  readonly failFast: Compiler;
  readonly #mayStall: boolean;
  #thorough: Compiler | undefined;

  constructor(readonly root: JsonObject) {
    const parts = [...subschemasOf(root).keys()];
    this.shape = new Shape(root);
    this.failFast = new Compiler(root, 'first error');
    this.arguments = new ArgumentNames(root);
    this.hasDefaults = parts.some((part) => part.default !== undefined);
    this.#mayStall = this.failFast.backtracks || parts.some((part) => part.$dynamicRef) || isRecursive(root);
  }

  /** Finds every error, where `quick` stops at the first. Compiled at the first invalid value. */
  allErrors(): Compiler {
    return (this.#thorough ??= new Compiler(this.root, 'all errors'));
  }

  matches(schemas: readonly Json[], value: Json): boolean {
    return schemas.every((schema) => (isJsonObject(schema) ? !this.failFast.errors(schema, value) : schema));
  }

  /** Runs a check of `value`, under a time limit only if this schema's checks may not be linear. */
  runCheck<T>(value: Json, work: () => T): T | typeof TIMED_OUT {
    if (!this.#mayStall) return work();
    return this.withTimeLimit(SCHEMA_LIMITS.checkMs + countMembers(value) / SCHEMA_LIMITS.membersPerMs, work);
  }

  withTimeLimit<T>(limitMs: number, work: () => T): T | typeof TIMED_OUT {
    const result = withinTime(limitMs, work);
    // Work that was stopped may have left something half compiled.
    if (result === TIMED_OUT) checkers.delete(this.root);
    return result;
  }
}

function countMembers(value: Json): number {
  if (typeof value !== 'object' || value === null) return 1;
  return Object.values(value).reduce<number>((count, member) => count + countMembers(member), 1);
}

/** `value` with the schema's defaults. What gains a member is copied, and the rest is shared. */
export function withDefaults(checker: CompiledSchema, value: Json, shape: Shape = checker.shape): Json {
  if (!checker.hasDefaults || typeof value !== 'object' || value === null || shape.schemas.length === 0)
    return value;
  const branch = branchOf(checker, shape, value);
  if (!branch) return value;
  if (isJsonObject(value)) return fillObject(checker, value, branch);
  const items = value.map((item, index) => withDefaults(checker, item, branch.item(index)));
  return items.some((item, index) => item !== value[index]) ? items : value;
}

function branchOf(checker: CompiledSchema, { branches }: Shape, value: Json): Branch | undefined {
  if (branches.length === 1) return branches[0];
  const possible = branches.filter((branch) => branch.acceptsTypeOf(value));
  return possible.length === 1
    ? possible[0]
    : possible.find((branch) => checker.matches(branch.parts, value));
}

function fillObject(checker: CompiledSchema, value: JsonObject, branch: Branch): JsonObject {
  const changes: [string, Json][] = [];
  for (const [name, fallback] of defaultsOf(checker, branch))
    if (!Object.hasOwn(value, name))
      changes.push([name, typeof fallback === 'object' ? structuredClone(fallback) : fallback]);
  for (const name in value) {
    const member = value[name] as Json;
    const filled = withDefaults(checker, member, branch.properties.get(name) ?? branch.otherProperties);
    if (filled !== member) changes.push([name, filled]);
  }
  return changes.length === 0 ? value : { ...value, ...Object.fromEntries(changes) };
}

const known = new WeakMap<Branch, [string, Json][]>();

/** A default that breaks its own schema, such as null for a string, is left out. */
function defaultsOf(checker: CompiledSchema, branch: Branch): [string, Json][] {
  let defaults = known.get(branch);
  if (defaults) return defaults;
  known.set(branch, []); // A recursive schema's default may hold its own kind.
  defaults = [...branch.properties].flatMap(([name, shape]): [string, Json][] => {
    const declared = shape.keyword('default');
    if (declared === undefined) return [];
    const filled = withDefaults(checker, declared, shape);
    return checker.matches(shape.schemas, filled) ? [[name, filled]] : [];
  });
  known.set(branch, defaults);
  return defaults;
}

/** The arguments that an input schema names, in any of its branches and conditions. */
export class ArgumentNames {
  readonly names: ReadonlySet<string>;
  /** It sets `additionalProperties`, or lists no properties: the schema alone decides. */
  readonly #open: boolean;
  readonly #patterns: Pattern[];

  constructor(root: JsonObject) {
    const parts = partsInPlace(root);
    const keysOf = (keyword: string): string[] =>
      parts.flatMap((part) => Object.keys(objectOf(part[keyword])));
    const declared = keysOf('properties');
    this.names = new Set([...declared, ...parts.flatMap((part) => listOf(part.required) as string[])]);
    this.#patterns = keysOf('patternProperties').map(compilePattern);
    this.#open =
      declared.length === 0 ||
      parts.some((part) => (part.additionalProperties ?? part.unevaluatedProperties ?? false) !== false);
  }

  /** An unknown argument is most often a misspelt one, whose value would be lost without a word. */
  unknownIn(input: JsonObject): Issue[] {
    const issues: Issue[] = [];
    if (this.#open) return issues;
    for (const key in input) {
      if (this.names.has(key) || this.#patterns.some((pattern) => pattern.test(key))) continue;
      if (issues.push(unknownKeyIssue('', input, key, [...this.names])) >= SCHEMA_LIMITS.issues) break;
    }
    return issues;
  }
}

function partsInPlace(root: JsonObject): JsonObject[] {
  const parts = new Set([root]);
  for (const part of parts) {
    const inner: (Json | undefined)[] = [
      typeof part.$ref === 'string' ? resolveRef(root, part.$ref) : undefined,
      ...['allOf', 'anyOf', 'oneOf', 'if', 'then', 'else'].flatMap((keyword) => listOf(part[keyword])),
      ...Object.values({ ...objectOf(part.dependentSchemas), ...objectOf(part.dependencies) }),
    ];
    for (const schema of inner) if (isJsonObject(schema)) parts.add(schema);
  }
  return [...parts];
}

export const TIMED_OUT = Symbol('out of time');

const RUN = new Script('work()');
let context: Context | undefined;

/** Runs synchronous `work`, and stops it, even inside a regular expression, once it has computed for `limitMs`. */
export function withinTime<T>(limitMs: number, work: () => T): T | typeof TIMED_OUT {
  const sandbox = (context ??= createContext({}));
  const before = process.cpuUsage();
  sandbox.work = work;
  try {
    // The timeout is by the wall clock. Work that a busy machine kept waiting gets another turn.
    for (let timeout = Math.ceil(limitMs); ; timeout *= 2) {
      try {
        return RUN.runInContext(sandbox, { timeout }) as T;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
        if (process.cpuUsage(before).user / 1000 >= limitMs * 0.8) return TIMED_OUT;
      }
    }
  } finally {
    sandbox.work = undefined;
  }
}
