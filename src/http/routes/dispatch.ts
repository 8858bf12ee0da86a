import { Type } from '@sinclair/typebox';
import { SEARCH_LIMITS } from '../../search/limits.ts';
import { dispatch } from '../../tools/dispatch.ts';
import { CONTEXT_HEADERS } from '../openapi/headers.ts';
import { type App, createCall, type HttpServices } from '../request.ts';
import { AnyObject, Matches, noExtraFields, SecretsField } from '../schemas.ts';

const schema = {
  tags: ['invoke'],
  operationId: 'dispatch',
  requestHeaders: CONTEXT_HEADERS,
  summary: "Find the skill for a user's message, extract its arguments, and run it if it has no effects",
  body: Type.Object(
    {
      text: Type.String({
        minLength: 1,
        maxLength: SEARCH_LIMITS.queryChars,
        examples: ['Where is my order 2026010100000000001?'],
      }),
      context: Type.Optional(AnyObject),
      secrets: Type.Optional(SecretsField),
    },
    noExtraFields,
  ),
  response: {
    200: Type.Object({
      outcome: Type.String({ enum: ['ran', 'ask', 'confirm', 'none'] }),
      skill: Type.Optional(Type.String()),
      input: Type.Optional(AnyObject),
      result: Type.Optional(
        Type.Unknown({ description: 'What invoking the skill returned: its result or failure, or a job' }),
      ),
      question: Type.Optional(Type.String({ description: 'What to ask the user' })),
      matches: Matches,
    }),
  },
};

export function dispatchRoutes(app: App, services: HttpServices): void {
  app.post('/v1/dispatch', { config: { access: 'caller' }, schema }, (request, reply) =>
    dispatch(services, {
      text: request.body.text,
      view: services.registry.viewFor(request.caller),
      newCall: () => createCall(request, reply, request.body),
    }),
  );
}
