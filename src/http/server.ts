import type { IncomingHttpHeaders } from 'node:http';
import { Ajv } from 'ajv';
import formats from 'ajv-formats';
import Fastify, { type FastifyError } from 'fastify';
import { Counter, Histogram, type Registry } from 'prom-client';
import { type Access, authorize, isCrossOrigin, isForwarded, type Keys } from '../auth/keys.ts';
import type { RateLimiter } from '../auth/rate-limit.ts';
import { cacheSourceBytes } from '../core/arguments.ts';
import { type Caller, LOCAL_CALLER } from '../core/call.ts';
import { Failure, messageOf } from '../core/errors.ts';
import { type Json, type JsonDocument, type JsonObject, parseDocument, stringifyJson } from '../core/json.ts';
import { DURATION_BUCKETS_SECONDS, type Telemetry } from '../core/telemetry.ts';
import { KB } from '../core/units.ts';
import { describeIssues, issuesOf } from '../schema/validate.ts';
import { answerClientError, failureOf, sendFailure } from './errors.ts';
import { HTTP_LIMITS } from './limits.ts';
import type { App } from './request.ts';
import { SHARED_SCHEMAS } from './schemas.ts';

export interface AppOptions {
  access: AccessRules;
  trustProxy?: boolean | string;
  telemetry: Telemetry;
}

/** Fastify with what every route shares, and no routes yet. */
export function createApp({ access, trustProxy, telemetry }: AppOptions): App {
  const app: App = Fastify({
    bodyLimit: HTTP_LIMITS.bodyBytes,
    requestTimeout: HTTP_LIMITS.receiveMs,
    http: { connectionsCheckingInterval: 5000 },
    routerOptions: { maxParamLength: HTTP_LIMITS.pathParameterLength },
    trustProxy,
    // What arrives on an open connection during a drain is still answered.
    return503OnClosing: false,
    clientErrorHandler: answerClientError,
    frameworkErrors: (error, request, reply) => void sendFailure(reply, failureOf(error, request)),
  }).withTypeProvider();
  app.server.maxConnections = HTTP_LIMITS.connections;

  app.setErrorHandler((error: FastifyError, request, reply) => {
    const failure = failureOf(error, request);
    if (failure.detail) {
      const { code, detail } = failure;
      telemetry.log.error(
        { route: request.routeOptions.url, ip: request.ip, code, detail },
        'request failed',
      );
    }
    return sendFailure(reply, failure);
  });
  app.setNotFoundHandler((_request, reply) =>
    sendFailure(reply, new Failure('NOT_FOUND', 'No such route, or not with that method; /docs lists them.')),
  );
  app.addHook('onSend', (_request, reply, payload, done) => {
    // The kernel takes a small answer at once. A large one stays in our memory until the client reads it.
    if (typeof payload !== 'string' || payload.length > HTTP_LIMITS.largeBodyBytes)
      reply.raw.setTimeout(HTTP_LIMITS.stalledReplyMs);
    done(null, payload);
  });
  for (const schema of SHARED_SCHEMAS) app.addSchema(schema);
  useAccess(app, access);
  useBodyBudget(app);
  useExactJson(app);
  useHttpMetrics(app, telemetry.metrics);
  return app;
}

export interface AccessRules {
  keys: Keys;
  /** The service listens on loopback alone, and no proxy is declared. */
  local: boolean;
  rateLimit?: RateLimiter;
}

/** Every route is checked before its body is read. */
export function useAccess(app: App, rules: AccessRules): void {
  app.decorateRequest('caller', null as unknown as Caller);
  app.addHook('onRequest', (request, _reply, done) => {
    const access = request.is404 ? 'public' : (request.routeOptions.config.access ?? 'admin');
    if (access !== 'public') {
      const { headers } = request;
      const caller = identify(rules, headers, access);
      if (!caller && !headers.authorization && isOpen(rules, headers, access))
        throw new Failure('PERMISSION_DENIED', 'A request with a foreign Host or Origin needs a key.');
      request.caller = authorize(caller, access);
      if (access === 'caller') rules.rateLimit?.take(request.caller.owner);
    }
    done();
  });
}

