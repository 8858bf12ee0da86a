import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { ArgumentNames } from './argument-names.ts';
import { Compiler } from './compiler.ts';
import { isRecursive, subschemasOf } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { Shape } from './shape.ts';
import { OUT_OF_TIME, withinTime } from './time-limit.ts';

// Keyed by the schema object, which belongs to one version of one skill and goes when that does.
const checkers = new WeakMap<JsonObject, Checker>();

export function checkerFor(schema: JsonObject): Checker {
  let checker = checkers.get(schema);
  if (!checker) checkers.set(schema, (checker = new Checker(schema)));
  return checker;
}

/** A schema, compiled. */
export class Checker {
  readonly shape: Shape;
  readonly hasDefaults: boolean;
  readonly arguments: ArgumentNames;
  readonly quick: Compiler;
  readonly #mayStall: boolean;
  #thorough: Compiler | undefined;

  constructor(readonly root: JsonObject) {
    const parts = [...subschemasOf(root).keys()];
    this.shape = new Shape(root);
    this.quick = new Compiler(root, 'first error');
    this.arguments = new ArgumentNames(root);
    this.hasDefaults = parts.some((part) => part.default !== undefined);
    this.#mayStall = this.quick.backtracks || parts.some((part) => part.$dynamicRef) || isRecursive(root);
  }

  /** Finds every error, where `quick` stops at the first. Compiled at the first invalid value. */
  thorough(): Compiler {
    return (this.#thorough ??= new Compiler(this.root, 'all errors'));
  }

  fits(schemas: readonly Json[], value: Json): boolean {
    return schemas.every((schema) => (isJsonObject(schema) ? !this.quick.errors(schema, value) : schema));
  }

  /** Runs a check of `value`, under a time limit only if this schema's checks may not be linear. */
  check<T>(value: Json, work: () => T): T | typeof OUT_OF_TIME {
    if (!this.#mayStall) return work();
    return this.limit(SCHEMA_LIMITS.checkMs + countMembers(value) / SCHEMA_LIMITS.membersPerMs, work);
  }

  limit<T>(limitMs: number, work: () => T): T | typeof OUT_OF_TIME {
    const result = withinTime(limitMs, work);
    // Work that was stopped may have left something half compiled.
    if (result === OUT_OF_TIME) checkers.delete(this.root);
    return result;
  }
}

function countMembers(value: Json): number {
  if (typeof value !== 'object' || value === null) return 1;
  return Object.values(value).reduce<number>((count, member) => count + countMembers(member), 1);
}
