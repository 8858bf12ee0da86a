import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import { type TObject, Type } from '@sinclair/typebox';
import type { FastifyRequest, FastifySchema } from 'fastify';
import { packageVersion } from '../core/files.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { sampleInput } from '../schema/sample.ts';
import type { Skill } from '../skill/skill.ts';
import { HTTP_LIMITS } from './limits.ts';
import type { App, HttpServices } from './request.ts';
import { ErrorRef } from './schemas.ts';

interface OpenApiDocument {
  paths: Record<string, unknown>;
  components: { schemas: Record<string, unknown> };
}

const CONTENT_SECURITY_POLICY =
  "default-src 'self'; connect-src *; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/** Serves `/openapi.json` and `/docs`. Only routes added after this call are documented. */
export async function addOpenApiRoutes(app: App, { registry, baseUrl }: HttpServices): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: {
        title: 'skillhost',
        version: packageVersion,
        description: 'List, describe and run skills for AI agents.',
      },
      servers: [{ url: baseUrl || '/' }],
      tags: [
        { name: 'skills', description: 'One operation for each skill that your key may call' },
        { name: 'invoke' },
        { name: 'catalog' },
      ],
      components: { securitySchemes: { key: { type: 'http', scheme: 'bearer' } } },
      security: [{ key: [] }],
    },
    refResolver: { buildLocalReference: (schema) => schema.$id as string },
    transform: ({ schema, url, route }) => {
      const response = {
        200: { description: 'Success' },
        ...(schema?.response as object),
        default: ErrorRef,
      };
      return {
        url: url.replace('*', ':path'),
        schema: {
          ...schema,
          ...withNamedWildcard(schema),
          response,
          ...(route.config?.access === 'public' && { security: [] }),
        },
      };
    },
  });

  const documentFor = ({ caller }: FastifyRequest): OpenApiDocument => {
    const skills = caller && caller.role !== 'metrics' ? registry.viewFor(caller).skills : [];
    return withSkillOperations(app.swagger() as unknown as OpenApiDocument, skills);
  };

  await app.register(async (scope) => {
    scope.addHook('onRoute', (route) => {
      route.config = { ...route.config, access: 'public', personalized: /(json|yaml)$/.test(route.url) };
    });
    scope.get('/openapi.json', { schema: { hide: true } }, documentFor);
    await scope.register(swaggerUi, {
      routePrefix: '/docs',
      // Relative links work behind a proxy with any path prefix.
      indexPrefix: '.',
      staticCSP: CONTENT_SECURITY_POLICY,
      theme: { title: 'skillhost' },
      uiConfig: { layout: 'BaseLayout', defaultModelsExpandDepth: -1, plugins: [reloadOnAuthorize] },
      transformSpecificationClone: false,
      transformSpecification: (_document, request) => documentFor(request),
    });
  });
}

/** OpenAPI has no wildcards, so Fastify's `*` parameter is documented as `path`. */
function withNamedWildcard(schema: FastifySchema | undefined): FastifySchema {
  const { '*': path, ...others } = (schema?.params as TObject | undefined)?.properties ?? {};
  return path ? { params: Type.Object({ ...others, path }) } : {};
}

/** Adds a typed operation with a working example for each skill, up to the limit. */
function withSkillOperations(document: OpenApiDocument, skills: readonly Skill[]): OpenApiDocument {
  const paths: OpenApiDocument['paths'] = {};
  const schemas = { ...document.components.schemas };
  for (const skill of skills.slice(0, HTTP_LIMITS.documentedSkills)) {
    const component = (suffix: string, schema: JsonObject): JsonObject => {
      const $ref = `#/components/schemas/${skill.id}.${suffix}`;
      schemas[`${skill.id}.${suffix}`] = embedSchema(schema, $ref);
      return { $ref };
    };
    const post = skillOperation(
      skill,
      component('input', skill.inputSchema),
      component('output', skill.outputSchema ?? {}),
    );
    paths[`/v1/skills/${skill.id}/invoke`] = { post };
  }
  return {
    ...document,
    paths: { ...paths, ...document.paths },
    components: { ...document.components, schemas },
  };
}

function skillOperation(skill: Skill, input: JsonObject, output: JsonObject): JsonObject {
  const json = (media: JsonObject): JsonObject => ({ 'application/json': media });
  const result = { allOf: [{ $ref: '#/components/schemas/Result' }], properties: { data: output } };
  return {
    operationId: `invoke_${skill.id}`,
    tags: ['skills'],
    summary: skill.summary,
    description: escapeMarkdown(`${skill.description}\n\nVersion ${skill.version}.`),
    requestBody: {
      required: true,
      content: json({
        schema: { type: 'object', properties: { input } },
        example: { input: sampleInput(skill) },
      }),
    },
    responses: {
      200: { description: "The skill's result", content: json({ schema: result }) },
      default: {
        description: 'The error',
        content: json({ schema: { $ref: '#/components/schemas/ErrorAnswer' } }),
      },
    },
  };
}

/** Prepares a schema for embedding in the document, where `#` refers to the document's root, not the schema's. */
function embedSchema(value: Json, root: string, key?: string): Json {
  if (Array.isArray(value)) return value.map((item) => embedSchema(item, root));
  if (typeof value === 'string' && key === 'description') return escapeMarkdown(value);
  if (typeof value === 'string' && key === '$ref' && /^#(\/|$)/.test(value)) return root + value.slice(1);
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).filter(([name]) => name !== '$id' && name !== '$schema');
  return Object.fromEntries(entries.map(([name, item]) => [name, embedSchema(item, root, name)]));
}

/** Swagger UI renders descriptions as Markdown, so HTML tags and images must be escaped. */
function escapeMarkdown(description: string): string {
  return description.replace(/<(?=[A-Za-z/!?])|(?<=!)\[/g, '\\$&');
}

interface SwaggerSystem {
  specSelectors: { url(): string };
  specActions: { updateSpec(text: string): void };
}

/**
 * A Swagger UI plugin that reloads the document when the key changes. Its source code is sent to the browser, so it
 * must not reference anything outside its own body.
 */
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
