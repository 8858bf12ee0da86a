import type { IncomingMessage, ServerResponse } from 'node:http';
import { Type } from '@sinclair/typebox';
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { isCrossOrigin } from '../../auth/keys.ts';
import { Failure } from '../../core/errors.ts';
import type { JsonDocument } from '../../core/json.ts';
import type { McpClient } from '../../tools/selection.ts';
import { CALL_HEADERS } from '../openapi/headers.ts';
import { type App, callOptionsOf, type HttpServices } from '../request.ts';
import { AnyObject } from '../schemas.ts';

/** Implemented in `src/mcp`, which is loaded on first use. */
export interface McpEndpoint {
  handle(request: IncomingMessage, response: ServerResponse, document: JsonDocument, client: McpClient): void;
  close(): Promise<void>;
}

const PARSE_ERROR = -32700;

const config = { access: 'caller' } as const;

const querystring = Type.Object({
  meta: Type.Optional(
    Type.Boolean({
      description:
        'List four tools that list, search, describe and invoke skills, instead of one tool per skill',
    }),
  ),
  results: Type.Optional(Type.Boolean({ description: 'Include `get_result` in the tool list' })),
  workspaces: Type.Optional(Type.Boolean({ description: 'False leaves out the workspace tools' })),
  tag: Type.Optional(Type.String({ description: 'List only skills with this tag' })),
  structured: Type.Optional(Type.Boolean({ description: 'Send output schemas and `structuredContent`' })),
  portable: Type.Optional(Type.Boolean({ description: 'False lists input schemas as they were written' })),
});

const jsonrpc = Type.Literal('2.0');
const id = Type.Optional(Type.Union([Type.String(), Type.Integer()]));

const post = {
  tags: ['tools'],
  operationId: 'sendMcpMessage',
  requestHeaders: CALL_HEADERS,
  summary: 'MCP over Streamable HTTP',
  querystring,
  otherBodies: {
    'application/json': Type.Object(
      { jsonrpc, id, method: Type.String(), params: Type.Optional(AnyObject) },
      { examples: [{ jsonrpc: '2.0', id: 1, method: 'tools/list' }] },
    ),
  },
  response: {
    200: Type.Object(
      { jsonrpc, id, result: Type.Optional(AnyObject), error: Type.Optional(AnyObject) },
      { description: 'A JSON-RPC response, or an event stream that ends with one' },
    ),
  },
};

export function mcpRoutes(
  app: App,
  { baseUrl, settings }: HttpServices,
  openMcp: () => Promise<McpEndpoint>,
): void {
  const allowedOrigins = new Set(settings.allowedOrigins);
  if (baseUrl) allowedOrigins.add(new URL(baseUrl).origin);
  let loading: Promise<McpEndpoint> | undefined;
  app.addHook('preClose', async () => (await loading)?.close());

  // GET and DELETE also go to the SDK, because the protocol specifies their responses.
  for (const method of ['POST', 'GET', 'DELETE']) {
    const schema = { ...post, hide: method !== 'POST' };
    app.route({
      method,
      url: '/mcp',
      config,
      schema,
      errorHandler: handleParseError,
      // The protocol requires this check even for a request that has a key.
      onRequest({ headers }, _reply, done) {
        const isForeign =
          headers.origin !== undefined && !allowedOrigins.has(headers.origin) && isCrossOrigin(headers);
        done(
          isForeign
            ? new Failure('PERMISSION_DENIED', 'This Origin is not in --allowed-origins.')
            : undefined,
        );
      },
      async handler(request, reply) {
        const origin = baseUrl || `${request.protocol}://${request.host}`;
        const idempotencyKey = request.headers['idempotency-key'] as string | undefined;
        const client = { options: callOptionsOf(request), choice: request.query, origin, idempotencyKey };
        const endpoint = await (loading ??= openMcp());
        reply.hijack();
        endpoint.handle(request.raw, reply.raw, request.document, client);
      },
    });
  }
}

/** Reports an unparsable body as a JSON-RPC error. Other errors use the service's normal format. */
function handleParseError(error: FastifyError | Failure, request: FastifyRequest, reply: FastifyReply): void {
  if (request.document || !(error instanceof Failure) || error.body.code !== 'INVALID_PARAMS') throw error;
  const rpcError = { code: PARSE_ERROR, message: error.body.message, data: error.body };
  void reply.code(400).send({ jsonrpc: '2.0', id: null, error: rpcError });
}
