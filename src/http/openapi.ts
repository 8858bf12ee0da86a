import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import { type TObject, Type } from '@sinclair/typebox';
import type { FastifyRequest, FastifySchema } from 'fastify';
import type { Registry } from '../catalog/registry.ts';
import { packageVersion } from '../core/files.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { sampleInput } from '../schema/sample.ts';
import type { Skill } from '../skill/skill.ts';
import { HTTP_LIMITS } from './limits.ts';
import type { App } from './request.ts';
import { ErrorRef } from './schemas.ts';
import { type AccessRules, identify } from './server.ts';

export interface SwaggerParts {
  registry: Registry;
  access: AccessRules;
  baseUrl: string;
}

const CONTENT_SECURITY_POLICY =
  "default-src 'self'; connect-src *; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/** Serves `/openapi.json` and `/docs`. It documents the routes that are added after it. */
export async function useSwagger(app: App, { registry, access, baseUrl }: SwaggerParts): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: {
        title: 'skillhost',
        version: packageVersion,
        description: 'Lists, describes and runs skills for AI agents.',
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
      const response = { 200: { description: 'Done' }, ...(schema?.response as object), default: ErrorRef };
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

export interface OpenApiDocument {
  paths: Record<string, unknown>;
  components: { schemas: Record<string, unknown> };
}

/** The document with a typed operation, and a working example, for each of the first skills. */
export function withSkillOperations(document: OpenApiDocument, skills: readonly Skill[]): OpenApiDocument {
  const paths: OpenApiDocument['paths'] = {};
  const schemas = { ...document.components.schemas };
  for (const skill of skills.slice(0, HTTP_LIMITS.documentedSkills)) {
    const component = (suffix: string, schema: JsonObject): JsonObject => {
      const $ref = `#/components/schemas/${skill.id}.${suffix}`;
      schemas[`${skill.id}.${suffix}`] = rebased(schema, $ref);
      return { $ref };
    };
    const post = operation(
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

function operation(skill: Skill, input: JsonObject, output: JsonObject): JsonObject {
  const json = (media: JsonObject): JsonObject => ({ 'application/json': media });
  const result = { allOf: [{ $ref: '#/components/schemas/Result' }], properties: { data: output } };
  return {
    operationId: `invoke_${skill.id}`,
    tags: ['skills'],
    summary: skill.summary,
    description: asText(`${skill.description}\n\nVersion ${skill.version}.`),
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
        description: 'The failure',
        content: json({ schema: { $ref: '#/components/schemas/ErrorAnswer' } }),
      },
    },
  };
}

/** Inside the document, `#` is the document's root and no longer the schema's. */
function rebased(value: Json, root: string, key?: string): Json {
  if (Array.isArray(value)) return value.map((item) => rebased(item, root));
  if (typeof value === 'string' && key === 'description') return asText(value);
  if (typeof value === 'string' && key === '$ref' && /^#(\/|$)/.test(value)) return root + value.slice(1);
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).filter(([name]) => name !== '$id' && name !== '$schema');
  return Object.fromEntries(entries.map(([name, item]) => [name, rebased(item, root, name)]));
}

/** Swagger UI renders descriptions as Markdown, where a tag or an image would be more than text. */
function asText(description: string): string {
  return description.replace(/<(?=[A-Za-z/!?])|(?<=!)\[/g, '\\$&');
}
