import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { CatalogView } from '../catalog/view.ts';
import type { Call } from '../core/call.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import type { Outcome, Succeeded } from '../core/outcome.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import { isFinished, isJob, type Job, type PendingJob } from '../jobs/job.ts';
import type { JobService } from '../jobs/service.ts';
import { isTrimmed, trimValue } from '../llm/trim.ts';
import { TRIM_LIMITS } from '../schema/limits.ts';
import { headOf, quote, valueAt } from '../schema/values.ts';
import { publicFiles, type Skill } from '../skill/skill.ts';
import { nameOf } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';

/** What a tool call came to. `shown` is all that the model reads. */
export type ToolResult =
  | { kind: 'result'; shown: Json; outcome?: Succeeded; skill?: Skill }
  | { kind: 'job'; shown: Json; job: PendingJob }
  | { kind: 'error'; shown: JsonObject; error: ErrorBody };

export function errorAnswer(error: ErrorBody): ToolResult {
  return { kind: 'error', error, shown: { success: false, error: error as unknown as JsonObject } };
}

export function jobAnswer(job: PendingJob, resultTool: string): ToolResult {
  const { id, status, progress } = job;
  const note = `This runs as a job. Do not call it again: fetch its result with ${howToCall(resultTool, { id })}.`;
  return { kind: 'job', job, shown: { id, status, ...(progress && { progress }), note } };
}

export function howToCall(tool: string, input: JsonObject): string {
  return `the tool ${tool} (or invoke_skill with the skill ${tool}) and ${stringifyJson(input)}`;
}

/** A result with the files that its call kept, and the id by which a later call can have them. */
export function withFiles(shown: Json, { id, files }: Succeeded): Json {
  if (!files) return shown;
  const listed: Json[] = files
    .slice(0, TOOL_LIMITS.listedFiles)
    .map(({ path, size, url }) => ({ path, size, url }));
  if (files.length > listed.length) listed.push(`… ${files.length - listed.length} more files`);
  const isMergeable = isJsonObject(shown) && !('call_id' in shown) && !('files' in shown);
  return { ...(isMergeable ? shown : { result: shown }), call_id: id, files: listed };
}

export function textOf({ shown }: ToolResult): string {
  return typeof shown === 'string' && shown !== '' ? shown : stringifyJson(shown);
}

export interface ResultParts {
  dispatcher: Pick<JobService, 'submit' | 'get' | 'cancel' | 'storeResult'>;
  keptFiles: Pick<OutputFiles, 'open'>;
  /** What links begin with: the public URL, or ''. */
  baseUrl: string;
}

export interface ResultQuery {
  id: string;
  path?: string;
  file?: string;
  offset?: number;
}

/** Puts outcomes into the short form that a model reads, and serves what that form leaves out. */
export class Results {
  constructor(private readonly parts: ResultParts) {}

