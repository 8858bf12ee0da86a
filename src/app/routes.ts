import type { AccessRules } from '../http/access.ts';
import type { App } from '../http/app.ts';
import { useSwagger } from '../http/openapi/swagger.ts';
import { extractRoutes } from '../http/routes/extract.ts';
import { invokeRoutes } from '../http/routes/invoke.ts';
import { routeRoutes } from '../http/routes/route.ts';
import { skillRoutes } from '../http/routes/skills.ts';
import type { Service } from './service.ts';

export async function addRoutes(app: App, service: Service, access: AccessRules): Promise<void> {
  const dispatcher = { submit: (request) => service.pipeline.invoke(request) };
  const parts = { ...service, dispatcher, access, baseUrl: service.settings.publicUrl ?? '' };
  await useSwagger(app, parts);
  skillRoutes(app, parts);
  routeRoutes(app, parts);
  invokeRoutes(app, parts);
  extractRoutes(app, parts);
}
