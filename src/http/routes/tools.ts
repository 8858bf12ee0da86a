import { Type } from '@sinclair/typebox';
import type { Registry } from '../../catalog/registry.ts';
import { Call } from '../../core/call.ts';
import { forEachInSlices } from '../../core/time-slice.ts';
import {
  parseToolCalls,
  type Format,
  FORMATS,
  messagesFor,
  MAX_TOOLS,
  toolsFor,
} from '../../tools/providers.ts';
import { systemPrompt } from '../../tools/selection.ts';
import type { Toolbox } from '../../tools/toolbox.ts';
import { type App, callOptionsFor } from '../request.ts';
import { AnyObject } from '../schemas.ts';

const config = { access: 'caller' } as const;
const tags = ['tools'];

const FormatName = Type.Unsafe<Format>({ type: 'string', enum: [...FORMATS], default: 'openai' });
const flag = (description: string) => Type.Optional(Type.Boolean({ description }));
const selection = {
  tag: Type.Optional(Type.String({ description: 'Only skills with this tag' })),
  query: Type.Optional(Type.String({ description: 'Only the skills that fit these words, the best first' })),
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: 50, description: 'How many, with `query`' })),
};

const list = {
  tags,
  summary: "The skills as a provider's `tools`",
  querystring: Type.Object({
    format: Type.Optional(FormatName),
    strict: flag("For the provider's strict mode"),
    meta: flag('Four tools that list, search, describe and invoke skills, in place of one for each'),
    results: flag('Offer `get_result`; by default, only beside a skill that runs as a job'),
    ...selection,
  }),
  response: { 200: Type.Object({ tools: Type.Array(AnyObject) }) },
};

const run = {
  tags,
  summary: "Run a model's tool calls, in parallel",
  description: 'Honours `Idempotency-Key`.',
  body: Type.Object(
    {
      format: Type.Optional(FormatName),
      calls: Type.Array(Type.Unknown(), { description: 'As the provider emitted them' }),
      context: Type.Optional(AnyObject),
    },
    { additionalProperties: false },
  ),
  response: {
    200: Type.Object({ messages: Type.Array(AnyObject) }, { description: 'The messages to append' }),
  },
};

const prompt = {
  tags,
  summary: 'A system prompt: the skill index, and what to do about each error',
  querystring: Type.Object(selection),
  response: { 200: { description: 'The prompt', content: { 'text/plain': { schema: Type.String() } } } },
};

export function toolRoutes(app: App, { registry, toolbox }: { registry: Registry; toolbox: Toolbox }): void {
  app.get('/v1/tools', { config, schema: list }, async ({ caller, query }) => {
    const { format = 'openai', strict = false } = query;
    const tools = await toolbox.selector.tools(registry.viewFor(caller), query, MAX_TOOLS[format]);
    // A schema is rewritten once and then kept, so this spreads the work of a first list over many turns.
    await forEachInSlices(tools, (tool) => toolsFor(format, [tool], { strict }));
    return { tools: toolsFor(format, tools, { strict }) };
  });

  app.post('/v1/tool-calls', { config, schema: run }, async (request, reply) => {
    const { format = 'openai', context } = request.body;
    const options = callOptionsFor(request, context);
    const key = request.headers['idempotency-key'] as string | undefined;
    const turn = parseToolCalls(format, request.document).map((written, index) => ({
      ...written,
      idempotencyKey: key && `${key}#${index}`,
      call: new Call(options),
    }));
    reply.raw.on('close', () => {
      if (!reply.raw.writableEnded) for (const { call } of turn) call.clientDisconnected();
    });
    const answered = await Promise.all(turn.map(async (one) => ({ ...one, result: await toolbox.run(one) })));
    return { messages: messagesFor(format, answered) };
  });

  app.get('/v1/prompt', { config, schema: prompt }, async ({ caller, query }, reply) => {
    const skills = await toolbox.selector.select(registry.viewFor(caller), query);
    return reply.type('text/plain; charset=utf-8').send(systemPrompt(skills));
  });
}
