import Fastify, { type FastifyError } from 'fastify';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { useAccess, type AccessRules } from './access.ts';
import type { App } from './app.ts';
import { useBodyBudget } from './body-budget.ts';
import { useExactJson } from './body.ts';
import { answerClientError, failureOf, sendFailure } from './errors.ts';
import { HTTP_LIMITS } from './limits.ts';
import { useHttpMetrics } from './metrics.ts';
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