  /** `call` is needed for an outcome that is not stored yet. */
  async answer(view: CatalogView, done: Outcome | Job, skill?: Skill, call?: Call): Promise<ToolResult> {
    if (isJob(done) && !isFinished(done)) return jobAnswer(done, nameOf(view, 'get_result'));
    if (!done.success) return errorAnswer(done.error);
    const { id, data, model_output: short = data } = done;
    let shown = short;
    // Instructions that stop half way are worse than long ones.
    if (
      isTrimmed(short) &&
      skill?.implementation.kind === 'script' &&
      isJsonObject(data) &&
      'instructions' in data
    )
      shown = data;
    else if (isTrimmed(short)) {
      const isStored =
        isJob(done) || (call !== undefined && (await this.parts.dispatcher.storeResult(call, done)));
      const otherwise = skill && !view.hasEffects(skill) ? ASK_FOR_LESS : DO_NOT_REPEAT;
      shown = isStored
        ? { ...short, note: this.#wayToRest(view, id, otherwise), id }
        : { ...short, note: `This result was trimmed, and is not stored. For the rest, ${otherwise}.` };
    }
    return { kind: 'result', shown: withFiles(shown, done), outcome: done, skill };
  }

  /** The work of `get_result`. */
  async fetch(view: CatalogView, call: Call, { id, path, file, offset }: ResultQuery): Promise<ToolResult> {
    if (file) {
      const { size, parts } = await this.parts.keptFiles.open(id, file, call.caller);
      if (size > TOOL_LIMITS.readFileBytes) throw tooLargeToRead(file);
      return { kind: 'result', shown: pageOf(textOfFile(file, await buffer(parts)), offset ?? 0) };
    }
    const waiting = { waitMs: TOOL_LIMITS.resultWaitMs, signal: call.signal };
    const job = await this.parts.dispatcher.get(id, call.caller, waiting);
    if (!isFinished(job) || !job.success || (path === undefined && offset === undefined))
      return this.answer(view, job);
    return { kind: 'result', shown: pageOf(partAt(job.data, path ?? ''), offset ?? 0) };
  }

  /** Which tools the model was offered is not known here, so the note holds with `get_result` and without. */
  #wayToRest(view: CatalogView, id: string, otherwise: string): string {
    const tool = howToCall(nameOf(view, 'get_result'), { id, path: '', offset: 0 });
    return (
      `This result was trimmed. Read the rest with ${tool}, where path is a JSON Pointer into result. ` +
      `If you have neither tool, ${otherwise}. ` +
      `A program gets the whole from GET ${this.parts.baseUrl}/v1/invocations/${id}`
    );
  }
}

const ASK_FOR_LESS = 'call again and ask for less';
const DO_NOT_REPEAT =
  'do not repeat the call, which may have effects: tell the user that you saw only a part';

export function textOfFile(path: string, content: Buffer): string {
  if (content.length > TOOL_LIMITS.readFileBytes) throw tooLargeToRead(path);
  if (!isUtf8(content))
    throw new Failure('INVALID_PARAMS', `${quote(path)} is not a text file.`, { action: 'try_another_way' });
  return content.toString();
}

function tooLargeToRead(path: string): Failure {
  return new Failure(
    'TOO_LARGE',
    `${quote(path)} is over the ${TOOL_LIMITS.readFileBytes} bytes that a tool reads.`,
  );
}

function partAt(data: Json, path: string): Json {
  const part = valueAt(data, path === '/' ? '' : path.replace(/^(?=[^/])/, '/'));
  if (part === undefined)
    throw new Failure('INVALID_PARAMS', `The result has nothing at the path ${quote(path)}.`);
  return part;
}

/** As much of a value as a model may be shown, from `offset` on: whole items, keys or characters. */
export function pageOf(value: Json, offset: number): JsonObject {
  if (typeof value === 'string') {
    const result = headOf(value.slice(offset), TRIM_LIMITS.resultChars / 2);
    return { result, ...position(offset + result.length, value.length) };
  }
  if (typeof value !== 'object' || value === null) return { result: value };
  const members: Json[] = isJsonObject(value) ? Object.entries(value) : value;
  let end = offset;
  for (let room = TRIM_LIMITS.valueChars; end < members.length; end++) {
    room -= stringifyJson(members[end]).length + 1;
    if (room < 0 && end > offset) break;
  }
  const page = members.slice(offset, end);
  const whole = isJsonObject(value) ? Object.fromEntries(page as [string, Json][]) : page;
  const cut = trimValue(whole);
  const note = 'This member is too long, and was trimmed. Ask for its parts with path.';
  return { result: cut ?? whole, ...(cut !== undefined && { note }), ...position(end, members.length) };
}

function position(end: number, total: number): JsonObject {
  return { total, next_offset: end < total ? end : null };
}

/** One of the files of a `SKILL.md` skill that callers may read. */
export async function readPublicFile(skill: Skill, path: string): Promise<Buffer> {
  const file = posix.normalize(path);
  if (!publicFiles(skill).includes(file))
    throw new Failure('NOT_FOUND', `The skill has no file ${quote(path)}.`, { action: 'fix_and_retry' });
  return readFile(join(await skill.source.snapshot(), file));
}
