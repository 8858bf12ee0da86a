import { type Arguments, clearSourceBytes } from '../core/arguments.ts';
import { Failure, type Issue } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { Repair } from '../core/outcome.ts';
import { compileSchema, TIMED_OUT, withDefaults, type CompiledSchema } from './compiled-schema.ts';
import type { Direction } from './formats.ts';
import { dedupeIssues, findIssues, MISSING } from './issues.ts';
import { parseLenientJson } from './lenient-json.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { findLostFractions, repairValue } from './repair.ts';
import { fieldName, pointerKeys, quote, shorten } from './values.ts';

/** Parses, repairs and validates a call's arguments, and applies defaults. Throws `INVALID_PARAMS`. */
export function prepareInput(
  skill: { readonly inputSchema: JsonObject },
  received: Arguments,
): { input: JsonObject; repairs: Repair[] } {
  const compiled = compileSchema(skill.inputSchema);
  const { value, text, repairs, losesFraction } = parseArguments(compiled, received);
  if (!isJsonObject(value)) throw invalidParams([{ path: '', expected: 'object', received: quote(value) }]);

  let input: Json = value;
  let valid = tryValidate(compiled, input);
  if (valid === undefined && text) {
    const repaired = compiled.withTimeLimit(SCHEMA_LIMITS.repairMs, () =>
      repairValue(compiled, { value, path: '', text }),
    );
    if (repaired !== TIMED_OUT && repaired.repairs.length > 0 && isJsonObject(repaired.value)) {
      input = repaired.value;
      repairs.push(...repaired.repairs.slice(0, SCHEMA_LIMITS.repairs - repairs.length));
      valid = tryValidate(compiled, input);
    }
  }
  const unknown =
    valid === TIMED_OUT ? valid : compiled.runCheck(value, () => compiled.arguments.unknownIn(value));
  if (unknown === TIMED_OUT) throw invalidParams([timeoutIssue(value)]);
  const issues =
    losesFraction && text
      ? [...findLostFractions({ value, path: '', text }, [compiled.shape]), ...unknown]
      : unknown;
  if (valid === undefined) throw invalidParams([...explainInvalid(compiled, input), ...issues]);
  if (issues.length > 0) throw invalidParams(issues);
  return { input: valid as JsonObject, repairs };
}

/** Validates an output against the skill's schema. Defaults are added to a valid object or array in place. */
export function validateOutput(
  { outputSchema }: { readonly outputSchema?: JsonObject | undefined },
  data: Json,
): Issue[] {
  if (!outputSchema) return [];
  const { value, issues } = validate(outputSchema, data, 'output');
  if (value !== data && (isJsonObject(data) || Array.isArray(data))) {
    clearSourceBytes(data);
    Object.defineProperties(data, Object.getOwnPropertyDescriptors(value as object));
  }
  return issues;
}

/** Validates `value` against a schema from `normalizeSchema`. A missing field that has a default is valid. */
export function issuesOf(schema: JsonObject, value: Json, direction: Direction = 'input'): Issue[] {
  return validate(schema, value, direction).issues;
}

/** Formats issues as one message that lists each invalid field with its expected and received value. */
export function describeIssues(issues: readonly Issue[]): string {
  const more = issues.length >= SCHEMA_LIMITS.issues ? '; there may be more' : '';
  return shorten(issues.map(describeIssue).join('; '), SCHEMA_LIMITS.messageChars - more.length) + more;
}

interface ParsedArguments {
  value: Json;
  /** Returns the value's source text. Absent if the value must not be repaired. */
  text?: () => string;
  losesFraction?: boolean;
  repairs: Repair[];
}

function parseArguments(compiled: CompiledSchema, received: Arguments): ParsedArguments {
  if (received.source === 'program') return { value: received.value, repairs: [] };
  if (received.source === 'parsed') {
    const { value, text, losesFraction } = received;
    return { value, text, losesFraction, repairs: [] };
  }
  // Models send an empty string for a tool with no parameters. For other tools it means truncated output.
  if (compiled.arguments.names.size === 0 && received.text.trim() === '') return { value: {}, repairs: [] };
  if (/^\s*(?:null|None)\s*$/.test(received.text))
    return { value: {}, repairs: [{ path: '', message: 'read null as no arguments' }] };
  const outer = parseArgumentText(received.text);
  if (typeof outer.value !== 'string') return outer;
  const inner = parseArgumentText(outer.value);
  return {
    ...inner,
    repairs: [...outer.repairs, { path: '', message: 'parsed a JSON string' }, ...inner.repairs],
  };
}

function parseArgumentText(text: string): ParsedArguments {
  const parsed = parseLenientJson(text);
  if ('problem' in parsed) {
    const issue = { path: '', expected: 'one complete JSON object', received: quote(text) };
    const message = `The argument text ${parsed.problem}. Send ${issue.expected}; got ${issue.received}`;
    throw new Failure('INVALID_PARAMS', message, { issues: [issue] });
  }
  const repairs = parsed.fixes.map((message) => ({ path: '', message }));
  return { value: parsed.value, text: () => parsed.json, repairs, losesFraction: parsed.losesFraction };
}

/** The returned value includes defaults. The argument is never modified. */
function validate(schema: JsonObject, value: Json, direction: Direction): { value: Json; issues: Issue[] } {
  const compiled = compileSchema(schema, direction);
  const valid = tryValidate(compiled, value);
  if (valid === TIMED_OUT) return { value, issues: [timeoutIssue(value)] };
  if (valid === undefined) return { value, issues: explainInvalid(compiled, value) };
  return { value: valid, issues: [] };
}

/** Returns `value` with defaults applied, or `undefined` if it is invalid. */
function tryValidate(compiled: CompiledSchema, value: Json): Json | undefined | typeof TIMED_OUT {
  return compiled.runCheck(value, () => {
    const filled = withDefaults(compiled, value);
    if (!compiled.failFast.errors(compiled.root, filled)) return filled;
    // A default can conflict with the input, for example under `oneOf`. Input that is valid without it is accepted.
    return filled === value || compiled.failFast.errors(compiled.root, value) ? undefined : value;
  });
}

function explainInvalid(compiled: CompiledSchema, value: Json): Issue[] {
  // If listing all errors times out, report only the first.
  for (const compiler of [compiled.allErrors(), compiled.failFast]) {
    const issues = compiled.withTimeLimit(SCHEMA_LIMITS.explainMs, () =>
      findIssues(compiler, withDefaults(compiled, value)),
    );
    if (issues !== TIMED_OUT && issues.length > 0) return dedupeIssues(issues);
  }
  return [timeoutIssue(value)];
}

function timeoutIssue(value: Json): Issue {
  const expected = 'shorter or simpler, because validating it against the schema timed out';
  return { path: '', expected, received: quote(value) };
}

function invalidParams(found: Issue[]): Failure {
  const issues = dedupeIssues(found);
  return new Failure('INVALID_PARAMS', describeIssues(issues), { issues });
}

function describeIssue({ path, expected, received }: Issue): string {
  const field = fieldName(pointerKeys(path));
  if (received === MISSING) return `${field} is missing (expected ${expected})`;
  const withArticle = expected
    .replace(/^(?:array|object|integer)\b/, 'an $&')
    .replace(/^(?:string|number|boolean)\b/, 'a $&');
  const kind = received.startsWith('"') ? 'the string ' : /^-?\d/.test(received) ? 'the number ' : '';
  return `${field} must be ${withArticle}, got ${kind}${received}`;
}
