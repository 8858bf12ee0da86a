import { type Arguments, clearSourceBytes } from '../core/arguments.ts';
import { Failure, type Issue } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { Repair } from '../core/outcome.ts';
import type { Skill } from '../skill/skill.ts';
import { type CompiledSchema, compileSchema, TIMED_OUT, withDefaults } from './compiled-schema.ts';
import { describeIssues, explain, tidyIssues } from './issues.ts';
import { parseLenientJson } from './lenient-json.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { repairValue } from './repair.ts';
import { quote } from './values.ts';

/** A call's arguments, read, mended and validated, with defaults. Throws `INVALID_PARAMS`. */
export function prepareInput(
  skill: Pick<Skill, 'inputSchema'>,
  received: Arguments,
): { input: JsonObject; repairs: Repair[] } {
  const checker = compileSchema(skill.inputSchema);
  const { value, text, repairs } = read(checker, received);
  if (!isJsonObject(value)) throw invalid([{ path: '', expected: 'object', received: quote(value) }]);

  let input: Json = value;
  let valid = accept(checker, input);
  if (valid === undefined && text) {
    const mended = checker.withTimeLimit(SCHEMA_LIMITS.mendMs, () =>
      repairValue(checker, { value, path: '', text }),
    );
    if (mended !== TIMED_OUT && mended.repairs.length > 0 && isJsonObject(mended.value)) {
      input = mended.value;
      repairs.push(...mended.repairs.slice(0, SCHEMA_LIMITS.repairs - repairs.length));
      valid = accept(checker, input);
    }
  }
  const unknown =
    valid === TIMED_OUT ? valid : checker.runCheck(value, () => checker.arguments.unknownIn(value));
  if (unknown === TIMED_OUT) throw invalid(tooSlow(value).issues);
  if (valid === undefined) throw invalid([...refuse(checker, input).issues, ...unknown]);
  if (unknown.length > 0) throw invalid(unknown);
  return { input: valid as JsonObject, repairs };
}

interface Read {
  value: Json;
  /** The value's spelling. Absent when it may not be mended. */
  text?: () => string;
  repairs: Repair[];
}

function read(checker: CompiledSchema, received: Arguments): Read {
  if (received.source === 'program') return { value: received.value, repairs: [] };
  if (received.source === 'parsed') return { value: received.value, text: received.text, repairs: [] };
  // Models write nothing for a tool with no parameters. For any other, nothing is a text that was cut off.
  if (checker.arguments.names.size === 0 && received.text.trim() === '') return { value: {}, repairs: [] };
  const outer = readWhole(received.text);
  if (typeof outer.value !== 'string') return outer;
  const inner = readWhole(outer.value);
  return {
    ...inner,
    repairs: [...outer.repairs, { path: '', message: 'read JSON text as its value' }, ...inner.repairs],
  };
}

function readWhole(text: string): Read {
  const reading = parseLenientJson(text);
  if ('problem' in reading) {
    const issue = { path: '', expected: 'one complete JSON object', received: quote(text) };
    const message = `The text of the arguments ${reading.problem}. Send ${issue.expected}; got ${issue.received}`;
    throw new Failure('INVALID_PARAMS', message, { issues: [issue] });
  }
  const repairs = reading.slips.map((message) => ({ path: '', message }));
  return { value: reading.value, text: () => reading.json, repairs };
}

function invalid(found: Issue[]): Failure {
  const issues = tidyIssues(found);
  return new Failure('INVALID_PARAMS', describeIssues(issues), { issues });
}

/** How `data` breaks the skill's output schema. A valid object or array gains the schema's defaults in place. */
export function validateOutput({ outputSchema }: Pick<Skill, 'outputSchema'>, data: Json): Issue[] {
  if (!outputSchema) return [];
  const { value, issues } = validate(outputSchema, data);
  if (value !== data && (isJsonObject(data) || Array.isArray(data))) {
    clearSourceBytes(data);
    Object.defineProperties(data, Object.getOwnPropertyDescriptors(value as object));
  }
  return issues;
}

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
  const checker = compileSchema(schema);
  const valid = accept(checker, value);
  if (valid === TIMED_OUT) return tooSlow(value);
  return valid === undefined ? refuse(checker, value) : { value: valid, issues: [] };
}

/** `value` with its defaults, if it is valid. */
export function accept(checker: CompiledSchema, value: Json): Json | undefined | typeof TIMED_OUT {
  return checker.runCheck(value, () => {
    const filled = withDefaults(checker, value);
    if (!checker.failFast.errors(checker.root, filled)) return filled;
    // A default may clash with what was sent, as under `oneOf`. What was valid without it stays valid.
    return filled === value || checker.failFast.errors(checker.root, value) ? undefined : value;
  });
}

export function refuse(checker: CompiledSchema, value: Json): Verdict {
  // A value with too many faults to list in time still gets its first.
  for (const compiler of [checker.allErrors(), checker.failFast]) {
    const issues = checker.withTimeLimit(SCHEMA_LIMITS.explainMs, () =>
      explain(checker, compiler, withDefaults(checker, value)),
    );
    if (issues !== TIMED_OUT && issues.length > 0) return { value, issues: tidyIssues(issues) };
  }
  return tooSlow(value);
}

export function tooSlow(value: Json): Verdict {
  const expected =
    "shorter or simpler, as checking it against the schema's patterns and choices took too long";
  return { value, issues: [{ path: '', expected, received: quote(value) }] };
}
