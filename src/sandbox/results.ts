import { existsSync, readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { Failure, type FailureOptions } from '../core/errors.ts';
import { isWithin } from '../core/files.ts';
import { isJsonObject, type Json } from '../core/json.ts';
import { megabytes } from '../core/units.ts';
import type { DoneFrame, Thrown } from '../guest/protocol.ts';
import { folderFull, isOverfull, readOutputFiles, type RunFolder } from './folders.ts';
import { optionalText } from './frames.ts';
import { CALL_LIMITS, TEXT_LIMITS } from './limits.ts';
import type { Job } from './pool/job.ts';
import type { Program } from './program/program.ts';
import type { TaskResult } from './task.ts';

/** Where an answer came from. */
export interface Origin {
  readonly program: Program;
  readonly root: string;
}

export function resultOf(
  job: Job,
  answer: DoneFrame,
  fault: string | undefined,
  origin: Origin,
): TaskResult | Failure {
  const { data = null, summary } = answer;
  if (job.stopped) return job.stopped.with({ interrupted: true });
  if (fault) return new Failure('RESOURCE_EXCEEDED', `The result is past a limit: ${fault}.`);
  if (answer.thrown) return failureOf(job, answer.thrown, origin);
  if (job.task.role === 'validator')
    return {
      data: problemsOf(data).map((problem) =>
        typeof problem === 'string' ? callerMessage(problem, origin.program, origin.root) : problem,
      ),
    };
  const returned = returnedFailure(data);
  return returned ? failureOf(job, returned, origin) : { data, summary: summary ?? undefined };
}

/** Takes the call's folder from the worker at once; then checks it, reads what was kept, and deletes it. */
export async function withFolder(
  result: TaskResult | Failure,
  { used, keep }: DoneFrame,
  origin: Origin,
  run: RunFolder,
): Promise<TaskResult | Failure> {
  const folder = used === undefined ? undefined : run.moveAside(`${origin.root}/${used}`);
  try {
    if (result instanceof Failure) return result;
    if (folder && (await isOverfull(folder))) return folderFull();
    return keep ? { ...result, outputFiles: await readOutputFiles(folder, keep) } : result;
  } catch (error) {
    const { code, message, detail } = Failure.from(error);
    return new Failure(code, callerMessage(message, origin.program, origin.root), { detail });
  } finally {
    if (folder) void run.remove(folder);
  }
}

function failureOf(job: Job, thrown: Thrown, { program, root }: Origin): Failure {
  const refusal = job.failedReplies?.get(thrown.reply ?? 0);
  if (refusal) return refusal;
  const [code, message, options] = judgeThrown(thrown, program, root);
  const stack = job.task.call.recorded ? thrown.stack : undefined;
  return new Failure(code, callerMessage(message, program, root) || 'The handler failed.', {
    ...options,
    detail: stack && program.mask(stack).slice(0, TEXT_LIMITS.lineLength),
  });
}

const CODE = /^[A-Z][A-Z0-9_]{1,63}$/;
const REFUSALS = ['EACCES', 'EPERM'];
const NETWORK_ERRORS = /^(ECONN|ENET|EHOST|ETIMEDOUT$)/;
const PACKAGE_IN_PATH = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/;

type Verdict = [code: string, message: string, options?: FailureOptions];

/** What an error in a skill's code means to its caller. The message is not yet fit to show. */
export function judgeThrown(thrown: Thrown, program: Program, root: string): Verdict {
  const { code, errno = '', cause, path, retryable } = thrown;
  const message = thrown.whileLoading ? `The skill could not be loaded: ${thrown.message}` : thrown.message;
  const transient = retryable === true ? 'retryable' : undefined;
  if (code) return [...withCode(code, message), { transient }];
  if (cause === 'memory') return verdictOf(outOfMemory(program));
  if (cause === 'result-size')
    return ['RESOURCE_EXCEEDED', `The result passed its limit of ${megabytes(CALL_LIMITS.resultBytes)}.`];
  if (errno === 'EFBIG') return verdictOf(folderFull());
  if (errno === 'ENOSPC' || errno === 'EDQUOT') return ['RESOURCE_EXCEEDED', 'The disk is full.'];

  const refused = REFUSALS.includes(errno);
  // Node looks above the data folder too, and may find a package there that the skill cannot read.
  const unreadable = refused && thrown.whileLoading ? PACKAGE_IN_PATH.exec(path ?? '')?.[1] : undefined;
  const missing = thrown.missingModule ?? unreadable;
  if (missing) return ['UNAVAILABLE', missingModule(missing, program)];
  if (program.offline && (cause === 'lookup' || (cause === 'socket' && refused)))
    return ['PERMISSION_DENIED', NO_SOCKETS];
  if (refused) return ['PERMISSION_DENIED', `${message}. ${grantFor(path, program, root)}`];
  if (thrown.missingVariable) return unseenVariable(thrown.missingVariable, program);
  const onNetwork = cause === 'lookup' || NETWORK_ERRORS.test(errno);
  return ['EXEC_FAILED', message, { transient: transient ?? (onNetwork ? 'network' : undefined) }];
}

/** A handler may also fail by returning `{success: false, error_code, error_message}`. */
export function returnedFailure(data: Json): Thrown | undefined {
  if (!isJsonObject(data) || data.success !== false) return undefined;
  const [code, message] = [data.error_code, data.error_message].map(optionalText);
  if (!code && !message) return undefined;
  return { code, message: message ?? 'The skill reported a failure.', retryable: data.retryable === true };
}

export function outOfMemory({ skill }: Program): Failure {
  const limit = megabytes(skill.memoryBytes);
  return new Failure(
    'RESOURCE_EXCEEDED',
    `The skill passed its memory limit of ${limit}, set by \`memory\`.`,
  );
}

const NO_SOCKETS =
  'The skill may not open sockets. Use ctx.fetch and add the host to permissions.network, ' +
  'or set permissions.network: true.';

function verdictOf({ code, message }: Failure): Verdict {
  return [code, message];
}

function withCode(code: string, message: string): [string, string] {
  // `OK` is how metrics count a success.
  if (CODE.test(code) && code !== 'OK') return [code, message];
  return ['EXEC_FAILED', `${message} (${code}: an error's code must be written LIKE_THIS, and not be OK)`];
}

function missingModule(name: string, { skill, setup }: Program): string {
  const file = Object.values(setup.entries).some((entry) => entry?.endsWith('.py'))
    ? 'requirements.txt'
    : 'package.json';
  return `The module ${name} is not installed. Add it to ${file} unless it is declared already, and run: skillhost deps ${skill.id}`;
}

function unseenVariable(name: string, { skill }: Program): Verdict {
  return skill.permissions.env.includes(name)
    ? ['UNAVAILABLE', `The variable ${name} is not set for the service.`]
    : ['PERMISSION_DENIED', `The skill may not see the variable ${name}. Add it to permissions.env.`];
}

function grantFor(path: string | undefined, { launch, setup }: Program, root: string): string {
  if (!path) return 'The sandbox does not allow this.';
  if (isWithin(path, root) || path.startsWith('./'))
    return 'chmod does nothing in a skill: give a file its mode when you create it, or run it through its interpreter.';
  if (isWithin(path, setup.codeDir)) return 'A skill cannot change its own files: write to ctx.workdir.';
  const [readable, writable] = [launch.granted?.read, launch.granted?.write].map((grants) =>
    grants?.find((grant) => isWithin(path, grant)),
  );
  if (writable && !existsSync(writable))
    return 'A grant is for what exists: create it first, or add the folder above it to permissions.write.';
  return readable
    ? 'To change it, add its folder to permissions.write.'
    : 'Add its folder to permissions.read, or to permissions.write to change it.';
}

/** What a validator returned, as a list. People also return nothing, a verdict, or a verdict with reasons. */
export function problemsOf(returned: Json): Json[] {
  if (Array.isArray(returned))
    return typeof returned[0] === 'boolean' ? judged(returned[0], returned[1]) : returned.map(worded);
  if (typeof returned === 'boolean') return judged(returned, null);
  if (isJsonObject(returned) && typeof returned.valid === 'boolean')
    return judged(returned.valid, returned.errors ?? returned.issues ?? returned.problems);
  return returned === null || returned === '' ? [] : [worded(returned)];
}

/** `{path, message}`, as schema libraries report a problem. */
function worded(problem: Json): Json {
  if (!isJsonObject(problem) || typeof problem.message !== 'string') return problem;
  const place = [problem.path ?? problem.field ?? []]
    .flat()
    .flatMap((key) => optionalText(key) ?? [])
    .join('.');
  return place ? `${place}: ${problem.message}` : problem.message;
}

function judged(valid: boolean, reasons: Json | undefined): Json[] {
  if (valid) return [];
  const problems = problemsOf(reasons ?? null);
  return problems.length > 0 ? problems : ['The validator refused the output.'];
}

/** `/v1/orders` in a message is no host path; `/srv/orders` is. */
const TOP_FOLDERS = new Set(readdirSync('/'));
const ABSOLUTE_PATH = /(?:file:\/\/|(?<![\w.:/~-])|(?<=:)(?!\/\/))\/([^\s/'"`]+)\/[^\s'"`:,;)\]]*/g;
const STACK_LINE = /^\s+(at .*(:\d+:\d+\)?|\)) ?\{?|File ".*", line \d+.*)$|^Traceback \(most recent/;

/** What a skill said, fit for its caller: short, with no secret, stack trace or host path. */
export function callerMessage(text: string, { mask, setup }: Program, root: string): string {
  // Files of the skill and of the call keep their relative names.
  const [code, calls] = [setup.codeDir, root].map((folder) => folder.replace(/\W/g, '\\$&'));
  const ownFolders = new RegExp(`(file://)?(${code}|${calls}(/\\w+)?)/?`, 'g');
  const lines = mask(text)
    .slice(0, 4 * TEXT_LIMITS.messageLength)
    .split('\nRequire stack:')[0]!
    .split('\n');
  return lines
    .filter((line) => !STACK_LINE.test(line))
    .join('\n')
    .replace(ownFolders, '')
    .replace(ABSOLUTE_PATH, (path, top: string) => (TOP_FOLDERS.has(top) ? `…/${basename(path)}` : path))
    .slice(0, TEXT_LIMITS.messageLength)
    .trim();
}
