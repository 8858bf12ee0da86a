import type { Issue } from '../../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { unknownKeyIssue } from './issues.ts';
import { listOf, objectOf, resolveRef } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { compilePattern, type Pattern } from './patterns.ts';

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
