import type { IncomingHttpHeaders } from 'node:http';
import { ProtocolError, ProtocolErrorCode, type ServerContext } from '@modelcontextprotocol/server';
import { type Arguments, argumentsAt, type JsonPath } from '../core/arguments.ts';
import { type ErrorBody, Failure, statusOf } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonDocument } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Skill } from '../skill/skill.ts';
import type { McpClient } from '../tools/selection.ts';

/** What a handler needs to know of a request, and the SDK does not carry. */
export interface McpRequest extends McpClient {
  arguments: Arguments;
  /** Only where the revision mirrors arguments in headers. */
  headers?: IncomingHttpHeaders;
}

export type ExchangeOf = (context: ServerContext) => McpRequest;

/** Takes a tool's arguments out of the message at `path`. The SDK would refuse text, and lose a number's spelling. */
export function takeArguments(document: JsonDocument, path: JsonPath, message: Json): Arguments {
  const received = argumentsAt(document, [...path, 'params', 'arguments']);
  if (isJsonObject(message) && message.method === 'tools/call' && isJsonObject(message.params))
    message.params.arguments = {};
  return received;
}

export function protocolError(error: ErrorBody): ProtocolError {
  const code = statusOf(error) < 500 ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError;
  return new ProtocolError(code, `${error.code}: ${error.message}`, error);
}

/** The SDK would send any error's message to the client, host paths and all. */
export async function inProtocolTerms<T>(log: Telemetry['log'], work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (thrown) {
    if (thrown instanceof ProtocolError) throw thrown;
    const { body, detail } = Failure.from(thrown);
    if (detail) log.error({ detail }, 'MCP request failed');
    throw protocolError(body);
  }
}

export function isNotFound(thrown: unknown): boolean {
  return thrown instanceof Failure && statusOf(thrown.body) === 404;
}

const AFTER = 'after:';

/** A page of skills that are sorted by id. The cursor names the last id, so that paging survives a reload. */
export function pageAfter(
  skills: readonly Skill[],
  cursor: string | undefined,
  size: number,
): { page: Skill[]; nextCursor?: string } {
  if (cursor && !cursor.startsWith(AFTER))
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'Invalid cursor');
  const lastId = cursor?.slice(AFTER.length) ?? '';
  const rest = skills.filter(({ id }) => id > lastId);
  const page = rest.slice(0, size);
  return rest.length > size ? { page, nextCursor: `${AFTER}${page.at(-1)?.id}` } : { page };
}
