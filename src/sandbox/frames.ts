/** Parses frames from a worker. A skill's code can write to the channel, so every field is untrusted. */
import { Failure, messageOf } from '../core/errors.ts';
import {
  isJsonObject,
  JSON_LIMITS,
  parseDocument,
  stringifyJson,
  wellFormedJson,
  type Json,
  type JsonObject,
} from '../core/json.ts';
import type { DoneFrame, LogLevel, Thrown } from '../guest/protocol.ts';
import { fieldName } from '../schema/values.ts';
import { findRepeatedKey } from '../skill/document.ts';
import type { FetchRequest, HostRequest } from './task.ts';

const LEVELS = ['debug', 'info', 'warn', 'error'] as const;
const CAUSES = ['socket', 'lookup', 'memory', 'result-size'] as const;

export interface FrameBody {
  body: JsonObject;
  /** Set if the frame is valid JSON but has a value that exceeds the JSON limits, so `body` may be inexact. */
  limitError?: string;
}

export function parseBody(json: string): FrameBody {
  try {
    const { value, repeatsKey } = parseDocument(json, JSON_LIMITS.depth + 2);
    return { body: repeatsKey ? { ...asObject(value), thrown: repeatedKeyError(json) } : asObject(value) };
  } catch (error) {
    return { body: asObject(JSON.parse(json) as Json), limitError: messageOf(error) };
  }
}

/** Python writes the keys `1` and `"1"` alike. Looking for that in the worker would slow every call. */
function repeatedKeyError(json: string): JsonObject {
  const [, ...path] = findRepeatedKey(wellFormedJson(json)) ?? [];
  return { message: `${fieldName(path)}: two keys have this name in JSON, so one value would be lost.` };
}

export function parseDone(body: JsonObject): DoneFrame {
  const { data, summary, thrown, runMs, files, keep, used, mustRestart } = body;
  if (used !== undefined && !/^\w+$/.test(asText(used))) throw new TypeError('expected a folder name');
  return {
    data,
    summary,
    thrown: thrown === undefined ? undefined : parseThrown(asObject(thrown)),
    runMs: typeof runMs === 'number' && runMs > 0 ? runMs : 0,
    files: files === undefined ? undefined : asPairs(files),
    keep: keep === undefined ? undefined : asList(keep).map(asText),
    used: used as string | undefined,
    mustRestart: mustRestart === true || undefined,
  };
}

export function parsePrint({ level, text }: JsonObject): { level: LogLevel; text: string } {
  return { level: LEVELS.find((known) => known === level) ?? 'info', text: asText(text) };
}

/** Throws a `Failure` for the handler, since a bad request usually means bad arguments and not a broken worker. */
export function parseRequest({ body, limitError }: FrameBody): HostRequest {
  if (limitError)
    throw new Failure('RESOURCE_EXCEEDED', `The request to the host exceeds a limit: ${limitError}.`);
  if (body.thrown) throw new Failure('EXEC_FAILED', parseThrown(asObject(body.thrown)).message);
  try {
    const { type, request, ref, input = {}, messages = null, output } = asObject(body.request);
    if (type === 'model') return { type, messages };
    if (type === 'debug') return { type, output: asText(output) };
    if (type === 'invoke') return { type, ref: asText(ref), input };
    return { type: 'fetch', request: parseFetch(asObject(request)) };
  } catch (error) {
    throw new Failure('EXEC_FAILED', `Invalid arguments to fetch or invoke: ${messageOf(error)}.`);
  }
}

export function optionalText(value: Json | undefined): string | undefined {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
}

function parseFetch({ url, method, headers, body, redirect }: JsonObject): FetchRequest {
  return {
    url: asText(url),
    method: asText(method),
    headers: asPairs(headers),
    body: typeof body === 'string' ? Buffer.from(body, 'base64') : undefined,
    redirect: redirect === 'manual' || redirect === 'error' ? redirect : 'follow',
  };
}

function parseThrown(thrown: JsonObject): Thrown {
  return {
    message: optionalText(thrown.message) ?? '',
    stack: optionalText(thrown.stack),
    code: optionalText(thrown.code) ?? (thrown.code ? stringifyJson(thrown.code) : undefined),
    retryable: thrown.retryable === true,
    request: Number(thrown.request),
    errno: optionalText(thrown.errno),
    path: optionalText(thrown.path),
    cause: CAUSES.find((known) => known === thrown.cause),
    missingModule: optionalText(thrown.missingModule),
    missingVariable: optionalText(thrown.missingVariable),
    whileLoading: thrown.whileLoading === true || undefined,
  };
}

function asObject(value: Json | undefined): JsonObject {
  if (!isJsonObject(value)) throw new TypeError('expected an object');
  return value;
}

function asList(value: Json | undefined): Json[] {
  if (!Array.isArray(value)) throw new TypeError('expected a list');
  return value;
}

function asPairs(value: Json | undefined): [string, string][] {
  return asList(value).map((pair) => [asText(asList(pair)[0]), asText(asList(pair)[1])]);
}

function asText(value: Json | undefined): string {
  if (typeof value !== 'string') throw new TypeError('expected a string');
  return value;
}