export function identify(
  rules: AccessRules,
  headers: IncomingHttpHeaders,
  access: Access,
): Caller | undefined {
  if (headers.authorization) return rules.keys.identify(headers.authorization);
  return isOpen(rules, headers, access) && !isCrossOrigin(headers) ? LOCAL_CALLER : undefined;
}

function isOpen({ local, keys }: AccessRules, headers: IncomingHttpHeaders, access: Access): boolean {
  return local && keys.openWithoutKey(access) && !isForwarded(headers);
}

/** Bounds the memory that large bodies hold together. */
export function useBodyBudget(app: App): void {
  let heldBytes = 0;
  app.addHook('preParsing', (request, reply, payload, done) => {
    const { headers } = request;
    const declaredBytes = Number(
      headers['content-length'] ?? (headers['transfer-encoding'] ? UNDECLARED_BYTES : 0),
    );
    if (declaredBytes < HTTP_LIMITS.largeBodyBytes) return done(null, payload);
    const bytes = Math.min(declaredBytes, request.routeOptions.bodyLimit);
    if (heldBytes + bytes > HTTP_LIMITS.largeBodiesTotalBytes)
      return done(new Failure('OVERLOADED', 'Too many large requests are in progress.'));
    heldBytes += bytes;
    reply.raw.once('close', () => (heldBytes -= bytes));
    done(null, payload);
  });
}

/** What a chunked body is reckoned at. Most are small, and some clients chunk every request. */
const UNDECLARED_BYTES = 512 * KB;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Requests are read, checked and answered with the one JSON codec, in place of Fastify's lossy defaults. */
export function useExactJson(app: App): void {
  app.decorateRequest('document', null as unknown as JsonDocument);
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (request, body, done) => {
    try {
      request.document = parseDocument(utf8.decode(body as Buffer) || '{}');
      if (!request.document.repeatsKey) cacheSourceBytes(request.document.value, 'input', body as Buffer);
    } catch (error) {
      return done(new Failure('INVALID_PARAMS', `The body is not valid JSON: ${messageOf(error)}`));
    }
    done(null, request.document.value);
  });
  app.addHook('preValidation', (request, _reply, done) => {
    request.document ??= parseDocument('{}');
    if (request.body === undefined) request.body = request.document.value;
    done();
  });

  // Only what arrives as text is coerced. Each schema compiles on first use, to keep the start quick.
  // These are our own schemas, and compiling the meta-schema to check them would add 50 ms to the first call.
  const options = { useDefaults: true, strict: false, meta: false, validateSchema: false };
  const textual = formats.default(new Ajv({ ...options, coerceTypes: 'array' }));
  const exact = formats.default(new Ajv(options));
  app.setValidatorCompiler(({ schema, httpPart }) => {
    let isValid: ((value: unknown) => boolean) | undefined;
    return (value: Json) => {
      isValid ??= (httpPart === 'body' ? exact : textual).compile(schema);
      if (isValid(value)) return true;
      const issues = issuesOf(schema as JsonObject, value);
      return {
        error: new Failure('INVALID_PARAMS', `In the request's ${httpPart}: ${describeIssues(issues)}`, {
          issues,
        }),
      };
    };
  });
  app.setSerializerCompiler(() => stringifyJson);
  app.setReplySerializer((payload) => stringifyJson(payload));
}

export function useHttpMetrics(app: App, registry: Registry): void {
  const requests = new Counter({
    name: 'skillhost_http_requests_total',
    help: 'Answered HTTP requests, by route template.',
    labelNames: ['method', 'route', 'status'],
    registers: [registry],
  });
  const duration = new Histogram({
    name: 'skillhost_http_request_duration_seconds',
    help: 'Time to answer an HTTP request, by route template.',
    labelNames: ['route'],
    buckets: DURATION_BUCKETS_SECONDS,
    registers: [registry],
  });
  app.addHook('onResponse', (request, reply, done) => {
    const route = request.routeOptions.url ?? 'unmatched';
    requests.inc({ method: request.is404 ? 'other' : request.method, route, status: reply.statusCode });
    duration.observe({ route }, reply.elapsedTime / 1000);
    done();
  });
}
