import { isUtf8 } from 'node:buffer';
import { Type } from '@sinclair/typebox';
import type { Registry } from '../../registry/registry.ts';
import { readPublicFile } from '../../tools/skill-files.ts';
import type { App } from '../app.ts';
import { sessionIdOf } from '../call.ts';
import { RefParams } from '../schemas.ts';

const schema = {
  tags: ['catalog'],
  summary: 'Read a file of a SKILL.md skill',
  params: Type.Object({
    ...RefParams.properties,
    '*': Type.String({ description: 'Its path in the skill' }),
  }),
};

export function skillFileRoutes(app: App, { registry }: { registry: Registry }): void {
  app.get('/v1/skills/:ref/files/*', { config: { access: 'caller' }, schema }, async (request, reply) => {
    const { caller, params, headers } = request;
    const skill = registry.viewFor(caller).resolve(params.ref, sessionIdOf(headers));
    const content = await readPublicFile(skill, params['*']);
    // A stranger wrote it, so a browser must never take it for a page or script of this origin.
    return reply
      .type(isUtf8(content) ? 'text/plain; charset=utf-8' : 'application/octet-stream')
      .headers({
        'x-content-type-options': 'nosniff',
        'content-security-policy': "sandbox; default-src 'none'",
      })
      .send(content);
  });
}
