import { setImmediate } from 'node:timers/promises';
import swagger from '@fastify/swagger';
import { type TObject, Type } from '@sinclair/typebox';
import type { FastifyRequest, FastifySchema } from 'fastify';
import { packageVersion } from '../../core/files.ts';
import { HTTP_LIMITS } from '../limits.ts';
import type { App, HttpServices } from '../request.ts';
import { ErrorRef } from '../schemas.ts';
import { REQUEST_HEADERS } from './headers.ts';
import { type OpenApiDocument, withExamples, withSkillOperations } from './skills.ts';
import { addSwaggerUi } from './swagger-ui.ts';

declare module 'fastify' {
  /** These are only documentation, so they add no validation to a request. */
  interface FastifySchema {
    requestHeaders?: readonly (keyof typeof REQUEST_HEADERS)[];
    /** Schemas by media type, for bodies that `body` does not validate. */
    otherBodies?: Record<string, object>;
  }
}

const DESCRIPTION = 'List, describe and run skills for AI agents.';

/** Serves `/openapi.json` and `/docs`. Only routes added after this call are documented. */
export async function addOpenApiRoutes(app: App, { registry, baseUrl }: HttpServices): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'skillhost', version: packageVersion, description: DESCRIPTION },
      servers: [{ url: baseUrl || '/' }],
      tags: [
        { name: 'skills', description: 'One operation for each skill that your key may call' },
        { name: 'invoke' },
        { name: 'catalog' },
      ],
      components: {
        securitySchemes: { key: { type: 'http', scheme: 'bearer', description: 'A key, or an OAuth access token' } },
      },
      security: [{ key: [] }],
    },
    refResolver: { buildLocalReference: (schema) => schema.$id as string },
    transform: ({ schema = {}, url, route }) => ({
      url: url.replace('*', ':path'),
      schema: {
        ...documented(schema),
        // An empty requirement makes the key optional.
        ...(route.config?.access === 'public' && { security: route.config.personalized ? [{ key: [] }, {}] : [] }),
      },
    }),
  });

  const documentFor = ({ caller }: FastifyRequest): OpenApiDocument => {
    const view = caller && caller.role !== 'metrics' ? registry.viewFor(caller) : undefined;
    const document = withExamples(app.swagger() as unknown as OpenApiDocument, view);
    const description = [DESCRIPTION, noticeFor(view?.skills.length)].filter(Boolean).join('\n\n');
    return { ...(view ? withSkillOperations(document, view) : document), info: { ...document.info, description } };
  };

  await app.register(async (scope) => {
    scope.addHook('onRoute', (route) => {
      route.config = { ...route.config, access: 'public', personalized: /(json|yaml)$/.test(route.url) };
    });
    scope.get('/openapi.json', { schema: { hide: true } }, async (request) => {
      // Describing the routes, adding the skills and serializing each take tens of milliseconds, so they run apart.
      await setImmediate(app.swagger());
      return setImmediate(documentFor(request));
    });
    await addSwaggerUi(scope, documentFor);
  });
}

/** Converts a route's schema to the form that the document shows. */
function documented({ requestHeaders, otherBodies, ...schema }: FastifySchema): FastifySchema {
  // OpenAPI has no wildcards, so Fastify's `*` parameter is documented as `path`.
  const { '*': path, ...params } = (schema.params as TObject | undefined)?.properties ?? {};
  const bodies = Object.entries({ ...(!!schema.body && { 'application/json': schema.body }), ...otherBodies });
  const headers = requestHeaders?.map((name) => [name, Type.Optional(REQUEST_HEADERS[name])] as const);
  return {
    ...schema,
    ...(path && { params: Type.Object({ ...params, path }) }),
    ...(headers && { headers: Type.Object(Object.fromEntries(headers)) }),
    ...(otherBodies && { body: { content: Object.fromEntries(bodies.map(([type, body]) => [type, { schema: body }])) } }),
    response: { ...(schema.response as object), default: ErrorRef },
  };
}

/** Says why skills are missing from the document. */
function noticeFor(skills: number | undefined): string | undefined {
  if (skills === undefined)
    return '**No skills are shown, because you have not given a key that can list them.** Click **Authorize** and enter one.';
  if (skills <= HTTP_LIMITS.documentedSkills) return undefined;
  return `Only the first ${HTTP_LIMITS.documentedSkills} of ${skills} skills have an operation. Use **Invoke a skill** for the others.`;
}
