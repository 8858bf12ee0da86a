import type { Arguments } from '../../core/arguments.ts';
import { Failure, type Issue } from '../../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import type { Repair } from '../../core/outcome.ts';
import type { Skill } from '../definition.ts';
import { checkerFor, type Checker } from './checker.ts';
import { describeIssues, tidyIssues } from './issues.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { mend } from './mend.ts';
import { readText } from './read-text.ts';
import { OUT_OF_TIME } from './time-limit.ts';
import { accept, refuse, tooSlow } from './validate.ts';
import { quote } from './values.ts';

/** A call's arguments, read, mended and validated, with defaults. Throws `INVALID_PARAMS`. */
export function prepareInput(
  skill: Pick<Skill, 'inputSchema'>,
  received: Arguments,
): { input: JsonObject; repairs: Repair[] } {
  const checker = checkerFor(skill.inputSchema);
  const { value, text, repairs } = read(checker, received);
  if (!isJsonObject(value)) throw invalid([{ path: '', expected: 'object', received: quote(value) }]);

  let input: Json = value;
  let valid = accept(checker, input);
  if (valid === undefined && text) {
    const mended = checker.limit(SCHEMA_LIMITS.mendMs, () => mend(checker, { value, path: '', text }));
    if (mended !== OUT_OF_TIME && mended.repairs.length > 0 && isJsonObject(mended.value)) {
      input = mended.value;
      repairs.push(...mended.repairs.slice(0, SCHEMA_LIMITS.repairs - repairs.length));
      valid = accept(checker, input);
    }
  }
  const unknown =
    valid === OUT_OF_TIME ? valid : checker.check(value, () => checker.arguments.unknownIn(value));
  if (unknown === OUT_OF_TIME) throw invalid(tooSlow(value).issues);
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

function read(checker: Checker, received: Arguments): Read {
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
  const reading = readText(text);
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
