import type { AccessRules } from '../http/access.ts';
import type { App } from '../http/app.ts';
import { useSwagger } from '../http/openapi/swagger.ts';
import { adminRoutes } from '../http/routes/admin.ts';
import { extractRoutes } from '../http/routes/extract.ts';
import { invocationRoutes } from '../http/routes/invocations.ts';
import { invokeRoutes } from '../http/routes/invoke.ts';
import { mcpRoutes } from '../http/routes/mcp.ts';
import { reviewRoutes } from '../http/routes/reviews.ts';
import { routeRoutes } from '../http/routes/route.ts';
import { skillFileRoutes } from '../http/routes/skill-files.ts';
import { skillRoutes } from '../http/routes/skills.ts';
import { toolRoutes } from '../http/routes/tools.ts';
import type { Host } from './host.ts';

export async function addRoutes(app: App, host: Host, access: AccessRules): Promise<void> {
  await useSwagger(app, { ...host, access });
  for (const routes of [
    skillRoutes,
    skillFileRoutes,
    routeRoutes,
    invokeRoutes,
    extractRoutes,
    toolRoutes,
    invocationRoutes,
  ])
    routes(app, host);
  // The SDK is large, so it loads when the first client comes.
  mcpRoutes(app, { ...host, openMcp: async () => new (await import('../mcp/http.ts')).McpOverHttp(host) });
  adminRoutes(app, host);
  reviewRoutes(app, { ...host, audit: host.rollout.audit });
}
