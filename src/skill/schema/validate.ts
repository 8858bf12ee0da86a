import type { Issue } from '../../core/errors.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { checkerFor, type Checker } from './checker.ts';
import { withDefaults } from './defaults.ts';
import { explain } from './explain.ts';
import { tidyIssues } from './issues.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { OUT_OF_TIME } from './time-limit.ts';
import { quote } from './values.ts';

export { describeIssues } from './issues.ts';

export interface Verdict {
  /** With the schema's defaults. The value that was checked is never changed. */
  value: Json;
  issues: Issue[];
}

/** Every way in which `value` breaks a schema from `normalizeSchema`. A default makes up for a missing field. */
export function issuesOf(schema: JsonObject, value: Json): Issue[] {
  return validate(schema, value).issues;
}

export function validate(schema: JsonObject, value: Json): Verdict {
  const checker = checkerFor(schema);
  const valid = accept(checker, value);
  if (valid === OUT_OF_TIME) return tooSlow(value);
  return valid === undefined ? refuse(checker, value) : { value: valid, issues: [] };
}

/** `value` with its defaults, if it is valid. */
export function accept(checker: Checker, value: Json): Json | undefined | typeof OUT_OF_TIME {
  return checker.check(value, () => {
    const filled = withDefaults(checker, value);
    if (!checker.quick.errors(checker.root, filled)) return filled;
    // A default may clash with what was sent, as under `oneOf`. What was valid without it stays valid.
    return filled === value || checker.quick.errors(checker.root, value) ? undefined : value;
  });
}

export function refuse(checker: Checker, value: Json): Verdict {
  // A value with too many faults to list in time still gets its first.
  for (const compiler of [checker.thorough(), checker.quick]) {
    const issues = checker.limit(SCHEMA_LIMITS.explainMs, () =>
      explain(checker, compiler, withDefaults(checker, value)),
    );
    if (issues !== OUT_OF_TIME && issues.length > 0) return { value, issues: tidyIssues(issues) };
  }
  return tooSlow(value);
}

export function tooSlow(value: Json): Verdict {
  const expected =
    "shorter or simpler, as checking it against the schema's patterns and choices took too long";
  return { value, issues: [{ path: '', expected, received: quote(value) }] };
}
