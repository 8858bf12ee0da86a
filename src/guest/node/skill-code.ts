/** Imports a skill's code, and encodes what it returns or throws for the `done` frame. */
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inspect, isDeepStrictEqual, types } from 'node:util';
import type { Context } from '../../../types/index.d.ts';
import { isJsonObject, stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import type { Role, WorkerSetup, Thrown } from '../protocol.ts';
import { failedRequests, send, type RunningTask } from './channel.ts';
import { SkillError, SkillValidationError } from './skill-error.ts';
import { asTool } from './tool.ts';

export interface SkillCode {
  run(input: Json, ctx: Context): unknown;
  summarize?: (output: unknown) => unknown;
}

type Callable = (...values: unknown[]) => unknown;

export async function loadCode(
  role: Role,
  { entries, sourceMaps, inspectPort }: WorkerSetup,
): Promise<SkillCode> {
  const file = entries[role]!;
  const debugs = role === 'handler' && inspectPort !== undefined;
  if (sourceMaps) process.setSourceMapsEnabled(true);
  if (debugs) (await import('node:inspector')).open(inspectPort, '127.0.0.1', true);
  const module = await importModule(file);
  const name = role === 'handler' ? 'run' : 'validate';
  const tool = role === 'handler' && !module.run ? (asTool(module.default)?.run as Callable) : undefined;
  const main = tool ?? exported(module, name) ?? exported(module, 'default');
  if (!main) throw new Error(`${basename(file, '.js')} must export a function named ${name}.`);
  if (role === 'handler')
    return {
      run: debugs ? pausingBefore(main) : main,
      summarize: exported(module, 'summarize') ?? exported(module, 'summarizer'),
    };
  return { run: (pair) => validate(main, pair as JsonObject) };
}

/** `import()` needs a thread pool and more of Node's own code, so it is only for a module with top-level `await`. */
export async function importModule(file: string): Promise<Record<string, unknown>> {
  try {
    const loaded = createRequire(file)(file) as Record<string, unknown>;
    if (types.isModuleNamespaceObject(loaded)) return loaded;
    return { run: exported({ default: loaded }, 'run'), default: loaded };
  } catch (error) {
    if ((error as NodeJS.ErrnoException | undefined)?.code !== 'ERR_REQUIRE_ASYNC_MODULE') throw error;
    return (await import(pathToFileURL(file).href)) as Record<string, unknown>;
  }
}

function pausingBefore(handler: Callable): Callable {
  return (...args) => {
    // eslint-disable-next-line no-debugger -- the skill's files are loaded now, so breakpoints can be set
    debugger;
    return handler(...args);
  };
}

/** CommonJS exports are found under `default`. */
function exported(module: Record<string, unknown>, name: string): Callable | undefined {
  const owner = [module, module.default as typeof module | undefined].find(
    (candidate) => typeof candidate?.[name] === 'function',
  );
  return owner && (owner[name] as Callable).bind(owner);
}

async function validate(check: Callable, { output, input }: JsonObject): Promise<unknown> {
  try {
    const returned = await check(output, input);
    // A validator that throws on failure often returns the output on success, or a schema library's copy of it.
    return isJsonObject(output) && isDeepStrictEqual(returned, output) ? [] : returned;
  } catch (thrown) {
    return thrown instanceof SkillValidationError
      ? [false, thrown.problems]
      : [describeThrown(thrown).message];
  }
}

const SUMMARY_WAIT_MS = 1000;

/** The result fields of a `done` frame, as JSON text. The output is encoded before `summarize` can modify it. */
export function resultFields(
  task: RunningTask,
  code: SkillCode,
  output: unknown,
  limitBytes: number,
): string | Promise<string> {
  const data = encode(output, limitBytes);
  if (data === undefined) return thrownFields({ message: '', cause: 'result-size' });
  if (!code.summarize) return `"data":${data}`;
  return summaryOf(task, code, output, limitBytes).then(
    (summary) => `"data":${data},"summary":${summary ?? 'null'}`,
  );
}

export function thrownFields(thrown: Thrown): string {
  return `"thrown":${stringifyJson(thrown)}`;
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}

/** The summary is optional: if it fails, the call still succeeds. */
async function summaryOf(
  task: RunningTask,
  code: SkillCode,
  output: unknown,
  limitBytes: number,
): Promise<string | undefined> {
  let timer: NodeJS.Timeout | undefined;
  try {
    const summary = code.summarize!(output);
    if (!isThenable(summary)) return encode(summary, limitBytes);
    const timeout = new Promise((resolve) => (timer = setTimeout(resolve, SUMMARY_WAIT_MS)));
    return encode(await Promise.race([summary, timeout]), limitBytes);
  } catch (error) {
    send('log', task.number, { level: 'warn', text: `summarize failed: ${describeThrown(error).message}\n` });
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

/** Returns `undefined` if the JSON exceeds the limit. */
function encode(value: unknown, limitBytes: number): string | undefined {
  const json = (stringifyJson(value) as string | undefined) ?? 'null';
  if (json.length * 3 > limitBytes && Buffer.byteLength(json) > limitBytes) return undefined;
  if (json.includes('{}')) rejectLossyValues(value);
  return json;
}

/** `JSON.stringify` writes these as `{}`, which loses their contents. */
const LOSSY_CLASSES: [RegExp, string][] = [
  [/^(?:Map|Headers|URLSearchParams|FormData)$/, 'use Object.fromEntries(value)'],
  [/^(?:Set|Generator|.*Iterator.*)$/, 'use [...value]'],
  [/^Promise$/, 'await it'],
  [/^(?:Response|ReadableStream|AsyncGenerator)$/, 'read it first'],
  [/^(?:ArrayBuffer|Blob|File)$/, 'use base64, or ctx.keep'],
];

function rejectLossyValues(value: unknown): void {
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return;
  const name = (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
  const lossy = name && LOSSY_CLASSES.find(([names]) => names.test(name));
  if (lossy)
    throw new TypeError(`The result contains ${/^[AI]/.test(name) ? 'an' : 'a'} ${name}: ${lossy[1]}.`);
  for (const member of Array.isArray(value) ? value : Object.values(value)) rejectLossyValues(member);
}

const MAX_CAUSES = 5;
const SOCKET_CALLS = /^(connect|listen|bind|send)/;
// Node names the missing package only in the message.
const MISSING_PACKAGE = /^Cannot find (?:package|module) '([^./][^']*)'/;
const FAILED_ALLOCATION = 'Array buffer allocation failed';

export function describeThrown(thrown: unknown): Thrown {
  if (!(thrown instanceof Error)) return { message: messageOfValue(thrown) };
  const message = String(thrown.message || thrown.name);
  const { stack } = thrown;
  if (thrown instanceof SkillError)
    return {
      message,
      stack,
      code: thrown.code,
      retryable: thrown.retryable,
      request: failedRequests.get(thrown),
    };
  return {
    message,
    stack,
    retryable: (thrown as { retryable?: boolean }).retryable,
    ...rootCause(thrown, 0),
  };
}

function messageOfValue(value: unknown): string {
  const message = typeof value === 'string' ? value : (value as { message?: unknown } | null)?.message;
  return typeof message === 'string' ? message : inspect(value);
}

function rootCause(error: NodeJS.ErrnoException, depth: number): Partial<Thrown> {
  const { code, syscall, path, message } = error;
  if (failedRequests.has(error)) return { request: failedRequests.get(error) };
  if (code === 'ERR_MODULE_NOT_FOUND' || code === 'MODULE_NOT_FOUND')
    return { missingModule: MISSING_PACKAGE.exec(message)?.[1] };
  if (
    code === 'ERR_MEMORY_ALLOCATION_FAILED' ||
    (error instanceof RangeError && message === FAILED_ALLOCATION)
  )
    return { cause: 'memory' };
  if (typeof syscall === 'string') {
    if (syscall === 'getaddrinfo' || syscall.startsWith('query')) return { errno: code, cause: 'lookup' };
    return SOCKET_CALLS.test(syscall) ? { errno: code, cause: 'socket' } : { errno: code, path };
  }
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : error.cause;
  return inner instanceof Error && depth < MAX_CAUSES ? rootCause(inner, depth + 1) : { errno: code };
}
