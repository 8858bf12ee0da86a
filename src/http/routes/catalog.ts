import { isUtf8 } from 'node:buffer';
import { Type } from '@sinclair/typebox';
import { describeSkill, LIST_LIMIT, listSkills } from '../../catalog/describe.ts';
import { idOf } from '../../core/ref.ts';
import { SEARCH_LIMITS } from '../../search/limits.ts';
import { DEFAULT_MATCHES } from '../../search/router.ts';
import { readPublicFile } from '../../tools/results.ts';
import { type App, type HttpServices, sessionIdOf } from '../request.ts';
import {
  AnyObject,
  CURSOR_DESCRIPTION,
  NextCursor,
  Matches,
  RefParams,
  Strings,
  VersionStatus,
} from '../schemas.ts';

const config = { access: 'caller' } as const;
const tags = ['catalog'];
const id = Type.String();
const version = Type.String();
const digest = Type.String({ description: "SHA-256 of the version's files" });

const list = {
  tags,
  operationId: 'listSkills',
  summary: 'List skills',
  querystring: Type.Object({
    tag: Type.Optional(Type.String()),
    search: Type.Optional(
      Type.String({ maxLength: 200, description: 'Words that must all be in the id, summary or tags' }),
    ),
    limit: Type.Optional(Type.Integer({ minimum: 1, maximum: LIST_LIMIT.most, default: LIST_LIMIT.default })),
    cursor: Type.Optional(Type.String({ description: CURSOR_DESCRIPTION })),
  }),
  response: {
    200: Type.Object({
      skills: Type.Array(
        Type.Object({ id, version, summary: Type.String(), tags: Type.Array(Type.String()) }),
      ),
      next_cursor: NextCursor,
    }),
  },
};

const status = { status: VersionStatus, reason: Type.Optional(Type.String()) };
const flag = Type.Boolean();
const description = {
  id,
  version,
  digest,
  ...status,
  kind: Type.String(),
  description: Type.String(),
  tags: Strings,
  input_schema: AnyObject,
  output_schema: Type.Optional(AnyObject),
  examples: Type.Array(Type.Union([Type.String(), Type.Object({ input: Type.Unknown() })])),
  routing_keywords: Strings,
  instructions: Type.Optional(Type.String({ description: 'The body of SKILL.md' })),
  diagram: Type.Optional(Type.String({ description: "A workflow's steps, as a Mermaid flowchart" })),
  timeout_ms: Type.Number(),
  mode: Type.String(),
  isolation: Type.String(),
  idempotent: flag,
  has_effects: flag,
  may_need_approval: flag,
  permissions: Type.Object({ read: flag, write: flag, network: flag, model: flag, browser: flag }),
};

const describe = {
  tags,
  operationId: 'describeSkill',
  requestHeaders: ['X-Session-Id'] as const,
  summary: 'Describe a skill',
  params: RefParams,
  response: { 200: Type.Object(description, { additionalProperties: true }) },
};

const inspect = {
  tags: ['admin'],
  operationId: 'inspectSkill',
  summary: 'Describe any skill, internal ones too, with the paths, hosts and names in its permissions',
  params: RefParams,
  response: {
    200: Type.Object(
      {
        ...description,
        internal: Type.Boolean(),
        grants: Type.Object({
          read: Strings,
          write: Strings,
          network: Type.Union([
            Type.Literal(true),
            Type.Array(Type.Object({ host: Type.String(), methods: Strings })),
          ]),
          env: Strings,
          secrets: Strings,
          skills: Strings,
        }),
      },
      { additionalProperties: true },
    ),
  },
};

const versions = {
  tags,
  operationId: 'listVersions',
  summary: "List a skill's versions, highest first",
  params: RefParams,
  response: { 200: Type.Object({ versions: Type.Array(Type.Object({ version, digest, ...status })) }) },
};

const readFile = {
  tags,
  operationId: 'readSkillFile',
  requestHeaders: ['X-Session-Id'] as const,
  summary: 'Read a file of a SKILL.md skill',
  params: Type.Object({
    ...RefParams.properties,
    '*': Type.String({ description: "The file's path in the skill's folder" }),
  }),
  produces: ['text/plain', 'application/octet-stream'],
  response: { 200: Type.String({ description: "The file's content" }) },
};

const search = {
  tags,
  operationId: 'searchSkills',
  summary: 'Search for skills that match a request',
  body: Type.Object({
    query: Type.String({
      minLength: 1,
      maxLength: SEARCH_LIMITS.queryChars,
      examples: ['Where is my parcel?'],
    }),
    limit: Type.Optional(
      Type.Integer({
        minimum: 1,
        default: DEFAULT_MATCHES,
        description: `The number of matches to return, capped at ${SEARCH_LIMITS.matches}`,
      }),
    ),
  }),
  response: {
    200: Type.Object({
      matches: Matches,
      confident: Type.Boolean({
        description: 'True if the first match fits, and clearly better than the second',
      }),
      notice: Type.Optional(Type.String({ description: 'Why embeddings or the model could not be used' })),
    }),
  },
};

export function catalogRoutes(app: App, { registry, router }: HttpServices): void {
  app.get('/v1/skills', { config, schema: list }, ({ caller, query }) =>
    listSkills(registry.viewFor(caller), query),
  );

  app.get('/v1/skills/:ref', { config, schema: describe }, ({ caller, params, headers }) => {
    const view = registry.viewFor(caller);
    return describeSkill(view, view.resolve(params.ref, sessionIdOf(headers)));
  });

  app.get(
    '/v1/skills/:ref/definition',
    { config: { access: 'admin' }, schema: inspect },
    ({ caller, params }) => {
      const view = registry.viewFor(caller);
      const skill = view.resolveDependency(params.ref);
      const { read, write, network, env, secrets, skills } = skill.permissions;
      // A grant's headers and query may hold a credential.
      const hosts = network === true || network.map(({ host, methods }) => ({ host, methods }));
      return {
        ...describeSkill(view, skill),
        internal: skill.internal,
        grants: { read, write, network: hosts, env, secrets, skills },
      };
    },
  );

  app.get('/v1/skills/:ref/versions', { config, schema: versions }, ({ caller, params }) => {
    const view = registry.viewFor(caller);
    const all = view.versions(idOf(params.ref));
    return {
      versions: all.map((skill) => ({
        version: skill.version,
        digest: skill.digest,
        ...view.statusOf(skill),
      })),
    };
  });

  app.get('/v1/skills/:ref/files/*', { config, schema: readFile }, async (request, reply) => {
    const { caller, params, headers } = request;
    const skill = registry.viewFor(caller).resolve(params.ref, sessionIdOf(headers));
    const content = await readPublicFile(skill, params['*']);
    // The content is untrusted, so a browser must never treat it as a page or script from this origin.
    return reply
      .type(isUtf8(content) ? 'text/plain; charset=utf-8' : 'application/octet-stream')
      .headers({
        'x-content-type-options': 'nosniff',
        'content-security-policy': "sandbox; default-src 'none'",
      })
      .send(content);
  });

  app.post('/v1/route', { config: { ...config, readOnly: true }, schema: search }, ({ caller, body }) =>
    router.route(registry.viewFor(caller), body.query, body.limit),
  );
}
