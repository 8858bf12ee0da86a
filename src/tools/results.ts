import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { CatalogView } from '../catalog/view.ts';
import type { Call, Caller } from '../core/call.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import type { Outcome, OutputFile, Succeeded } from '../core/outcome.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import { isFinished, isJob, type Job, type PendingJob } from '../jobs/job.ts';
import type { JobService } from '../jobs/service.ts';
import { isTrimmed, TRIM_LIMITS, trimValue } from '../llm/trim.ts';
import { headOf, quote, valueAt } from '../schema/values.ts';
import { publicFiles, type Skill } from '../skill/skill.ts';
import { type Attachment, attachmentOf } from './attachments.ts';
import { builtInName } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';

/** The result of a tool call. The model sees only `modelOutput` and `attachments`. */
export type ToolResult =
  | {
      kind: 'result';
      modelOutput: Json;
      attachments?: Attachment[];
      /** The model asked to see the attached image, so it is sent even where that takes another message. */
      isViewed?: true;
      outcome?: Succeeded;
      skill?: Skill;
    }
  | { kind: 'job'; modelOutput: Json; job: PendingJob }
  | { kind: 'error'; modelOutput: JsonObject; error: ErrorBody };

/** The arguments of `get_result`. */
interface ResultQuery {
  id: string;
  path?: string;
  file?: string;
  offset?: number;
}

/** Output files in this folder are attached to the result, so that a model can see a chart, for example. */
const INLINE_FOLDER = 'inline/';

/** Captures the id of the call that saved an output file, and the file's encoded path. */
export const OUTPUT_FILE_URL = /\/v1\/invocations\/([\w-]{1,64})\/files\/([^]+)$/;

const ASK_FOR_LESS = 'call again and ask for less';
const DO_NOT_REPEAT =
  'do not repeat the call, because it may have side effects; tell the user that you saw only part of the result';

/** Formats outcomes in the short form that a model sees, and serves the data that this form omits. */
export class ToolResults {
  constructor(
    private readonly jobs: Pick<JobService, 'get'>,
    private readonly outputFiles: Pick<OutputFiles, 'open'>,
    private readonly baseUrl: string,
  ) {}

  /** Pass `store` if the outcome is not stored yet. It is called for a trimmed result, and returns whether it did. */
  async format(
    view: CatalogView,
    caller: Caller,
    outcome: Outcome | Job,
    skill?: Skill,
    store?: (outcome: Outcome) => Promise<boolean>,
  ): Promise<ToolResult> {
    if (isJob(outcome) && !isFinished(outcome))
      return pendingJobResult(outcome, builtInName(view, 'get_result'));
    if (!outcome.success) return errorResult(outcome.error);
    const { id, data, model_output: shortForm = data } = outcome;
    let modelOutput = shortForm;
    // A skill's instructions are never trimmed: incomplete instructions are worse than long ones.
    if (isTrimmed(shortForm) && skill?.kind.runsScripts && isJsonObject(data) && 'instructions' in data)
      modelOutput = data;
    else if (isTrimmed(shortForm)) {
      const isStored = isJob(outcome) || (await store?.(outcome));
      const fallback = skill && !view.hasEffects(skill) ? ASK_FOR_LESS : DO_NOT_REPEAT;
      modelOutput = isStored
        ? { ...shortForm, note: this.#trimmedNote(view, id, fallback), id }
        : {
            ...shortForm,
            note: `This result was trimmed and is not stored. If you need the rest, ${fallback}.`,
          };
    }
    const attachments = outcome.files && (await this.#loadInlineFiles(outcome.files, caller));
    return {
      kind: 'result',
      modelOutput: withOutputFiles(
        outcome.links ? { result: modelOutput, links: outcome.links } : modelOutput,
        outcome,
      ),
      attachments,
      outcome,
      skill,
    };
  }

  /** Implements `get_result`. */
  async get(view: CatalogView, call: Call, { id, path, file, offset }: ResultQuery): Promise<ToolResult> {
    if (file) {
      const { size, parts } = await this.outputFiles.open(id, file, call.caller);
      checkReadableSize(file, size);
      const bytes = await buffer(parts);
      return (
        imageResult(file, bytes) ?? {
          kind: 'result',
          modelOutput: pageOf(decodeTextFile(file, bytes), offset ?? 0),
        }
      );
    }
    const job = await this.jobs.get(id, call.caller, {
      waitMs: TOOL_LIMITS.resultWaitMs,
      signal: call.signal,
    });
    if (!isFinished(job) || !job.success || (path === undefined && offset === undefined))
      return this.format(view, call.caller, job);
    return { kind: 'result', modelOutput: pageOf(selectPath(job.data, path ?? ''), offset ?? 0) };
  }

  async #loadInlineFiles(files: readonly OutputFile[], caller: Caller): Promise<Attachment[]> {
    const attachments: Attachment[] = [];
    let bytesLeft: number = TOOL_LIMITS.attachedBytes;
    for (const { path, size, url } of files) {
      if (!path.startsWith(INLINE_FOLDER) || size > bytesLeft) continue;
      if (attachments.length === TOOL_LIMITS.attachedFiles) break;
      // The call has succeeded, so a file that has expired since is only left out.
      const bytes = await this.outputFiles
        .open(OUTPUT_FILE_URL.exec(url)![1]!, path, caller)
        .then(({ parts }) => buffer(parts))
        .catch(() => undefined);
      if (!bytes) continue;
      bytesLeft -= size;
      attachments.push(attachmentOf(path, bytes));
    }
    return attachments;
  }

  /** The model's tool list is unknown here, so the note must work both with and without `get_result`. */
  #trimmedNote(view: CatalogView, id: string, fallback: string): string {
    const tool = describeCall(builtInName(view, 'get_result'), { id, path: '', offset: 0 });
    return (
      `This result was trimmed. Read the rest with ${tool}, where path is a JSON Pointer into result. ` +
      `If you have neither tool, ${fallback}. ` +
      `Programs can fetch the full result with GET ${this.baseUrl}/v1/invocations/${id}`
    );
  }
}

