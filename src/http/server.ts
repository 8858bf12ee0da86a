import { Ajv } from 'ajv';
import formats from 'ajv-formats';
import Fastify, { type FastifyError } from 'fastify';
import type { Registry } from 'prom-client';
import { cacheSourceBytes } from '../core/arguments.ts';
import { Failure, messageOf } from '../core/errors.ts';
import { Shares } from '../core/fair-share.ts';
import { type Json, type JsonDocument, type JsonObject, parseDocument, stringifyJson } from '../core/json.ts';
import { createCounter, createHistogram } from '../core/metrics.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { describeIssues, issuesOf } from '../schema/validate.ts';
import { type AccessRules, useAuthentication } from './authentication.ts';
import { handleClientError, sendFailure, toFailure } from './errors.ts';
import { HTTP_LIMITS } from './limits.ts';
import type { App } from './request.ts';
import { SHARED_SCHEMAS } from './schemas.ts';

interface AppOptions {
  access: AccessRules;
  trustProxy?: boolean | string;
  telemetry: Telemetry;
}

/** Creates the Fastify instance with authentication, body parsing, error handling and metrics, but no routes. */
export function createApp({ access, trustProxy, telemetry }: AppOptions): App {
  const app: App = Fastify({
    bodyLimit: HTTP_LIMITS.bodyBytes,
    requestTimeout: HTTP_LIMITS.receiveMs,
    http: { connectionsCheckingInterval: 5000 },
    routerOptions: { maxParamLength: HTTP_LIMITS.pathParameterLength },
    trustProxy,
    // Requests that arrive on an open connection during a graceful shutdown are still served.
    return503OnClosing: false,
    clientErrorHandler: handleClientError,
    frameworkErrors: (error, request, reply) => void sendFailure(reply, toFailure(error, request)),
  }).withTypeProvider();
  app.server.maxConnections = HTTP_LIMITS.connections;

  app.setErrorHandler((error: FastifyError, request, reply) => {
    const failure = toFailure(error, request);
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
    sendFailure(
      reply,
      new Failure('NOT_FOUND', 'No route matches this method and path. See /docs for the available routes.'),
    ),
  );
  app.addHook('onSend', (_request, reply, payload, done) => {
    // A small response fits in the socket buffer. A large one stays in process memory until the client reads it.
    if (typeof payload !== 'string' || payload.length > HTTP_LIMITS.largeBodyBytes)
      reply.raw.setTimeout(HTTP_LIMITS.stalledReplyMs);
    done(null, payload);
  });
  for (const schema of SHARED_SCHEMAS) app.addSchema(schema);
  useAuthentication(app, access, telemetry);
  useBodyMemoryLimit(app);
  useExactJson(app);
  useValidation(app);
  useHttpMetrics(app, telemetry.metrics);
  return app;
}

/** Limits the total memory used by large request bodies. */
function useBodyMemoryLimit(app: App): void {
  const shares = new Shares(HTTP_LIMITS.largeBodiesTotalBytes);
  app.addHook('onRequest', (request, reply, done) => {
    const { headers } = request;
    const declaredBytes = Number(
      headers['content-length'] ?? (headers['transfer-encoding'] ? HTTP_LIMITS.assumedChunkedBytes : 0),
    );
    if (declaredBytes < HTTP_LIMITS.largeBodyBytes) return done();
    const bytes = Math.min(declaredBytes, request.routeOptions.bodyLimit);
    const owner = request.caller?.owner ?? '';
    if (!shares.admits(owner, bytes))
      return done(new Failure('OVERLOADED', 'Too many large requests are in progress.'));
    shares.add(owner, bytes);
    reply.raw.once('close', () => shares.add(owner, -bytes));
    done();
  });
}

/** Replaces Fastify's JSON parser and serializer, which lose the precision of large integers. */
function useExactJson(app: App): void {
  const utf8 = new TextDecoder('utf-8', { fatal: true });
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
  app.setSerializerCompiler(() => stringifyJson);
  app.setReplySerializer((payload) => stringifyJson(payload));
}

/** Validates requests against route schemas. Each schema is compiled on first use, to keep startup fast. */
function useValidation(app: App): void {
  // Route schemas are trusted. Compiling the meta-schema to validate them would add 50 ms to the first call.
  const options = { useDefaults: true, strict: false, meta: false, validateSchema: false };
  // Query and path parameters arrive as strings and are coerced. Bodies are not.
  // `allErrors` makes it coerce those after a wrong one too, which would otherwise be reported as wrong.
  const coercing = formats.default(new Ajv({ ...options, coerceTypes: 'array', allErrors: true }));
  const exact = formats.default(new Ajv(options));
  app.setValidatorCompiler(({ schema, httpPart }) => {
    let isValid: ((value: unknown) => boolean) | undefined;
    return (value: Json) => {
      isValid ??= (httpPart === 'body' ? exact : coercing).compile(schema);
      if (isValid(value)) return true;
      const issues = issuesOf(schema as JsonObject, value);
      return {
        error: new Failure('INVALID_PARAMS', `Invalid request ${httpPart}: ${describeIssues(issues)}`, {
          issues,
        }),
      };
    };
  });
}

function useHttpMetrics(app: App, registry: Registry): void {
  const count = createCounter(registry, {
    name: 'skillhost_http_requests_total',
    help: 'Completed HTTP requests, by route template.',
    labelNames: ['method', 'route', 'status'],
  });
  const observeDuration = createHistogram(registry, {
    name: 'skillhost_http_request_duration_seconds',
    help: 'HTTP request duration, by route template.',
    labelNames: ['route'],
  });
  app.addHook('onResponse', (request, reply, done) => {
    const route = request.routeOptions.url ?? 'unmatched';
    count(request.is404 ? 'other' : request.method, route, reply.statusCode);
    observeDuration(reply.elapsedTime / 1000, route);
    done();
  });
}
