import { Type } from '@sinclair/typebox';
import type { Registry } from '../../registry/registry.ts';
import { ROUTING_LIMITS } from '../../routing/limits.ts';
import { DEFAULT_MATCHES, type Router } from '../../routing/router.ts';
import type { App } from '../app.ts';

const schema = {
  tags: ['catalog'],
  summary: 'Find the skills that fit a request',
  body: Type.Object({
    query: Type.String({
      minLength: 1,
      maxLength: ROUTING_LIMITS.queryChars,
      examples: ['Where is my parcel?'],
    }),
    limit: Type.Optional(
      Type.Integer({
        minimum: 1,
        default: DEFAULT_MATCHES,
        description: `At most ${ROUTING_LIMITS.matches} are returned`,
      }),
    ),
  }),
  response: {
    200: Type.Object({
      matches: Type.Array(
        Type.Object({
          id: Type.String(),
          version: Type.String(),
          score: Type.Number({ description: 'Above 1 for a routing keyword, and below 1 otherwise' }),
          reason: Type.String(),
        }),
      ),
      confident: Type.Boolean({ description: 'False when probably no skill fits' }),
      notice: Type.Optional(Type.String({ description: 'Why embeddings were left out' })),
    }),
  },
};

export function routeRoutes(app: App, { registry, router }: { registry: Registry; router: Router }): void {
  app.post('/v1/route', { config: { access: 'caller' }, schema }, ({ caller, body }) =>
    router.route(registry.viewFor(caller), body.query, body.limit),
  );
}
