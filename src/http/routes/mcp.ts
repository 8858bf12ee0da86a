import type { IncomingMessage, ServerResponse } from 'node:http';
import { Type } from '@sinclair/typebox';
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { Failure } from '../../core/errors.ts';
import type { JsonDocument } from '../../core/json.ts';
import type { McpClient } from '../../tools/selection.ts';
import { type App, callOptionsFor } from '../request.ts';

export interface McpEndpoint {
  handle(request: IncomingMessage, response: ServerResponse, document: JsonDocument, peer: McpClient): void;
  close(): Promise<void>;
}

export interface McpRouteParts {
  /** Called once, at the first request: the SDK is slow to load, and many services never need it. */
  openMcp: () => Promise<McpEndpoint>;
  baseUrl: string;
}

const PARSE_ERROR = -32700;

const config = { access: 'caller' } as const;

const querystring = Type.Object({
  meta: Type.Optional(
    Type.Boolean({ description: 'Four tools that list, search, describe and invoke skills' }),
  ),
  results: Type.Optional(Type.Boolean({ description: 'Offer `get_result`' })),
  tag: Type.Optional(Type.String({ description: 'List only skills with this tag' })),
});

const post = {
  tags: ['tools'],
  summary: 'MCP, over Streamable HTTP',
  querystring,
  response: { 200: Type.Object({}, { description: 'A JSON-RPC response, or a stream that ends with one' }) },
};

export function mcpRoutes(app: App, { openMcp, baseUrl }: McpRouteParts): void {
  let opening: Promise<McpEndpoint> | undefined;
  app.addHook('preClose', async () => (await opening)?.close());

  // The protocol has its own answer for GET and DELETE.
  for (const method of ['POST', 'GET', 'DELETE']) {
    const schema = { ...post, hide: method !== 'POST' };
    app.route({
      method,
      url: '/mcp',
      config,
      schema,
      errorHandler: answerUnreadable,
      async handler(request, reply) {
        const origin = baseUrl || `${request.protocol}://${request.host}`;
        const peer = { options: callOptionsFor(request), choice: request.query, origin };
        const endpoint = await (opening ??= openMcp());
        reply.hijack();
        endpoint.handle(request.raw, reply.raw, request.document, peer);
      },
    });
  }
}

/** A body that could not be read is refused in JSON-RPC's terms. Any other error keeps the service's own shape. */
function answerUnreadable(error: FastifyError | Failure, request: FastifyRequest, reply: FastifyReply): void {
  if (request.document || !(error instanceof Failure) || error.body.code !== 'INVALID_PARAMS') throw error;
  const refusal = { code: PARSE_ERROR, message: error.body.message, data: error.body };
  void reply.code(400).send({ jsonrpc: '2.0', id: null, error: refusal });
}
