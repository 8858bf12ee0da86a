import { Type } from '@sinclair/typebox';
import type { Registry as MetricsRegistry } from 'prom-client';
import { Failure } from '../core/errors.ts';
import type { AccessRules } from './authentication.ts';
import { addOpenApiRoutes } from './openapi/document.ts';
import type { App, HttpServices } from './request.ts';
import { agentRoutes } from './routes/agents.ts';
import { approvalRoutes } from './routes/approvals.ts';
import { callRoutes } from './routes/calls.ts';
import { catalogRoutes } from './routes/catalog.ts';
import { consoleRoutes } from './routes/console.ts';
import { historyRoutes } from './routes/history.ts';
import { invocationRoutes } from './routes/invocations.ts';
import { dispatchRoutes } from './routes/dispatch.ts';
import { invokeRoutes } from './routes/invoke.ts';
import { jobRoutes } from './routes/jobs.ts';
import { keyRoutes } from './routes/keys.ts';
import { type McpEndpoint, mcpRoutes } from './routes/mcp.ts';
import { publishRoutes } from './routes/publish.ts';
import { releaseRoutes } from './routes/releases.ts';
import { type Reload, reloadRoute } from './routes/reload.ts';
import { signInRoutes } from './routes/sign-in.ts';
import { toolRoutes } from './routes/tools.ts';
import { workspaceRoutes } from './routes/workspaces.ts';

// `startServer` loads the HTTP code with one `import()`.
export { signInLink } from './routes/sign-in.ts';
export { createApp } from './server.ts';

interface ApiOptions {
  access: AccessRules;
  /** Called once, on the first MCP request. The SDK is slow to load, and many deployments never use it. */
  openMcp: () => Promise<McpEndpoint>;
  reload: Reload;
}

/** Adds the REST API, its documentation and the MCP endpoint. */
export async function addApiRoutes(
  app: App,
  services: HttpServices,
  { access, openMcp, reload }: ApiOptions,
): Promise<void> {
  await addOpenApiRoutes(app, services);
  for (const addRoutes of [catalogRoutes, invokeRoutes, dispatchRoutes, toolRoutes, invocationRoutes])
    addRoutes(app, services);
  mcpRoutes(app, services, openMcp);
  for (const addRoutes of [
    publishRoutes,
    releaseRoutes,
    agentRoutes,
    historyRoutes,
    jobRoutes,
    approvalRoutes,
  ])
    addRoutes(app, services);
  callRoutes(app, services);
  keyRoutes(app, services);
  workspaceRoutes(app, services);
  signInRoutes(app, access, services.telemetry);
  reloadRoute(app, reload);
  consoleRoutes(app, access.baseUrl);
}

/** Adds health checks and metrics. A replica that only runs jobs has these routes and no others. */
export function addOperationsRoutes(app: App, metrics: MetricsRegistry, isReady: () => boolean): void {
  const tags = ['operations'];
  const config = { access: 'public' } as const;
  const response = { 200: Type.Object({ status: Type.String() }) };

  app.get(
    '/healthz',
    { config, schema: { tags, operationId: 'checkLiveness', summary: 'Liveness check', response } },
    () => ({
      status: 'ok',
    }),
  );

  app.get(
    '/readyz',
    { config, schema: { tags, operationId: 'checkReadiness', summary: 'Readiness check', response } },
    () => {
      if (!isReady()) throw new Failure('UNAVAILABLE', 'The service is shutting down.');
      return { status: 'ready' };
    },
  );

  app.get(
    '/metrics',
    {
      config: { access: 'metrics' },
      schema: {
        tags,
        operationId: 'getMetrics',
        summary: 'Prometheus metrics',
        produces: ['text/plain'],
        response: { 200: Type.String() },
      },
    },
    async (_request, reply) => reply.type(metrics.contentType).send(await metrics.metrics()),
  );
}
