import { posix } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import type { CallFile } from '../../core/outcome.ts';
import { trimResult, trimValue } from '../../llm/trim.ts';
import { secretMask } from '../../sandbox/secrets.ts';
import { closestMatch, headOf } from '../../schema/values.ts';
import { hasWriteGrants, publicFiles, type Skill } from '../../skill/skill.ts';
import { runRecorded } from '../effects.ts';
import type { KindServices, Runner, RunResult, SkillKind } from '../kind.ts';

const INPUT_SCHEMA: JsonObject = {
  type: 'object',
  properties: {
    script: {
      type: 'string',
      description:
        "The script to run, such as scripts/convert.py. Omit it to get the skill's instructions and files; do that first.",
    },
    args: {
      type: 'array',
      items: { type: 'string' },
      description: "The script's arguments, one per item. They are not interpreted by a shell.",
    },
    stdin: { type: 'string', description: "The script's standard input." },
  },
};

/** An Agent Skills folder with no handler. A call runs one of its scripts, or returns its instructions. */
export const scriptKind: SkillKind = {
  name: 'script',
  runsScripts: true,
  isFallback: true,
  defaultInputSchema: INPUT_SCHEMA,
  detect: ({ skillMd }) => skillMd && { label: 'SKILL.md' },
  parse: ({ skillMd }) => ({ instructions: skillMd?.body }),
  hasEffects: hasWriteGrants,
  defaultTimeoutMs: () => 60_000,
  createRunner,
};

/** Instructions up to this length are shown to a model untrimmed. */
const MAX_INSTRUCTION_CHARS = 200_000;
const MAX_SUGGESTED_SCRIPTS = 10;

function createRunner({ sandbox, env }: KindServices): Runner {
  return async ({ call, skill, input, files }) => {
    if (!input.script) {
      call.start();
      return withUnchangedFiles({ ...instructionsResult(skill), outputFiles: [...files] }, files);
    }
    const command = {
      script: findScript(skill, input.script),
      args: validateArguments(input.args ?? []),
      stdin: input.stdin ?? '',
    };
    if (typeof command.stdin !== 'string') throw invalidParameter('stdin', 'text', command.stdin);
    const result = await runRecorded(sandbox, {
      call,
      skill,
      role: 'script',
      input: command,
      files,
      serve: denyHostRequest,
    });
    const data = result.data as { exit_code: number; stdout: string; stderr: string };
    const hint = data.exit_code === 0 ? '' : missingPackageHint(skill, data.stderr);
    const stderr = secretMask(skill, env)(data.stderr) + hint;
    return withUnchangedFiles({ ...result, data: { ...data, stderr } }, files);
  };
}

/** The next call needs the whole folder, but the caller needs to hear only of what this one changed. */
function withUnchangedFiles(result: RunResult, inputFiles: readonly CallFile[]): RunResult {
  const before = new Map(inputFiles.map(({ path, content }) => [path, content]));
  const unchanged = result.outputFiles?.filter(({ path, content }) => before.get(path)?.equals(content));
  return { ...result, unlistedFiles: new Set(unchanged?.map(({ path }) => path)) };
}

/** The runtime's own error does not tell a model that retrying is useless, or an operator how to fix it. */
function missingPackageHint({ id }: Skill, stderr: string): string {
  const isMissing = /^ModuleNotFoundError: |Cannot find (?:package|module) '[^./]/m.test(stderr.slice(-4000));
  return isMissing
    ? `\nskillhost: a package is missing. The operator can declare it and run: skillhost deps ${id}\n`
    : '';
}

/**
 * Truncated instructions are useless to a model, so only the file list is trimmed. Validation is skipped
 * because an output schema describes only the results of scripts.
 */
function instructionsResult(skill: Skill): RunResult {
  const data = { instructions: skill.source.skillMdBody ?? '', files: publicFiles(skill) };
  const needsSummary = trimResult(data) && data.instructions.length <= MAX_INSTRUCTION_CHARS;
  const summary = needsSummary ? { ...data, files: trimValue(data.files) ?? data.files } : undefined;
  return { data, summary, validated: true };
}

function findScript(skill: Skill, requested: Json): string {
  const path = typeof requested === 'string' ? posix.normalize(requested) : '';
  if (skill.source.files.includes(path) && !/(?:^|\/)\./.test(path)) return path;
  const scripts = publicFiles(skill).filter((file) =>
    /\.(?:py|sh|[cm]?[jt]s)$|^(?:scripts|bin)\//.test(file),
  );
  const closest =
    scripts.find((file) => posix.basename(file) === posix.basename(path)) ?? closestMatch(path, scripts);
  const suggestion = closest ?? scripts.slice(0, MAX_SUGGESTED_SCRIPTS).join(', ');
  throw invalidParameter(
    'script',
    suggestion
      ? `a path inside the skill, such as ${suggestion}`
      : 'omitted, because the skill has no scripts',
    requested,
  );
}

/** The input schema is not enough, because a `skill.yaml` can replace it. */
function validateArguments(args: Json): string[] {
  if (
    Array.isArray(args) &&
    args.every((arg): arg is string => typeof arg === 'string' && !arg.includes('\0'))
  )
    return args;
  throw invalidParameter('args', 'an array of strings with no NUL character', args);
}

function invalidParameter(key: string, expected: string, value: Json): Failure {
  const received = headOf(stringifyJson(value), 200);
  return new Failure('INVALID_PARAMS', `${key} must be ${expected}; got ${received}`, {
    issues: [{ path: `/${key}`, expected, received }],
  });
}

function denyHostRequest(): Promise<never> {
  return Promise.reject(new Failure('PERMISSION_DENIED', 'A script cannot send requests to the server.'));
}
