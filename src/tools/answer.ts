import type { ErrorBody } from '../core/errors.ts';
import { isJsonObject, stringifyJson, type Json, type JsonObject } from '../core/json.ts';
import type { Succeeded } from '../core/outcome.ts';
import type { PendingJob } from '../jobs/job.ts';
import type { Skill } from '../skill/definition.ts';
import { TOOL_LIMITS } from './limits.ts';

/** What a tool call came to. `shown` is all that the model reads. */
export type Answer =
  | { kind: 'result'; shown: Json; outcome?: Succeeded; skill?: Skill }
  | { kind: 'job'; shown: Json; job: PendingJob }
  | { kind: 'error'; shown: JsonObject; error: ErrorBody };

export function errorAnswer(error: ErrorBody): Answer {
  return { kind: 'error', error, shown: { success: false, error: error as unknown as JsonObject } };
}

export function jobAnswer(job: PendingJob, resultTool: string): Answer {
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

export function textOf({ shown }: Answer): string {
  return typeof shown === 'string' && shown !== '' ? shown : stringifyJson(shown);
}