export function errorResult(error: ErrorBody): ToolResult {
  return { kind: 'error', error, modelOutput: { success: false, error: error as unknown as JsonObject } };
}

/** Returns a result that shows the file to the model as an image, or `undefined` if it is not one. */
export function imageResult(path: string, bytes: Buffer): ToolResult | undefined {
  const image = attachmentOf(path, bytes);
  const { imageType: type } = image;
  return type && { kind: 'result', modelOutput: { path, type, size: bytes.length }, attachments: [image] };
}

export function resultText({ modelOutput }: ToolResult): string {
  return typeof modelOutput === 'string' && modelOutput !== '' ? modelOutput : stringifyJson(modelOutput);
}

/** Implements the `read` argument. Reference documents are returned in full; large data files are trimmed. */
export async function skillFileResult(skill: Skill, path: string): Promise<ToolResult> {
  const bytes = await readPublicFile(skill, path);
  const image = imageResult(path, bytes);
  if (image) return image;
  const text = decodeTextFile(path, bytes);
  if (text.length <= TOOL_LIMITS.resourceChars) return { kind: 'result', modelOutput: text };
  const note = `This file was trimmed. Programs can fetch the full file with GET /v1/skills/${skill.id}/files/${encodeURI(path)}`;
  return { kind: 'result', modelOutput: { trimmed: true, note, result: trimValue(text) ?? text } };
}

/** Reads a file of a `SKILL.md` skill. Throws `NOT_FOUND` unless callers are allowed to read it. */
export async function readPublicFile(skill: Skill, path: string): Promise<Buffer> {
  const file = posix.normalize(path);
  if (!publicFiles(skill).includes(file))
    throw new Failure('NOT_FOUND', `The skill has no file ${quote(path)}.`, { action: 'fix_and_retry' });
  return readFile(join(await skill.source.snapshot(), file));
}

function pendingJobResult(job: PendingJob, resultTool: string): ToolResult {
  const { id, status, progress, approval } = job;
  const state =
    status === 'waiting'
      ? 'A person must approve or deny this call before it goes on, and you cannot do that. Tell the user. Do not send it again.'
      : 'This call is running as a job. Do not repeat it.';
  const note = `${state} Fetch its result with ${describeCall(resultTool, { id })}.`;
  const details = { ...(progress && { progress }), ...(approval && { approval: { ...approval } }) };
  return { kind: 'job', job, modelOutput: { id, status, ...details, note } };
}

function describeCall(tool: string, input: JsonObject): string {
  return `the tool ${tool} (or invoke_skill with the skill ${tool}) and the arguments ${stringifyJson(input)}`;
}

/** Adds the call's output files, and the `call_id` that a later call passes as `files_from`. */
function withOutputFiles(output: Json, { id, files }: Succeeded): Json {
  if (!files) return output;
  const canMerge = isJsonObject(output) && !('call_id' in output) && !('files' in output);
  return { ...(canMerge ? output : { result: output }), call_id: id, files: listedFiles(files) };
}

export function listedFiles(files: readonly OutputFile[]): Json[] {
  const listed = files.slice(0, TOOL_LIMITS.listedFiles).map(({ path, size, url }) => ({ path, size, url }));
  return files.length > listed.length ? [...listed, `… ${files.length - listed.length} more files`] : listed;
}

export function decodeTextFile(path: string, content: Buffer): string {
  checkReadableSize(path, content.length);
  if (!isUtf8(content))
    throw new Failure('INVALID_PARAMS', `${quote(path)} is neither text nor an image that a model accepts.`, {
      action: 'try_another_way',
    });
  return content.toString();
}

export function checkReadableSize(path: string, bytes: number): void {
  const limit = TOOL_LIMITS.readFileBytes;
  if (bytes > limit)
    throw new Failure(
      'TOO_LARGE',
      `${quote(path)} exceeds the limit of ${limit} bytes for files read by a tool.`,
    );
}

function selectPath(data: Json, path: string): Json {
  const value = valueAt(data, path === '/' ? '' : path.replace(/^(?=[^/])/, '/'));
  if (value === undefined)
    throw new Failure('INVALID_PARAMS', `The result has no value at the path ${quote(path)}.`);
  return value;
}

/** Returns as many complete items, keys or characters as fit in a model's result, starting at `offset`. */
function pageOf(value: Json, offset: number): JsonObject {
  if (typeof value === 'string') {
    const result = headOf(value.slice(offset), TRIM_LIMITS.resultChars / 2);
    return { result, ...pagePosition(offset + result.length, value.length) };
  }
  if (typeof value !== 'object' || value === null) return { result: value };
  const entries: Json[] = isJsonObject(value) ? Object.entries(value) : value;
  let end = offset;
  for (let charsLeft = TRIM_LIMITS.valueChars; end < entries.length; end++) {
    charsLeft -= stringifyJson(entries[end]).length + 1;
    if (charsLeft < 0 && end > offset) break;
  }
  const slice = entries.slice(offset, end);
  const page = isJsonObject(value) ? Object.fromEntries(slice as [string, Json][]) : slice;
  const trimmed = trimValue(page);
  const note = 'This entry was too long and was trimmed. Use path to read its parts.';
  return {
    result: trimmed ?? page,
    ...(trimmed !== undefined && { note }),
    ...pagePosition(end, entries.length),
  };
}

function pagePosition(end: number, total: number): JsonObject {
  return { total, next_offset: end < total ? end : null };
}
