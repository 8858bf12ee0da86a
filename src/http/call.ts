import type { FastifyReply, FastifyRequest } from 'fastify';
import { Call, type CallOptions } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, parseJson, stringifyJson, type JsonObject } from '../core/json.ts';
import { validTraceparent } from '../telemetry/tracing.ts';
import { HTTP_LIMITS } from './limits.ts';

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
  if (context && Buffer.byteLength(stringifyJson(context)) > HTTP_LIMITS.contextBytes)
    throw new Failure('TOO_LARGE', `context holds at most ${HTTP_LIMITS.contextBytes} bytes.`);
  const sessionId = headers['x-session-id'] as string | undefined;
  return { caller, context, sessionId, traceparent: validTraceparent(headers.traceparent) };
}

export function parseContext(text: string): JsonObject {
  try {
    const context = parseJson(text);
    if (isJsonObject(context)) return context;
  } catch {
    // Refused below, like any other value that is not an object.
  }
  throw new Failure('INVALID_PARAMS', 'context (or X-Skill-Context) must be a JSON object.');
}
