import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import { Type, type TObject } from '@sinclair/typebox';
import type { FastifyRequest, FastifySchema } from 'fastify';
import { packageVersion } from '../../core/package-files.ts';
import type { Registry } from '../../registry/registry.ts';
import { identify, type AccessRules } from '../access.ts';
import type { App } from '../app.ts';
import { ErrorRef } from '../schemas.ts';
import { withSkillOperations, type OpenApiDocument } from './skill-operations.ts';

export interface SwaggerParts {
  registry: Registry;
  access: AccessRules;
  baseUrl: string;
}

const CONTENT_SECURITY_POLICY = "default-src 'self'; connect-src *; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/** Serves `/openapi.json` and `/docs`. It documents the routes that are added after it. */
export async function useSwagger(app: App, { registry, access, baseUrl }: SwaggerParts): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'skillhost', version: packageVersion, description: 'Lists, describes and runs skills for AI agents.' },
      servers: [{ url: baseUrl || '/' }],
      tags: [{ name: 'skills', description: 'One operation for each skill that your key may call' }, { name: 'invoke' }, { name: 'catalog' }],
      components: { securitySchemes: { key: { type: 'http', scheme: 'bearer' } } },
      security: [{ key: [] }],
    },
    refResolver: { buildLocalReference: (schema) => schema.$id as string },
    transform: ({ schema, url, route }) => {
      const response = { 200: { description: 'Done' }, ...(schema?.response as object), default: ErrorRef };
      return {
 url: url.replace('*', ':path'), schema: { ...schema, ...withNamedWildcard(schema), response, ...(route.config?.access === 'public' && { security: [] }) } };
    },
  });

  const documentFor = ({ headers }: FastifyRequest): OpenApiDocument => {
    const caller = identify(access, headers, 'caller');
    const skills = caller && caller.role !== 'metrics' ? registry.viewFor(caller).skills : [];
    return withSkillOperations(app.swagger() as unknown as OpenApiDocument, skills);
  };

  await app.register(async (scope) => {
    scope.addHook('onRoute', (route) => void (route.config = { ...route.config, access: 'public' }));
    scope.get('/openapi.json', { schema: { hide: true } }, documentFor);
    await scope.register(swaggerUi, {
      routePrefix: '/docs',
      // Relative links work under any proxy's path prefix.
      indexPrefix: '.',
      staticCSP: CONTENT_SECURITY_POLICY,
      theme: { title: 'skillhost' },
      uiConfig: { layout: 'BaseLayout', defaultModelsExpandDepth: -1, plugins: [reloadOnAuthorize] },
      transformSpecificationClone: false,
      transformSpecification: (_document, request) => documentFor(request),
    });
  });
}

function withNamedWildcard(schema: FastifySchema | undefined): FastifySchema {
  const { '*': path, ...others } = (schema?.params as TObject | undefined)?.properties ?? {};
  return path ? { params: Type.Object({ ...others, path }) } : {};
}

interface SwaggerSystem {
  specSelectors: { url(): string };
  specActions: { updateSpec(text: string): void };
}

/** A Swagger UI plugin. Its source is sent to the browser, so it may use nothing around it. */
function reloadOnAuthorize(system: SwaggerSystem): object {
  type Keys = { key?: { value?: string } };
  const wrapActions = Object.fromEntries(
    ['authorize', 'logout'].map((name) => [
      name,
      (action: (keys: Keys) => unknown) => (keys: Keys) => {
        const key = keys.key?.value;
        void fetch(system.specSelectors.url(), { headers: key ? { authorization: `Bearer ${key}` } : {} })
          .then((response) => response.text())
          .then((text) => system.specActions.updateSpec(text));
        return action(keys);
      },
    ]),
  );
  return { statePlugins: { auth: { wrapActions } } };
}
