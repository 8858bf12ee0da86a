import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Static, TSchema } from '@sinclair/typebox';
import type {
  FastifyBaseLogger,
  FastifyInstance,
  FastifyReply,
  FastifyRequest,
  FastifyTypeProvider,
} from 'fastify';
import type { Access } from '../auth/keys.ts';
import { Call, type Caller, type CallOptions, CONTEXT_BYTES } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import {
  isJsonObject,
  type JsonDocument,
  type JsonObject,
  stringifyJson,
  tryParseJson,
} from '../core/json.ts';
import { validTraceparent } from '../core/telemetry.ts';

interface TypeBoxProvider extends FastifyTypeProvider {
  validator: this['schema'] extends TSchema ? Static<this['schema']> : unknown;
  /** Response schemas document; the one JSON codec writes. */
  serializer: unknown;
}

export type App = FastifyInstance<
  Server,
  IncomingMessage,
  ServerResponse,
  FastifyBaseLogger,
  TypeBoxProvider
>;

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Absent: `admin`. */
    access?: Access;
  }
  interface FastifyRequest {
    /** Not set on a public route. */
    caller: Caller;
    /** The JSON body with its text. A request with no body has `{}`. */
    document: JsonDocument;
  }
}

/** A call on the request's behalf, which is abandoned if the client leaves. */
export function callFor(request: FastifyRequest, reply: FastifyReply, context?: JsonObject): Call {
  const call = new Call(callOptionsFor(request, context));
  const response = reply.raw;
  if (response.destroyed) queueMicrotask(() => call.clientDisconnected());
  response.on('close', () => {
    if (!response.writableEnded) call.clientDisconnected();
  });
  return call;
}

/** What the headers say about each call of a request. `context` is the body's. */
export function callOptionsFor({ caller, headers }: FastifyRequest, context?: JsonObject): CallOptions {
  const header = headers['x-skill-context'];
  // A gateway sets the header, so nothing in the body may overrule it.
  if (typeof header === 'string')
    context = { ...context, ...parseContext(Buffer.from(header, 'latin1').toString()) };
  if (context && Buffer.byteLength(stringifyJson(context)) > CONTEXT_BYTES)
    throw new Failure('TOO_LARGE', `context holds at most ${CONTEXT_BYTES} bytes.`);
  return {
    caller,
    context,
    sessionId: sessionIdOf(headers),
    traceparent: validTraceparent(headers.traceparent),
  };
}

export function sessionIdOf(headers: FastifyRequest['headers']): string | undefined {
  return headers['x-session-id'] as string | undefined;
}

export function parseContext(text: string): JsonObject {
  const context = tryParseJson(text);
  if (isJsonObject(context)) return context;
  throw new Failure('INVALID_PARAMS', 'context (or X-Skill-Context) must be a JSON object.');
}
