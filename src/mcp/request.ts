import type { IncomingHttpHeaders } from 'node:http';
import { ProtocolError, ProtocolErrorCode, type ServerContext } from '@modelcontextprotocol/server';
import type { Registry } from '../catalog/registry.ts';
import { type Arguments, argumentsAt, type JsonPath } from '../core/arguments.ts';
import { type ErrorBody, Failure, statusOf } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonDocument } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import type { JobService } from '../jobs/service.ts';
import { objectOf } from '../schema/keywords.ts';
import type { Skill } from '../skill/skill.ts';
import type { McpClient } from '../tools/selection.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { Workspaces } from '../workspaces/workspaces.ts';

/** The services that MCP request handlers use. */
export interface McpServices {
  registry: Pick<Registry, 'viewFor' | 'onChange'>;
  toolbox: Toolbox;
  workspaces: Workspaces | undefined;
  jobs: Pick<JobService, 'get' | 'cancel'>;
  outputFiles: Pick<OutputFiles, 'open'>;
  telemetry: Telemetry;
}

/** Request data that handlers need but the SDK does not pass to them. */
export interface McpRequest extends McpClient {
  arguments: Arguments;
  /** Set only for protocol revisions that mirror arguments in HTTP headers. */
  headers?: IncomingHttpHeaders;
}

/** Looks up the request that a handler is serving. Each transport provides one. */
export type RequestLookup = (context: ServerContext) => McpRequest;

/**
 * Removes the tool arguments from the message at `path` and returns them. The SDK must not see them: it rejects
 * arguments sent as a string, and loses the original text of numbers.
 */
export function takeArguments(document: JsonDocument, path: JsonPath, message: Json): Arguments {
  const received = argumentsAt(document, [...path, 'params', 'arguments']);
  if (isJsonObject(message) && message.method === 'tools/call' && isJsonObject(message.params))
    message.params.arguments = {};
  return received;
}

/** These clients give their model `structuredContent` in place of the short form, the file list and images. */
const SHOWS_STRUCTURED_CONTENT = /^(?:claude[- ]code|visual studio code|codex|opencode)/i;

/** Whether the message, or the `User-Agent` header, comes from a client that must not get `structuredContent`. */
export function needsContentOnly(message: Json | undefined, userAgent = ''): boolean {
  const { clientInfo, _meta } = objectOf(objectOf(message).params);
  const { name } = objectOf(clientInfo ?? objectOf(_meta)['io.modelcontextprotocol/clientInfo']);
  return (
    SHOWS_STRUCTURED_CONTENT.test(userAgent) ||
    (typeof name === 'string' && SHOWS_STRUCTURED_CONTENT.test(name))
  );
}

/** Turns `structuredContent` off, unless the client chose otherwise. */
export function withContentOnly(client: McpClient): McpClient {
  return { ...client, choice: { ...client.choice, structured: client.choice.structured ?? false } };
}

const CURSOR_PREFIX = 'after:';

/** Returns one page of skills, which must be sorted by id. The cursor is the last id, so it stays valid after a reload. */
export function paginate(
  skills: readonly Skill[],
  cursor: string | undefined,
  size: number,
): { page: Skill[]; nextCursor?: string } {
  if (cursor && !cursor.startsWith(CURSOR_PREFIX))
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'Invalid cursor');
  const lastId = cursor?.slice(CURSOR_PREFIX.length) ?? '';
  const remaining = skills.filter(({ id }) => id > lastId);
  const page = remaining.slice(0, size);
  return remaining.length > size ? { page, nextCursor: `${CURSOR_PREFIX}${page.at(-1)?.id}` } : { page };
}

export function protocolError(error: ErrorBody): ProtocolError {
  const code = statusOf(error) < 500 ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError;
  return new ProtocolError(code, `${error.code}: ${error.message}`, error);
}

export function isNotFound(error: unknown): boolean {
  return error instanceof Failure && statusOf(error.body) === 404;
}
