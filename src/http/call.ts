import type { FastifyReply, FastifyRequest } from 'fastify';
import { Call, CONTEXT_BYTES, type CallOptions } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { tryJson } from '../core/json-values.ts';
import { isJsonObject, stringifyJson, type JsonObject } from '../core/json.ts';
import { validTraceparent } from '../telemetry/tracing.ts';

/** A call on the request's behalf, which is abandoned if the client leaves. */
export function callFor(request: FastifyRequest, reply: FastifyReply, context?: JsonObject): Call {
  const call = new Call(callOptionsFor(request, context));
  const response = reply.raw;
  if (response.destroyed) queueMicrotask(() => call.abandon());
  response.on('close', () => {
    if (!response.writableEnded) call.abandon();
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
  const context = tryJson(text);
  if (isJsonObject(context)) return context;
  throw new Failure('INVALID_PARAMS', 'context (or X-Skill-Context) must be a JSON object.');
}
