import type { ErrorObject } from 'ajv';
import type { Issue } from '../../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import type { Checker } from './checker.ts';
import type { Compiler } from './compiler.ts';
import { describeKeyword, describeSchema } from './expected.ts';
import { boundIssues, MISSING, unknownKeyIssue } from './issues.ts';
import { listOf, objectOf } from './keywords.ts';
import { childPointer, memberOf, valueAt } from './pointer.ts';
import { Shape, type Branch } from './shape.ts';
import { quote } from './values.ts';

/** What `compiler` finds wrong with `value`, as issues that a model can act on. */
export function explain(checker: Checker, compiler: Compiler, value: Json): Issue[] {
  const { root } = checker;

  function faultsIn(schema: JsonObject, base: string): Fault[] {
    const errors = compiler.errors(schema, valueAt(value, base) ?? null) ?? [];
    const faults: Fault[] = [];
    // Backwards, since the errors of a choice's options come just before the choice's own.
    for (let error = errors.pop(); error; error = errors.pop()) {
      errors.length -= (error.params as Params).inner ?? 0;
      if (error.keyword !== 'if' && error.propertyName === undefined)
        faults.push({ error, path: base + error.instancePath });
    }
    return faults.reverse();
  }

  function issuesFrom(faults: Fault[]): Issue[] {
    return boundIssues(faults).flatMap(({ error, path }) => {
      const found = valueAt(value, path) ?? null;
      const option = CHOICES.has(error.keyword) ? meantOption(checker, error, found) : undefined;
      const inner = option ? issuesFrom(faultsIn(option, path)) : [];
      return inner.length > 0 ? inner : [issueFor(root, error, path, found)];
    });
  }

  return issuesFrom(faultsIn(root, ''));
}

interface Fault {
  error: ErrorObject;
  path: string;
}

interface Params {
  inner?: number;
  limit?: number;
  missingProperty?: string;
  additionalProperty?: string;
  unevaluatedProperty?: string;
  propertyName?: string;
}

const CHOICES = new Set(['anyOf', 'oneOf']);

/** The one option of an `anyOf` or `oneOf` that the value was aiming at, by its type and its tag. */
function meantOption(checker: Checker, error: ErrorObject, found: Json): JsonObject | undefined {
  const agrees = (branch: Branch): boolean =>
    branch.takesTypeOf(found) &&
    [...branch.properties].every(([name, shape]) => {
      const member = memberOf(found, name);
      const isTag = shape.branches.length === 1 && shape.branches[0]?.allowed?.length === 1;
      return !isTag || member === undefined || checker.fits(shape.schemas, member);
    });
  const options = (error.schema as Json[]).filter((option) =>
    new Shape(checker.root, [option]).branches.some(agrees),
  );
  return options.length === 1 && isJsonObject(options[0]) ? options[0] : undefined;
}

function issueFor(root: JsonObject, error: ErrorObject, path: string, found: Json): Issue {
  const params = error.params as Params;
  const parent = objectOf(error.parentSchema);
  if (params.missingProperty !== undefined) {
    const name = params.missingProperty;
    const expected = describeSchema(root, memberOf(parent.properties, name) ?? true);
    return { path: childPointer(path, name), expected, received: MISSING };
  }
  const unknown = params.additionalProperty ?? params.unevaluatedProperty;
  if (unknown !== undefined)
    return unknownKeyIssue(path, objectOf(found), unknown, Object.keys(objectOf(parent.properties)));
  if (params.propertyName !== undefined) {
    const expected = `an object whose keys fit ${quote(error.schema as Json)}`;
    return { path, expected, received: quote(params.propertyName) };
  }
  return { path, expected: expectedBy(root, error), received: quote(found) };
}

function expectedBy(root: JsonObject, { keyword, schema, params }: ErrorObject): string {
  const setting = schema as Json;
  if (keyword === 'false schema') return 'left out';
  if (setting === false) return describeKeyword('maxItems', (params as Params).limit ?? 0);
  if (!CHOICES.has(keyword)) return describeKeyword(keyword, setting);
  const options = listOf(setting).map((option) => {
    const limits = Object.entries(objectOf(option))
      .filter(([name]) => /^(?:min|max|exclusive|multipleOf|pattern$|format)/.test(name))
      .map(([name, limit]) => describeKeyword(name, limit));
    return describeSchema(root, option) + (limits.length > 0 ? ` (${limits.join(', ')})` : '');
  });
  return options.join(' or ') + (keyword === 'oneOf' ? ', and only one of these' : '');
}
