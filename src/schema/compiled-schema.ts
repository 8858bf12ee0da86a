import { createContext, Script, type Context } from 'node:vm';
import type { Issue } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { Compiler } from './compiler.ts';
import type { Direction } from './formats.ts';
import { unknownKeyIssue } from './issues.ts';
import { isRecursive, listOf, objectOf, resolveRef, subschemasOf } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { compilePattern, type Pattern } from './patterns.ts';
import { Shape, type Branch } from './shape.ts';

export const TIMED_OUT = Symbol('timed out');

// A schema object belongs to one version of one skill, so its entry is freed together with that version.
const caches: Record<Direction, WeakMap<JsonObject, CompiledSchema>> = {
  input: new WeakMap(),
  output: new WeakMap(),
};

/** Compiles a schema on first use and caches the result. */
export function compileSchema(schema: JsonObject, direction: Direction = 'input'): CompiledSchema {
  const cache = caches[direction];
  let compiled = cache.get(schema);
  if (!compiled) cache.set(schema, (compiled = new CompiledSchema(schema, direction)));
  return compiled;
}

export class CompiledSchema {
  readonly shape: Shape;
  readonly hasDefaults: boolean;
  readonly arguments: ArgumentNames;
  /** Stops at the first error. */
  readonly failFast: Compiler;
  readonly #needsTimeLimit: boolean;
  #allErrors: Compiler | undefined;

  constructor(
    readonly root: JsonObject,
    readonly direction: Direction,
  ) {
    const subschemas = [...subschemasOf(root).keys()];
    this.shape = new Shape(root);
    this.failFast = new Compiler(root, direction, 'first error');
    this.arguments = new ArgumentNames(root);
    this.hasDefaults = subschemas.some((schema) => schema.default !== undefined);
    this.#needsTimeLimit = this.failFast.backtracks || isRecursive(root);
  }

