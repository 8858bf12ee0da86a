import { Type } from '@sinclair/typebox';
import type { Registry } from 'prom-client';
import { Failure } from '../../core/errors.ts';
import type { App } from '../request.ts';

export interface OperationsParts {
  metrics: Registry;
  isReady: () => boolean;
}

const tags = ['operations'];
const response = { 200: Type.Object({ status: Type.String() }) };

export function operationsRoutes(app: App, { metrics, isReady }: OperationsParts): void {
  app.get(
    '/healthz',
    { config: { access: 'public' }, schema: { tags, summary: 'Liveness', response } },
    () => ({
      status: 'ok',
    }),
  );

  app.get(
    '/readyz',
    { config: { access: 'public' }, schema: { tags, summary: 'Readiness', response } },
    () => {
      if (!isReady()) throw new Failure('UNAVAILABLE', 'The service is shutting down.');
      return { status: 'ready' };
    },
  );

  app.get(
    '/metrics',
    { config: { access: 'metrics' }, schema: { tags, summary: 'Prometheus metrics' } },
    async (_request, reply) => reply.type(metrics.contentType).send(await metrics.metrics()),
  );
}
