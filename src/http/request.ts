import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Static, TSchema } from '@sinclair/typebox';
import type {
  FastifyBaseLogger,
  FastifyInstance,
  FastifyReply,
  FastifyRequest,
  FastifyTypeProvider,
} from 'fastify';
import type { IssuedKeys } from '../auth/issued-keys.ts';
import { mergeSecrets, parseSecrets } from '../auth/call-secrets.ts';
import type { Access } from '../auth/access.ts';
import type { SkillFolders } from '../catalog/folders.ts';
import type { Registry } from '../catalog/registry.ts';
import { Call, type Caller, type CallOptions, CONTEXT_BYTES } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import {
  isJsonObject,
  type JsonDocument,
  type JsonObject,
  stringifyJson,
  tryParseJson,
} from '../core/json.ts';
import { type Telemetry, validTraceparent } from '../core/telemetry.ts';
import type { Actor, AuditLog } from '../history/audit.ts';
import type { CallStats } from '../history/call-stats.ts';
import type { Journal } from '../history/journal.ts';
import type { RecentCalls } from '../history/recent-calls.ts';
import type { Reviews } from '../history/reviews.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import type { JobService } from '../jobs/service.ts';
import type { ModelClient } from '../llm/client.ts';
import type { Releases } from '../releases/releases.ts';
import type { Router } from '../search/router.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { Workspaces } from '../workspaces/workspaces.ts';

/** The services that route handlers use. */
export interface HttpServices {
  registry: Registry;
  folders: SkillFolders;
  pipeline: Pipeline;
  jobs: JobService;
  outputFiles: OutputFiles;
  toolbox: Toolbox;
  workspaces: Workspaces | undefined;
  router: Router;
  model: ModelClient;
  releases: Releases;
  issuedKeys: IssuedKeys;
  journal: Journal;
  recentCalls: RecentCalls;
  callStats: CallStats;
  reviews: Reviews;
  audit: AuditLog;
  telemetry: Telemetry;
  /** The prefix for links: the public URL, or '' for relative links. */
  baseUrl: string;
  settings: { allowedOrigins?: string[] };
}

export type App = FastifyInstance<
  Server,
  IncomingMessage,
  ServerResponse,
  FastifyBaseLogger,
  TypeBoxProvider
>;

interface TypeBoxProvider extends FastifyTypeProvider {
  validator: this['schema'] extends TSchema ? Static<this['schema']> : unknown;
  /** Response schemas are only documentation. Responses are serialized with `stringifyJson`. */
  serializer: unknown;
}

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Defaults to `admin`. */
    access?: Access;
    /** Marks a POST that changes nothing and runs no skill, so that a viewer may send it. */
    readOnly?: boolean;
    /** Marks a public route whose response depends on who is signed in. */
    personalized?: boolean;
  }
  interface FastifyRequest {
    /** On a public route, it is null unless the request identifies somebody. */
    caller: Caller;
    /** The caller and its address, for the audit log. */
    readonly actor: Actor;
    /** The parsed JSON body and its source text. It is `{}` if the request has no body. */
    document: JsonDocument;
  }
}

/** The values that a request's body can set for its calls. */
export interface CallFields {
  context?: JsonObject;
  secrets?: unknown;
}

/** Creates a call for the request, and notifies it if the client disconnects. */
export function createCall(request: FastifyRequest, reply: FastifyReply, body?: CallFields): Call {
  const call = new Call(callOptionsOf(request, body));
  const response = reply.raw;
  if (response.destroyed) queueMicrotask(() => call.clientDisconnected());
  response.on('close', () => {
    if (!response.writableEnded) call.clientDisconnected();
  });
  return call;
}

/** Reads the call options from the request's headers and body. A gateway may set the headers, so their keys win. */
export function callOptionsOf({ caller, headers }: FastifyRequest, body?: CallFields): CallOptions {
  const header = utf8Header(headers['x-skill-context']);
  const context = header === undefined ? body?.context : { ...body?.context, ...parseContext(header) };
  if (context && Buffer.byteLength(stringifyJson(context)) > CONTEXT_BYTES)
    throw new Failure('TOO_LARGE', `context exceeds the limit of ${CONTEXT_BYTES} bytes.`);
  return {
    caller,
    context,
    secrets: mergeSecrets(body?.secrets, parseSecrets(utf8Header(headers['x-skill-secrets']))),
    sessionId: sessionIdOf(headers),
    traceparent: validTraceparent(headers.traceparent),
  };
}

function utf8Header(header: string | string[] | undefined): string | undefined {
  return typeof header === 'string' ? Buffer.from(header, 'latin1').toString() : undefined;
}

export function sessionIdOf(headers: FastifyRequest['headers']): string | undefined {
  return headers['x-session-id'] as string | undefined;
}

export function parseContext(text: string): JsonObject {
  const context = tryParseJson(text);
  if (isJsonObject(context)) return context;
  throw new Failure('INVALID_PARAMS', 'context (or X-Skill-Context) must be a JSON object.');
}
