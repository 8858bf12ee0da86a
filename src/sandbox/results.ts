/** Turns a worker's `done` frame into a task's result or failure, in the same way for Node and Python. */
import { existsSync, readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { Failure, type FailureOptions } from '../core/errors.ts';
import { isJsonObject, textOf, type Json } from '../core/json.ts';
import { isWithin } from '../core/files.ts';
import { megabytes } from '../core/units.ts';
import type { DoneFrame, Thrown } from '../guest/protocol.ts';
import { headOf, shorten } from '../schema/values.ts';
import { exceedsFolderLimit, folderLimitFailure, readOutputFiles, type RunFolder } from './folders.ts';
import { optionalText } from './frames.ts';
import { CALL_LIMITS, TEXT_LIMITS } from './limits.ts';
import type { Program } from './program/program.ts';
import { asResultWrapper } from './result-wrapper.ts';
import { maskText } from './secrets.ts';
import type { Task, TaskResult } from './task.ts';

const ERROR_CODE = /^[A-Z][A-Z0-9_]{1,63}$/;
const PERMISSION_ERRORS = ['EACCES', 'EPERM'];
const NETWORK_ERRORS = /^(ECONN|ENET|EHOST|ETIMEDOUT$)/;
const PACKAGE_IN_PATH = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/;
const NO_SOCKETS =
  'The skill may not open sockets. Use ctx.fetch and add the host to permissions.network, ' +
  'or set permissions.network: true.';

/** Distinguishes a host path such as `/srv/orders` from a URL path such as `/v1/orders`. */
const TOP_FOLDERS = new Set(readdirSync('/'));
const ABSOLUTE_PATH = /(?:file:\/\/|(?<![\w.:/~-])|(?<=:)(?!\/\/))\/([^\s/'"`]+)\/[^\s'"`:,;)\]]*/g;
const STACK_LINE = /^\s+(at .*(:\d+:\d+\)?|\)) ?\{?|File ".*", line \d+.*)$|^Traceback \(most recent/;

/** The worker that produced a result. */
export interface ResultSource {
  readonly program: Program;
  readonly root: string;
}

interface FinishedTask {
  task: Task;
  stopped: Failure | undefined;
  failedRequests: Map<number, Failure> | undefined;
}

export function resultOf(
  finished: FinishedTask,
  { data = null, summary, thrown }: DoneFrame,
  limitError: string | undefined,
  source: ResultSource,
): TaskResult | Failure {
  if (finished.stopped) return finished.stopped.with({ interrupted: true });
  if (limitError) return new Failure('RESOURCE_EXCEEDED', `The result exceeds a limit: ${limitError}.`);
  if (thrown) return failureOf(finished, thrown, source);
  if (finished.task.role === 'validator')
    return {
      data: problemsOf(data).map((problem) =>
        typeof problem === 'string' ? callerMessage(problem, source) : problem,
      ),
    };
  const returned = returnedError(data);
  if (returned) return failureOf(finished, returned, source);
  const { skill, call } = finished.task;
  const wrapper = asResultWrapper(data, skill.outputSchema);
  if (!wrapper) return { data, summary: summary ?? undefined };
  const raw = call.recorded ? textOf(wrapper.raw_output ?? '') : '';
  const rawOutput = shorten(source.program.mask(maskText(raw, call.maskedValues)), TEXT_LIMITS.lineLength);
  return { data: wrapper.data, summary: wrapper.model_output ?? summary ?? undefined, rawOutput };
}

/**
 * Moves the request folder out of the worker's reach at once, checks its size, reads the output files, and
 * deletes it.
 */
export async function collectFolder(
  result: TaskResult | Failure,
  { used, keep }: DoneFrame,
  source: ResultSource,
  runFolder: RunFolder,
): Promise<TaskResult | Failure> {
  const folder = used === undefined ? undefined : runFolder.moveAside(`${source.root}/${used}`);
  try {
    if (result instanceof Failure) return result;
    if (folder && (await exceedsFolderLimit(folder))) return folderLimitFailure();
    return keep ? { ...result, outputFiles: await readOutputFiles(folder, keep) } : result;
  } catch (error) {
    const { code, message, detail } = Failure.from(error);
    return new Failure(code, callerMessage(message, source), { detail });
  } finally {
    if (folder) void runFolder.remove(folder);
  }
}

/** Makes a skill's text safe to show to its caller: truncated, and without secrets, stack traces or host paths. */
export function callerMessage(text: string, { program, root }: ResultSource): string {
  // The skill's files and the call's files keep their relative paths.
  const [code, calls] = [program.setup.codeDir, root].map((folder) => folder.replace(/\W/g, '\\$&'));
  const ownFolders = new RegExp(`(file://)?(${code}|${calls}(/\\w+)?)/?`, 'g');
  const lines = headOf(program.mask(text), 4 * TEXT_LIMITS.messageLength)
    .split('\nRequire stack:')[0]!
    .split('\n');
  const message = lines
    .filter((line) => !STACK_LINE.test(line))
    .join('\n')
    .replace(ownFolders, '')
    .replace(ABSOLUTE_PATH, (path, top: string) => (TOP_FOLDERS.has(top) ? `…/${basename(path)}` : path));
  return headOf(message, TEXT_LIMITS.messageLength).trim();
}

export function outOfMemory({ skill }: Program): Failure {
  const limit = megabytes(skill.memoryBytes);
  return new Failure(
    'RESOURCE_EXCEEDED',
    `The skill exceeded its memory limit of ${limit}, set by \`memory\`.`,
  );
}

/** A handler can also fail by returning `{success: false, error_code, error_message}`. */
function returnedError(data: Json): Thrown | undefined {
  if (!isJsonObject(data) || data.success !== false) return undefined;
  const [code, message] = [data.error_code, data.error_message].map(optionalText);
  if (!code && !message) return undefined;
  const retryable = data.retryable === true;
  return { code: code || 'EXEC_FAILED', message: message ?? 'The skill reported a failure.', retryable };
}

function failureOf({ task, failedRequests }: FinishedTask, thrown: Thrown, source: ResultSource): Failure {
  const hostFailure = failedRequests?.get(thrown.request ?? 0);
  if (hostFailure) return hostFailure;
  const { code, message, transient } = classifyError(thrown, source);
  const { recorded, maskedValues } = task.call;
  const stack = recorded && thrown.stack ? maskText(thrown.stack, maskedValues) : undefined;
  return new Failure(code, callerMessage(maskText(message, maskedValues), source) || 'The handler failed.', {
    transient,
    origin: originOf(task, thrown),
    detail: stack && headOf(source.program.mask(stack), TEXT_LIMITS.lineLength),
  });
}

function originOf({ role }: Task, { whileLoading, code, request }: Thrown): FailureOptions['origin'] {
  if (whileLoading) return 'load';
  // The script runner raises these two before it starts the script. Its other errors are not the author's.
  if (role === 'script') return code === 'INVALID_PARAMS' || code === 'UNAVAILABLE' ? 'load' : undefined;
  return code && !request ? 'verdict' : undefined;
}

/** Its message may still contain secrets and host paths. */
interface ClassifiedError extends Pick<FailureOptions, 'transient'> {
  code: string;
  message: string;
}

function classifyError(thrown: Thrown, source: ResultSource): ClassifiedError {
  const { program } = source;
  const { code, errno = '', cause, path, retryable } = thrown;
  const message = thrown.whileLoading ? `The skill could not be loaded: ${thrown.message}` : thrown.message;
  const transient = retryable === true ? 'retryable' : undefined;
  if (code) return { ...customError(code, message), transient };
  if (cause === 'memory') return outOfMemory(program);
  if (cause === 'result-size') {
    const limit = megabytes(CALL_LIMITS.resultBytes);
    return { code: 'RESOURCE_EXCEEDED', message: `The result exceeded its limit of ${limit}.` };
  }
  if (errno === 'EFBIG') return folderLimitFailure();
  if (errno === 'ENOSPC' || errno === 'EDQUOT')
    return { code: 'RESOURCE_EXCEEDED', message: 'The disk is full.' };

  const denied = PERMISSION_ERRORS.includes(errno);
  // Node also searches the parents of the data folder, and may find a package there that the skill cannot read.
  const unreadable = denied && thrown.whileLoading ? PACKAGE_IN_PATH.exec(path ?? '')?.[1] : undefined;
  const missing = thrown.missingModule ?? unreadable;
  if (missing) return missingModuleError(missing, program);
  if (program.offline && (cause === 'lookup' || (cause === 'socket' && denied)))
    return { code: 'PERMISSION_DENIED', message: NO_SOCKETS };
  if (denied) return { code: 'PERMISSION_DENIED', message: `${message}. ${permissionHint(path, source)}` };
  if (thrown.missingVariable) return missingVariableError(thrown.missingVariable, program);
  const isNetworkError = cause === 'lookup' || NETWORK_ERRORS.test(errno);
  return { code: 'EXEC_FAILED', message, transient: transient ?? (isNetworkError ? 'network' : undefined) };
}

function customError(code: string, message: string): ClassifiedError {
  // Metrics use `OK` for success.
  if (ERROR_CODE.test(code) && code !== 'OK') return { code, message };
  const rule = 'an error code must be written LIKE_THIS and must not be OK';
  return { code: 'EXEC_FAILED', message: `${message} (${code}: ${rule})` };
}

function missingModuleError(name: string, { skill, setup }: Program): ClassifiedError {
  const isPython = Object.values(setup.entries).some((entry) => entry?.endsWith('.py'));
  const file = isPython ? 'requirements.txt' : 'package.json';
  return {
    code: 'UNAVAILABLE',
    message: `The module ${name} is not installed. Add it to ${file} if it is not listed there, and run: skillhost deps ${skill.id}`,
  };
}

function missingVariableError(name: string, { skill }: Program): ClassifiedError {
  return skill.permissions.env.includes(name)
    ? { code: 'UNAVAILABLE', message: `The variable ${name} is not set for the service.` }
    : {
        code: 'PERMISSION_DENIED',
        message: `The skill may not read the variable ${name}. Add it to permissions.env.`,
      };
}

function permissionHint(
  path: string | undefined,
  { program: { launch, setup }, root }: ResultSource,
): string {
  if (!path) return 'The sandbox does not allow this.';
  if (isWithin(path, root) || path.startsWith('./'))
    return "chmod does nothing in a skill: set a file's mode when you create it, or run it through its interpreter.";
  if (isWithin(path, setup.codeDir)) return 'A skill cannot change its own files: write to ctx.workdir.';
  const [readable, writable] = [launch.granted?.read, launch.granted?.write].map((grants) =>
    grants?.find((grant) => isWithin(path, grant)),
  );
  if (writable && !existsSync(writable))
    return 'A granted path must already exist: create it first, or add its parent folder to permissions.write.';
  return readable
    ? 'To change it, add its folder to permissions.write.'
    : 'Add its folder to permissions.read, or to permissions.write to change it.';
}

/** Normalizes a validator's return value to a list. It may also be nothing, a boolean, or a boolean with reasons. */
function problemsOf(returned: Json): Json[] {
  if (Array.isArray(returned))
    return typeof returned[0] === 'boolean'
      ? problemsUnless(returned[0], returned[1])
      : returned.map(formatProblem);
  if (typeof returned === 'boolean') return problemsUnless(returned, null);
  if (isJsonObject(returned) && typeof returned.valid === 'boolean')
    return problemsUnless(returned.valid, returned.errors ?? returned.issues ?? returned.problems);
  return returned === null || returned === '' ? [] : [formatProblem(returned)];
}

function problemsUnless(valid: boolean, reasons: Json | undefined): Json[] {
  if (valid) return [];
  const problems = problemsOf(reasons ?? null);
  return problems.length > 0 ? problems : ['The validator rejected the output.'];
}

/** Schema libraries report a problem as `{path, message}`. */
function formatProblem(problem: Json): Json {
  if (!isJsonObject(problem) || typeof problem.message !== 'string') return problem;
  const path = [problem.path ?? problem.field ?? []]
    .flat()
    .flatMap((key) => optionalText(key) ?? [])
    .join('.');
  return path ? `${path}: ${problem.message}` : problem.message;
}
