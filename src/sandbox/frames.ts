import { messageOf } from '../core/errors.ts';
import {
  isJsonObject,
  type Json,
  JSON_LIMITS,
  type JsonObject,
  parseJson,
  stringifyJson,
} from '../core/json.ts';
import type { DoneFrame, LogLevel, Thrown } from '../guest/protocol.ts';
import type { FetchRequest, HostRequest } from './task.ts';

// A skill's code can write to the channel. These give each frame the shape that its type promises, or throw.

export interface Body {
  body: JsonObject;
  /** The frame is JSON, but holds a value past the codec's limits. */
  fault?: string;
}

export function readBody(json: string): Body {
  try {
    return { body: object(parseJson(json, JSON_LIMITS.depth + 2)) };
  } catch (error) {
    return { body: object(JSON.parse(json) as Json), fault: messageOf(error) };
  }
}

export function readAnswer({ data, summary, thrown, runMs, keep, used, spoiled }: JsonObject): DoneFrame {
  if (used !== undefined && !/^\w+$/.test(text(used))) throw new TypeError('not a folder name');
  return {
    data,
    summary,
    thrown: thrown === undefined ? undefined : readThrown(object(thrown)),
    runMs: typeof runMs === 'number' && runMs > 0 ? runMs : 0,
    keep: keep === undefined ? undefined : list(keep).map(text),
    used: used as string | undefined,
    spoiled: spoiled === true || undefined,
  };
}

export function readPrint({ level, text: printed }: JsonObject): { level: LogLevel; text: string } {
  return { level: LEVELS.find((known) => known === level) ?? 'info', text: text(printed) };
}

export function readRequest(value: Json | undefined): HostRequest {
  const { type, request, ref, input = {}, messages = null } = object(value);
  if (type === 'model') return { type, messages };
  if (type === 'invoke') return { type, ref: text(ref), input };
  const { url, method, headers, body, redirect } = object(request);
  const fetched: FetchRequest = {
    url: text(url),
    method: text(method),
    headers: list(headers).map((pair) => [text(list(pair)[0]), text(list(pair)[1])]),
    body: optionalText(body),
    redirect: redirect === 'manual' || redirect === 'error' ? redirect : 'follow',
  };
  return { type: 'fetch', request: fetched };
}

const LEVELS = ['debug', 'info', 'warn', 'error'] as const;
const CAUSES = ['socket', 'lookup', 'memory', 'result-size'] as const;

function readThrown(thrown: JsonObject): Thrown {
  return {
    message: optionalText(thrown.message) ?? '',
    stack: optionalText(thrown.stack),
    code: optionalText(thrown.code) ?? (thrown.code ? stringifyJson(thrown.code) : undefined),
    retryable: thrown.retryable === true,
    reply: Number(thrown.reply),
    errno: optionalText(thrown.errno),
    path: optionalText(thrown.path),
    cause: CAUSES.find((known) => known === thrown.cause),
    missingModule: optionalText(thrown.missingModule),
    missingVariable: optionalText(thrown.missingVariable),
    whileLoading: thrown.whileLoading === true || undefined,
  };
}

function object(value: Json | undefined): JsonObject {
  if (!isJsonObject(value)) throw new TypeError('an object was expected');
  return value;
}

function list(value: Json | undefined): Json[] {
  if (!Array.isArray(value)) throw new TypeError('a list was expected');
  return value;
}

function text(value: Json | undefined): string {
  if (typeof value !== 'string') throw new TypeError('text was expected');
  return value;
}

export function optionalText(value: Json | undefined): string | undefined {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
}
