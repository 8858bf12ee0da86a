/** Turns the response of an API into a skill's result, or into one of our errors. */
import { STATUS_CODES } from 'node:http';
import { type ErrorCode, Failure, type FailureOptions } from '../../core/errors.ts';
import { type Json, tryParseJson } from '../../core/json.ts';
import type { FetchResponse } from '../../sandbox/task.ts';
import { shorten } from '../../schema/values.ts';
import type { RunResult } from '../kind.ts';
import { JSON_TYPE } from './request.ts';

/** The part of an error response that the caller sees. */
const ERROR_CHARS = 1000;

export async function readResult(response: FetchResponse): Promise<RunResult> {
  const { status } = response;
  const location = headerOf(response, 'location');
  // After a POST, these lead to the result of the finished request.
  if ((status === 302 || status === 303) && location) return { data: { location } };
  if (status >= 300 && status !== 304) throw failureOf(response);
  const data = dataOf(response);
  const result = data === undefined ? await asOutputFile(response) : { data };
  const link = headerOf(response, 'link');
  return link ? { ...result, links: await readLinks(link, response.url) } : result;
}

function headerOf({ headers }: FetchResponse, name: string): string | undefined {
  let found: string | undefined;
  for (const [key, value] of headers) if (key === name) found = found ? `${found}, ${value}` : value;
  return found;
}

const TEXT_TYPE =
  /^text\/|^application\/(?:[\w.+-]+[+-])?(?:xml|yaml|ndjson|javascript|urlencoded)\s*(?:;|$)|charset=/i;

/** Undefined if the body is a file. */
function dataOf(response: FetchResponse): Json | undefined {
  if (response.body.length === 0) return null;
  const type = headerOf(response, 'content-type') ?? '';
  const disposition = headerOf(response, 'content-disposition') ?? '';
  const mayBeJson = JSON_TYPE.test(type) || type === '';
  const isText =
    mayBeJson || (TEXT_TYPE.test(type) && !/^attachment/i.test(disposition) && !/^image/i.test(type));
  const text = isText ? decode(response.body, type) : undefined;
  // The request has succeeded, so a body that is not the JSON that it claims to be is still returned.
  const parsed = mayBeJson && text !== undefined ? tryParseJson(text) : undefined;
  return parsed === undefined ? text : parsed;
}

async function asOutputFile(response: FetchResponse): Promise<RunResult> {
  const [content, type = ''] = [response.body, headerOf(response, 'content-type')];
  const path = await fileNameOf(headerOf(response, 'content-disposition') ?? '', type);
  return {
    data: { file: path, content_type: type || 'application/octet-stream', size: content.length },
    outputFiles: [{ path, content }],
  };
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Returns undefined if the bytes are not text in their declared encoding. */
function decode(content: Buffer, type: string): string | undefined {
  const charset = /charset="?(?!utf-8)([\w-]+)/i.exec(type)?.[1];
  try {
    return (charset ? new TextDecoder(charset, { fatal: true }) : utf8).decode(content);
  } catch {
    return undefined;
  }
}

/** The server's name for the file is used only if it is a plain one. */
async function fileNameOf(disposition: string, type: string): Promise<string> {
  const [{ parse }, { default: mime }] = await Promise.all([import('content-disposition'), import('mime')]);
  const name = parse(disposition).parameters.filename?.split(/[/\\]/).at(-1) ?? '';
  return /^(?!\.)[^\p{C}:]{1,60}$/u.test(name) ? name : `response.${mime.getExtension(type) ?? 'bin'}`;
}

async function readLinks(header: string, base: string): Promise<Record<string, string> | undefined> {
  const { default: LinkHeader } = await import('http-link-header');
  try {
    const links = LinkHeader.parse(header).refs.filter(({ rel }) =>
      /^(?:next|prev|previous|first|last)$/i.test(rel),
    );
    if (links.length === 0) return undefined;
    return Object.fromEntries(links.map(({ rel, uri }) => [rel.toLowerCase(), new URL(uri, base).href]));
  } catch {
    // A malformed header does not undo a request that has succeeded.
    return undefined;
  }
}

/** Any other status is `EXEC_FAILED`. */
const FAILURES: Partial<Record<number, [ErrorCode, FailureOptions?]>> = {
  400: ['INVALID_PARAMS'],
  // Not `UNAUTHORIZED`, which tells a client that its key for this service is wrong.
  401: ['PERMISSION_DENIED'],
  403: ['PERMISSION_DENIED'],
  404: ['NOT_FOUND'],
  408: ['TIMEOUT', { transient: 'retryable' }],
  409: ['CONFLICT'],
  410: ['NOT_FOUND'],
  412: ['CONFLICT'],
  413: ['TOO_LARGE'],
  422: ['INVALID_PARAMS'],
  429: ['OVERLOADED'],
  502: ['UNAVAILABLE', { action: 'retry_later', transient: 'retryable' }],
  503: ['UNAVAILABLE', { action: 'retry_later', transient: 'retryable' }],
  504: ['TIMEOUT', { transient: 'retryable' }],
};

/** The call's `EffectLog` then overrides the action, and prevents a retry, if the request may have had an effect. */
export function failureOf(response: FetchResponse): Failure {
  const { status } = response;
  const body = response.body.toString('utf8', 0, 8 * ERROR_CHARS);
  const location = status < 400 && headerOf(response, 'location');
  const reason = location ? `it has moved to ${location}` : body.replace(/[\s\p{Cc}]+/gu, ' ').trim();
  const answer = `The API answered ${status} ${STATUS_CODES[status] ?? ''}`.trim();
  const message = reason ? `${answer}: ${shorten(reason, ERROR_CHARS)}` : `${answer}.`;
  const waitSeconds = [403, 429, 503].includes(status) ? retryAfter(response) : undefined;
  // The caller waits, not the service: an automatic retry would come before the time that the API asked for.
  if (waitSeconds !== undefined) return new Failure('OVERLOADED', message, { retry_after: waitSeconds });
  const [code, options] = FAILURES[status] ?? ['EXEC_FAILED'];
  return new Failure(code, message, options);
}

/** `Retry-After` is a number of seconds or a date. */
function retryAfter(response: FetchResponse): number | undefined {
  const header = headerOf(response, 'retry-after')?.trim() ?? '';
  const seconds = /^[\d.]{1,12}$/.test(header) ? Number(header) : (Date.parse(header) - Date.now()) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(0, Math.ceil(seconds));
}
