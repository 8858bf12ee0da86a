import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import {
  classifyInboundRequest,
  createMcpHandler,
  isJSONRPCRequest,
  SUPPORTED_PROTOCOL_VERSIONS,
  type JSONRPCRequest,
  type McpHttpHandler,
} from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { isJsonObject, stringifyJson, type Json, type JsonDocument } from '../core/json.ts';
import { objectOf } from '../skill/schema/keywords.ts';
import type { Peer } from '../tools/peer.ts';
import { Channel } from './channel.ts';
import { takeArguments, type Exchange } from './exchange.ts';
import { MCP_LIMITS } from './limits.ts';
import { Responder } from './responder.ts';
import { createServer, type McpParts } from './server.ts';

type Era = 'modern' | 'legacy';

/**
 * Streamable HTTP. Well-formed requests go to one long-lived server for each era. The SDK's own entry takes
 * the handshake, subscriptions, and whatever must be refused.
 */
export class McpOverHttp {
  readonly #channels: Record<Era, Channel> = { modern: new Channel(), legacy: new Channel() };
  readonly #entry: McpHttpHandler;
  readonly #stopWatching: () => void;
  /** How to cancel each running request of a 2025 client, which says so in a request of its own. */
  readonly #running = new Map<string, () => void>();

  constructor(parts: McpParts) {
    for (const [era, channel] of Object.entries(this.#channels))
      serveStdio(() => createServer(parts, { exchangeOf: channel.exchangeOf, notifies: era === 'modern' }), {
        transport: channel,
      });
    this.#entry = createMcpHandler(({ era, authInfo }) =>
      createServer(parts, {
        exchangeOf: () => authInfo?.extra?.exchange as Exchange,
        notifies: era === 'modern',
      }),
    );
    this.#stopWatching = parts.registry.onChange(() => {
      this.#entry.notify.toolsChanged();
      this.#entry.notify.resourcesChanged();
    });
  }

  handle(request: IncomingMessage, response: ServerResponse, document: JsonDocument, peer: Peer): void {
    const { headers, method } = request;
    const batch = Array.isArray(document.value);
    const messages = batch ? (document.value as Json[]) : [document.value];
    const exchanges = messages.slice(0, MCP_LIMITS.batch).map((message, index) => ({
      ...peer,
      arguments: takeArguments(document, batch ? [index] : [], message),
    }));
    const session = headers['mcp-session-id'] as string | undefined;
    const keyOf = (id: unknown): string => `${peer.options.caller.owner} ${session} ${stringifyJson(id)}`;
    const era = method === 'POST' ? eraOf(headers, document.value) : undefined;
    if (!era) {
      const { method: rpc, params } = objectOf(document.value);
      // The session holds no state. It tells apart the request ids of clients that share a key.
      if (rpc === 'initialize') response.setHeader('mcp-session-id', randomUUID());
      if (rpc === 'notifications/cancelled') this.#running.get(keyOf(objectOf(params).requestId))?.();
      return this.#throughEntry(request, response, document, exchanges[0]);
    }

    const acceptsStream = headers.accept?.includes('text/event-stream') ?? false;
    const responder = new Responder(response, { requests: messages.length, batch, era, acceptsStream });
    const cancels = (messages as JSONRPCRequest[]).map((message, index) => {
      const key = session === undefined ? undefined : keyOf(message.id);
      const cancel = this.#channels[era].request(message, exchanges[index] as Exchange, (answer) => {
        if (key && !('method' in answer)) this.#running.delete(key);
        responder.deliver(answer);
      });
      const stop = (): void => void (key && this.#running.delete(key), cancel());
      if (key) this.#running.set(key, () => (stop(), responder.settle()));
      return stop;
    });
    const leave = (): void => {
      responder.stop();
      if (!response.writableEnded) for (const cancel of cancels) cancel();
    };
    if (response.destroyed) leave();
    else response.on('close', leave);
  }

  /** Ends the subscription streams, which would hold up a drain. Calls go on. */
  async close(): Promise<void> {
    this.#stopWatching();
    await this.#entry.close();
  }

  #throughEntry(
    request: IncomingMessage,
    response: ServerResponse,
    { text }: JsonDocument,
    exchange?: Exchange,
  ): void {
    const authInfo = { token: '', clientId: '', scopes: [], extra: { exchange } };
    const serve = toNodeHandler({
      fetch: (web, options) => this.#entry.fetch(web, { ...options, authInfo }),
    });
    // The entry cannot write a BigInt.
    void serve(request, response, request.method === 'POST' ? JSON.parse(text) : undefined);
  }
}

const MODERN_REVISION = '2026-07-28';
const FOR_THE_ENTRY = new Set(['initialize', 'subscriptions/listen']);

/** The era of a body that holds only well-formed requests, with the headers that its revision demands. */
function eraOf(headers: IncomingHttpHeaders, body: Json): Era | undefined {
  const [version, method, name] = ['mcp-protocol-version', 'mcp-method', 'mcp-name'].map(
    (header) => headers[header] as string | undefined,
  );
  const route = classifyInboundRequest({
    httpMethod: 'POST',
    protocolVersionHeader: version,
    mcpMethodHeader: method,
    body,
  });
  if (route.kind === 'modern') {
    if (
      route.messageKind !== 'request' ||
      version !== MODERN_REVISION ||
      !method ||
      FOR_THE_ENTRY.has(method)
    )
      return undefined;
    const { name: tool, uri, taskId } = route.message.params ?? {};
    const target = method.startsWith('tasks/') ? taskId : method === 'resources/read' ? uri : tool;
    return name === target ? 'modern' : undefined;
  }
  if (route.kind !== 'legacy' || (version !== undefined && !SUPPORTED_PROTOCOL_VERSIONS.includes(version)))
    return undefined;
  if (isJsonObject(body)) return route.reason === 'no-claim' ? 'legacy' : undefined;
  const isPlain = (message: Json): boolean => isJSONRPCRequest(message) && !FOR_THE_ENTRY.has(message.method);
  return Array.isArray(body) && body.length <= MCP_LIMITS.batch && body.every(isPlain) ? 'legacy' : undefined;
}
