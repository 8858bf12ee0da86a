import { Type } from '@sinclair/typebox';
import type { Caller } from '../../core/caller.ts';
import type { ModelClient } from '../../model/client.ts';
import { extract } from '../../model/extract/extract.ts';
import { MODEL_LIMITS } from '../../model/limits.ts';
import type { CatalogView } from '../../registry/view.ts';
import type { App } from '../app.ts';
import { callFor } from '../call.ts';
import { AnyObject, Issues, RefParams } from '../schemas.ts';

export interface ExtractParts {
  registry: { viewFor(caller: Caller): CatalogView };
  model: ModelClient;
}

const schema = {
  tags: ['invoke'],
  summary: "Fill a skill's arguments from a user's words, without invoking it",
  params: RefParams,
  body: Type.Object({ text: Type.String() }, { additionalProperties: false }),
  response: {
    200: Type.Object({
      input: AnyObject,
      missing: Type.Array(Type.String(), { description: 'Required parameters that the text does not give' }),
      question: Type.Union([Type.String(), Type.Null()], {
        description: 'What to ask the user, if anything',
      }),
      issues: Issues,
      method: Type.String({ enum: ['model', 'rules'], description: '`rules` when no model is set' }),
    }),
  },
};

export function extractRoutes(app: App, { registry, model }: ExtractParts): void {
  app.post('/v1/skills/:ref/extract', { config: { access: 'caller' }, schema }, async (request, reply) => {
    const call = callFor(request, reply);
    const skill = registry.viewFor(call.caller).resolve(request.params.ref, call.sessionId);
    call.allow(MODEL_LIMITS.timeoutMs);
    call.start();
    return extract(model, skill, request.body.text, call.signal).finally(() => call.finish());
  });
}
