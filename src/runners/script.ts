import { posix } from 'node:path';
import { Failure } from '../core/errors.ts';
import { stringifyJson, type Json } from '../core/json.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Skill } from '../skill/definition.ts';
import { likelyWord } from '../skill/schema/likely-word.ts';
import { trimResult, trimValue } from '../skill/schema/trim.ts';
import { publicFiles } from '../skill/scripts.ts';
import type { Runner, RunResult } from './runner.ts';

/** Instructions up to this length reach a model untrimmed. */
const MAX_INSTRUCTION_CHARS = 200_000;
const MAX_SCRIPTS_NAMED = 10;

/** Runs a script of an Agent Skill in the sandbox; or, with none named, gives the skill's instructions. */
export function createScriptRunner(sandbox: Pick<Sandbox, 'run'>): Runner {
  return async ({ call, skill, input, files }) => {
    if (!input.script) {
      call.start();
      return instructionsOf(skill);
    }
    const order = {
      script: findScript(skill, input.script),
      args: checkArguments(input.args ?? []),
      stdin: input.stdin ?? '',
    };
    if (typeof order.stdin !== 'string') throw refusal('stdin', 'text', order.stdin);
    return sandbox.run({ call, skill, role: 'script', input: order, files, serve });
  };
}

/** Half of the instructions would be of no use to a model. An output schema describes only what scripts give. */
function instructionsOf(skill: Skill): RunResult {
  const data = { instructions: skill.source.guide ?? '', files: publicFiles(skill) };
  const isSpared = trimResult(data) && data.instructions.length <= MAX_INSTRUCTION_CHARS;
  const summary = isSpared ? { ...data, files: trimValue(data.files) ?? data.files } : undefined;
  return { data, summary, checked: true };
}

function findScript(skill: Skill, typed: Json): string {
  const files = publicFiles(skill);
  const path = typeof typed === 'string' ? posix.normalize(typed) : '';
  if (files.includes(path)) return path;
  const scripts = files.filter((file) => /\.(?:py|sh|[cm]?[jt]s)$|^(?:scripts|bin)\//.test(file));
  const likely =
    scripts.find((file) => posix.basename(file) === posix.basename(path)) ?? likelyWord(path, scripts);
  const named = likely ?? scripts.slice(0, MAX_SCRIPTS_NAMED).join(', ');
  throw refusal(
    'script',
    named ? `a path inside the skill, such as ${named}` : 'left out, as the skill has no scripts',
    typed,
  );
}

/** A `skill.yaml` may replace the schema that checks this. */
function checkArguments(args: Json): string[] {
  if (
    Array.isArray(args) &&
    args.every((arg): arg is string => typeof arg === 'string' && !arg.includes('\0'))
  )
    return args;
  throw refusal('args', 'an array of strings with no NUL character', args);
}

function refusal(key: string, expected: string, value: Json): Failure {
  const received = stringifyJson(value).slice(0, 200);
  return new Failure('INVALID_PARAMS', `${key} must be ${expected}; got ${received}`, {
    issues: [{ path: `/${key}`, expected, received }],
  });
}

function serve(): Promise<never> {
  return Promise.reject(new Failure('PERMISSION_DENIED', 'A script cannot ask the host for anything.'));
}
