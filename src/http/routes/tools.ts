import { Type } from '@sinclair/typebox';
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
import { requireWorkspaces } from '../../workspaces/workspaces.ts';
import { CALL_HEADERS } from '../openapi/headers.ts';
import { type App, callOptionsOf, type HttpServices } from '../request.ts';
import { AnyObject, SecretsField } from '../schemas.ts';

const config = { access: 'caller' } as const;
const tags = ['tools'];

const FormatName = Type.Unsafe<Format>({ type: 'string', enum: [...FORMATS], default: 'openai' });
const flag = (description: string) => Type.Optional(Type.Boolean({ description }));
const selection = {
  workspaces: flag('False leaves out the workspace tools and their instructions'),
  tag: Type.Optional(Type.String({ description: 'Only skills with this tag' })),
  query: Type.Optional(Type.String({ description: 'Only skills that match this query, best match first' })),
  limit: Type.Optional(
    Type.Integer({ minimum: 1, maximum: 50, description: 'The maximum number of matches for `query`' }),
  ),
};

const list = {
  tags,
  operationId: 'listTools',
  summary: "List the skills as tools in a model provider's format",
  querystring: Type.Object({
    format: Type.Optional(FormatName),
    strict: flag("Return schemas for the provider's strict mode"),
    meta: flag(
      'Return four tools that list, search, describe and invoke skills, instead of one tool per skill',
    ),
    results: flag(
      'Include `get_result`. By default it is included only if the list has an asynchronous skill',
    ),
    ...selection,
  }),
  response: { 200: Type.Object({ tools: Type.Array(AnyObject) }) },
};

const run = {
  tags,
  operationId: 'runToolCalls',
  requestHeaders: CALL_HEADERS,
  summary: "Run a model's tool calls in parallel",
  body: Type.Object(
    {
      format: Type.Optional(FormatName),
      calls: Type.Array(Type.Unknown(), {
        description: 'The tool calls, exactly as the provider returned them',
      }),
      workspace: Type.Optional(
        Type.String({
          minLength: 1,
          description:
            "The workspace for every call. It also enables the providers' own shell and editor tools",
        }),
      ),
      context: Type.Optional(AnyObject),
      secrets: Type.Optional(SecretsField),
    },
    { additionalProperties: false },
  ),
  response: {
    200: Type.Object(
      { messages: Type.Array(AnyObject) },
      { description: 'The messages to append to the conversation' },
    ),
  },
};

const prompt = {
  tags,
  operationId: 'getSystemPrompt',
  summary: 'Get a system prompt with the skill index and instructions for handling errors',
  querystring: Type.Object(selection),
  response: { 200: { description: 'The prompt', content: { 'text/plain': { schema: Type.String() } } } },
};

export function toolRoutes(app: App, { registry, toolbox, workspaces }: HttpServices): void {
  app.get('/v1/tools', { config, schema: list }, async ({ caller, query }) => {
    const { format = 'openai', strict = false } = query;
    const tools = await toolbox.selector.tools(registry.viewFor(caller), caller, query, MAX_TOOLS[format]);
    // Converted schemas are cached. Filling the cache in slices keeps the first request from blocking the event loop.
    await forEachInSlices(tools, (tool) => toolsFor(format, [tool], { strict }));
    return { tools: toolsFor(format, tools, { strict }) };
  });

  app.post('/v1/tool-calls', { config, schema: run }, async (request, reply) => {
    const { format = 'openai', workspace } = request.body;
    if (workspace) requireWorkspaces(workspaces, request.caller);
    const scope = { fixed: workspace };
    const options = callOptionsOf(request, request.body);
    const key = request.headers['idempotency-key'] as string | undefined;
    const calls = parseToolCalls(format, request.document).map((toolCall, index) => ({
      ...toolCall,
      idempotencyKey: key && `${key}#${index}`,
      call: new Call(options),
      scope,
    }));
    reply.raw.on('close', () => {
      if (!reply.raw.writableEnded) for (const { call } of calls) call.clientDisconnected();
    });
    const completed = await Promise.all(
      calls.map(async (call) => ({ ...call, result: await toolbox.run(call) })),
    );
    return { messages: messagesFor(format, completed) };
  });

  app.get('/v1/prompt', { config, schema: prompt }, async ({ caller, query }, reply) => {
    const skills = await toolbox.selector.select(registry.viewFor(caller), query);
    return reply
      .type('text/plain; charset=utf-8')
      .send(systemPrompt(skills, toolbox.selector.offersWorkspaces(caller, query)));
  });
}
