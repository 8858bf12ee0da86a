import { Type } from '@sinclair/typebox';
import { idOf } from '../../core/ref.ts';
import { describeSkill } from '../../registry/describe.ts';
import { LIST_LIMIT, listSkills } from '../../registry/listing.ts';
import type { Registry } from '../../registry/registry.ts';
import type { App } from '../app.ts';
import { sessionIdOf } from '../call.ts';
import { AnyObject, RefParams } from '../schemas.ts';

const config = { access: 'caller' } as const;
const tags = ['catalog'];
const id = Type.String();
const version = Type.String();
const digest = Type.String({ description: "SHA-256 of the version's files" });

const list = {
  tags,
  summary: 'List skills',
  querystring: Type.Object({
    tag: Type.Optional(Type.String()),
    limit: Type.Optional(Type.Integer({ minimum: 1, maximum: LIST_LIMIT.most, default: LIST_LIMIT.default })),
    cursor: Type.Optional(Type.String({ description: "The previous page's `next_cursor`" })),
  }),
  response: {
    200: Type.Object({
      skills: Type.Array(
        Type.Object({ id, version, summary: Type.String(), tags: Type.Array(Type.String()) }),
      ),
      next_cursor: Type.Union([Type.String(), Type.Null()]),
    }),
  },
};

const describe = {
  tags,
  summary: 'Describe a skill',
  params: RefParams,
  response: {
    200: Type.Object(
      {
        id,
        version,
        digest,
        description: Type.String(),
        input_schema: AnyObject,
        output_schema: Type.Optional(AnyObject),
      },
      { additionalProperties: true },
    ),
  },
};

const versions = {
  tags,
  summary: "List a skill's versions, highest first",
  params: RefParams,
  response: { 200: Type.Object({ versions: Type.Array(Type.Object({ version, digest })) }) },
};

export function skillRoutes(app: App, { registry }: { registry: Registry }): void {
  app.get('/v1/skills', { config, schema: list }, ({ caller, query }) =>
    listSkills(registry.viewFor(caller), query),
  );

  app.get('/v1/skills/:ref', { config, schema: describe }, ({ caller, params, headers }) => {
    const view = registry.viewFor(caller);
    return describeSkill(view, view.resolve(params.ref, sessionIdOf(headers)));
  });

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
}