  /** Reports every error. Compiled when the first invalid value is seen. */
  allErrors(): Compiler {
    return (this.#allErrors ??= new Compiler(this.root, this.direction, 'all errors'));
  }

  /** Whether `value` is valid against all of the given subschemas. */
  matches(schemas: readonly Json[], value: Json): boolean {
    return this.failFast.matches(schemas, value);
  }

  /** Runs a check of `value`. A time limit applies only if this schema can take more than linear time. */
  runCheck<T>(value: Json, work: () => T): T | typeof TIMED_OUT {
    if (!this.#needsTimeLimit) return work();
    return this.withTimeLimit(SCHEMA_LIMITS.checkMs + countMembers(value) / SCHEMA_LIMITS.membersPerMs, work);
  }

  withTimeLimit<T>(limitMs: number, work: () => T): T | typeof TIMED_OUT {
    const result = runWithCpuLimit(limitMs, work);
    // Interrupted work may have left a validator partly compiled.
    if (result === TIMED_OUT) caches[this.direction].delete(this.root);
    return result;
  }
}

/** The argument names that an input schema declares, in any of its branches and conditions. */
export class ArgumentNames {
  readonly names: ReadonlySet<string>;
  /** True if the schema allows additional properties or lists none. Unknown names are then not reported. */
  readonly #open: boolean;
  readonly #patterns: Pattern[];

  constructor(root: JsonObject) {
    const schemas = rootLevelSchemas(root);
    const keysOf = (keyword: string): string[] =>
      schemas.flatMap((schema) => Object.keys(objectOf(schema[keyword])));
    const declared = keysOf('properties');
    this.names = new Set([...declared, ...schemas.flatMap((schema) => listOf(schema.required) as string[])]);
    this.#patterns = keysOf('patternProperties').map(compilePattern);
    this.#open =
      declared.length === 0 ||
      schemas.some(
        (schema) => (schema.additionalProperties ?? schema.unevaluatedProperties ?? false) !== false,
      );
  }

  /** Reports unknown arguments. They are usually misspellings, and their values would be silently ignored. */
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

/** Returns `value` with the schema's defaults applied. Only containers that change are copied. */
export function withDefaults(compiled: CompiledSchema, value: Json, shape: Shape = compiled.shape): Json {
  if (!compiled.hasDefaults || typeof value !== 'object' || value === null || shape.schemas.length === 0)
    return value;
  const branch = selectBranch(compiled, shape, value);
  if (!branch) return value;
  if (isJsonObject(value)) return objectWithDefaults(compiled, value, branch);
  const items = value.map((item, index) => withDefaults(compiled, item, branch.item(index)));
  return items.some((item, index) => item !== value[index]) ? items : value;
}

function selectBranch(compiled: CompiledSchema, { branches }: Shape, value: Json): Branch | undefined {
  if (branches.length === 1) return branches[0];
  const candidates = branches.filter((branch) => branch.acceptsTypeOf(value));
  if (candidates.length === 1) return candidates[0];
  return candidates.find((branch) => compiled.matches(branch.parts, value));
}

function objectWithDefaults(compiled: CompiledSchema, value: JsonObject, branch: Branch): JsonObject {
  const changes: [string, Json][] = [];
  for (const [name, fallback] of defaultsOf(compiled, branch))
    if (!Object.hasOwn(value, name))
      changes.push([name, typeof fallback === 'object' ? structuredClone(fallback) : fallback]);
  for (const name in value) {
    const member = value[name] as Json;
    const filled = withDefaults(compiled, member, branch.properties.get(name) ?? branch.otherProperties);
    if (filled !== member) changes.push([name, filled]);
  }
  return changes.length === 0 ? value : { ...value, ...Object.fromEntries(changes) };
}

const defaultsByBranch = new WeakMap<Branch, [string, Json][]>();

/** Skips a default that is invalid against its own schema, such as null for a string. */
function defaultsOf(compiled: CompiledSchema, branch: Branch): [string, Json][] {
  let defaults = defaultsByBranch.get(branch);
  if (defaults) return defaults;
  defaultsByBranch.set(branch, []); // Prevents infinite recursion on a recursive schema's default.
  defaults = [...branch.properties].flatMap(([name, shape]): [string, Json][] => {
    const declared = shape.keyword('default');
    if (declared === undefined) return [];
    const filled = withDefaults(compiled, declared, shape);
    return compiled.matches(shape.schemas, filled) ? [[name, filled]] : [];
  });
  defaultsByBranch.set(branch, defaults);
  return defaults;
}

/** The root schema and every subschema that applies to the same value (in-place applicators). */
function rootLevelSchemas(root: JsonObject): JsonObject[] {
  const found = new Set([root]);
  for (const schema of found) {
    const children: (Json | undefined)[] = [
      typeof schema.$ref === 'string' ? resolveRef(root, schema.$ref) : undefined,
      ...['allOf', 'anyOf', 'oneOf', 'if', 'then', 'else'].flatMap((keyword) => listOf(schema[keyword])),
      ...Object.values({ ...objectOf(schema.dependentSchemas), ...objectOf(schema.dependencies) }),
    ];
    for (const child of children) if (isJsonObject(child)) found.add(child);
  }
  return [...found];
}

function countMembers(value: Json): number {
  if (typeof value !== 'object' || value === null) return 1;
  return Object.values(value).reduce<number>((count, member) => count + countMembers(member), 1);
}

const RUN_WORK = new Script('work()');
let sharedContext: Context | undefined;

/** Runs synchronous `work` and interrupts it, even inside a regular expression, after `limitMs` of CPU time. */
function runWithCpuLimit<T>(limitMs: number, work: () => T): T | typeof TIMED_OUT {
  const context = (sharedContext ??= createContext({}));
  const before = process.cpuUsage();
  context.work = work;
  try {
    // The vm timeout measures wall-clock time, so retry if a busy machine gave the work too little CPU.
    for (let timeout = Math.ceil(limitMs); ; timeout *= 2) {
      try {
        return RUN_WORK.runInContext(context, { timeout }) as T;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
        if (process.cpuUsage(before).user / 1000 >= limitMs * 0.8) return TIMED_OUT;
      }
    }
  } finally {
    context.work = undefined;
  }
}
