import { posix } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { type Json, stringifyJson } from '../../core/json.ts';
import { trimResult, trimValue } from '../../llm/trim.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { secretMask } from '../../sandbox/secrets.ts';
import { closestMatch } from '../../schema/values.ts';
import { publicFiles, type Skill } from '../../skill/skill.ts';
import type { Runner, RunResult } from '../kind.ts';

/** Instructions up to this length reach a model untrimmed. */
const MAX_INSTRUCTION_CHARS = 200_000;
const MAX_SCRIPTS_NAMED = 10;

/** Runs a script of an Agent Skill in the sandbox; or, with none named, gives the skill's instructions. */
export function createScriptRunner(sandbox: Pick<Sandbox, 'run'>, env: NodeJS.ProcessEnv): Runner {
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
    const result = await sandbox.run({ call, skill, role: 'script', input: order, files, serve });
    const data = result.data as { exit_code: number; stdout: string; stderr: string };
    const stderr =
      secretMask(skill, env)(data.stderr) + (data.exit_code === 0 ? '' : adviceOn(skill, data.stderr));
    return { ...result, data: { ...data, stderr } };
  };
}

/** The script's own words do not tell a model that trying again is of no use, nor an operator what to do. */
function adviceOn({ id }: Skill, stderr: string): string {
  const lacksPackage = /^ModuleNotFoundError: |Cannot find (?:package|module) '[^./]/m.test(
    stderr.slice(-4000),
  );
  return lacksPackage
    ? `\nskillhost: a package is missing. The operator can declare it and run: skillhost deps ${id}\n`
    : '';
}

/** Half of the instructions would be of no use to a model. An output schema describes only what scripts give. */
function instructionsOf(skill: Skill): RunResult {
  const data = { instructions: skill.source.skillMdBody ?? '', files: publicFiles(skill) };
  const isSpared = trimResult(data) && data.instructions.length <= MAX_INSTRUCTION_CHARS;
  const summary = isSpared ? { ...data, files: trimValue(data.files) ?? data.files } : undefined;
  return { data, summary, validated: true };
}

function findScript(skill: Skill, typed: Json): string {
  const path = typeof typed === 'string' ? posix.normalize(typed) : '';
  if (skill.source.files.includes(path) && !/(?:^|\/)\./.test(path)) return path;
  const scripts = publicFiles(skill).filter((file) =>
    /\.(?:py|sh|[cm]?[jt]s)$|^(?:scripts|bin)\//.test(file),
  );
  const likely =
    scripts.find((file) => posix.basename(file) === posix.basename(path)) ?? closestMatch(path, scripts);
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
