import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import {
  createMcpHandler,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type McpHttpHandler,
  ProtocolErrorCode,
} from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { type JsonDocument, stringifyJson } from '../core/json.ts';
import { listOf, objectOf } from '../schema/keywords.ts';
import type { McpClient } from '../tools/selection.ts';
import { type Era, eraOf, HEADER_MISMATCH } from './headers.ts';
import { MCP_LIMITS } from './limits.ts';
import { type McpRequest, takeArguments } from './request.ts';
import { createServer, type McpParts } from './server.ts';
import { Channel } from './shared-server.ts';

/**
 * Streamable HTTP. Well-formed requests go to one long-lived server for each era. The SDK's own entry takes
 * the handshake, subscriptions, and whatever must be refused.
 */
export class McpOverHttp {
  readonly #channels: Record<Era, Channel> = { modern: new Channel(), legacy: new Channel() };
  readonly #entry: McpHttpHandler;
  readonly #serveByEntry: ReturnType<typeof toNodeHandler>;
  readonly #stopWatching: () => void;
  /** How to cancel each running request of a 2025 client, which says so in a request of its own. */
  readonly #running = new Map<string | undefined, () => void>();

  constructor(parts: McpParts) {
    for (const [era, channel] of Object.entries(this.#channels))
      serveStdio(() => createServer(parts, { exchangeOf: channel.exchangeOf, notifies: era === 'modern' }), {
        transport: channel,
        // Or a cancellation, which names no revision, could settle the modern channel on the older one.
        legacy: era === 'modern' ? 'reject' : 'serve',
      });
    const exchangeOf = (): never => {
      throw new Error('A request for work reached the entry for handshakes.');
    };
    this.#entry = createMcpHandler(({ era }) =>
      createServer(parts, { exchangeOf, notifies: era === 'modern' }),
    );
    this.#serveByEntry = toNodeHandler(this.#entry);
    this.#stopWatching = parts.registry.onChange(() => {
      this.#entry.notify.toolsChanged();
      this.#entry.notify.resourcesChanged();
    });
  }

  handle(request: IncomingMessage, response: ServerResponse, document: JsonDocument, peer: McpClient): void {
    const { headers } = request;
    const era = request.method === 'POST' ? eraOf(headers, document.value) : undefined;
    const session = headers['mcp-session-id'] as string | undefined;
    const keyOf = (id: unknown): string | undefined =>
      session && `${peer.options.caller.owner} ${session} ${stringifyJson(id)}`;
    const messages = listOf(document.value).map(objectOf);
    for (const { method, params } of messages)
      if (method === 'notifications/cancelled') this.#running.get(keyOf(objectOf(params).requestId))?.();
    if (!era) {
      // The session holds no state. It tells apart the request ids of clients that share a key.
      if (messages[0]?.method === 'initialize') response.setHeader('mcp-session-id', randomUUID());
      // Parsed anew, as the entry cannot write a BigInt.
      return void this.#serveByEntry(
        request,
        response,
        request.method === 'POST' ? JSON.parse(document.text) : undefined,
      );
    }

    const batch = Array.isArray(document.value);
    const requests = [...messages.entries()].filter(([, message]) => 'method' in message && 'id' in message);
    const acceptsStream = headers.accept?.includes('text/event-stream') ?? false;
    const responder = new Responder(response, { requests: requests.length, batch, era, acceptsStream });
    const stops = requests.map(([index, message]) => {
      const received = takeArguments(document, batch ? [index] : [], message);
      const exchange = { ...peer, arguments: received, headers: era === 'modern' ? headers : undefined };
      return this.#start(
        this.#channels[era],
        message as JSONRPCRequest,
        exchange,
        responder,
        keyOf(message.id),
      );
    });
    const leave = (): void => {
      responder.stop();
      if (!response.writableEnded) for (const stop of stops) stop();
    };
    if (response.destroyed) leave();
    else response.on('close', leave);
  }

  /** Ends the subscription streams, which would hold up a drain. Calls go on. */
  async close(): Promise<void> {
    this.#stopWatching();
    await this.#entry.close();
  }

  /** Returns the way to stop the request. With a `key`, the client may also cancel it by its id. */
  #start(
    channel: Channel,
    message: JSONRPCRequest,
    exchange: McpRequest,
    responder: Responder,
    key?: string,
  ): () => void {
    const cancel = channel.request(message, exchange, (answer) => {
      if (!('method' in answer)) this.#running.delete(key);
      responder.deliver(answer);
    });
    const stop = (): void => {
      this.#running.delete(key);
      cancel();
    };
    if (key)
      this.#running.set(key, () => {
        stop();
        responder.settle();
      });
    return stop;
  }
}

export interface Expectation {
  /** How many responses are due, and whether they go back as a list. */
  requests: number;
  batch: boolean;
  era: 'modern' | 'legacy';
  acceptsStream: boolean;
}

/** Answers one POST: with plain JSON, unless a notification or a long silence calls for a stream. */
export class Responder {
  readonly #responses: JSONRPCMessage[] = [];
  readonly #keepAlive: NodeJS.Timeout | undefined;
  #due: number;

  constructor(
    private readonly response: ServerResponse,
    private readonly expected: Expectation,
  ) {
    this.#due = expected.requests;
    if (expected.acceptsStream)
      this.#keepAlive = setInterval(() => this.#stream(': keep-alive'), MCP_LIMITS.keepAliveMs);
  }

  deliver(message: JSONRPCMessage): void {
    if ('method' in message) {
      // Progress is not queued for a client that does not read it.
      if (this.expected.acceptsStream && !this.response.writableNeedDrain) this.#stream(eventOf(message));
    } else {
      this.#responses.push(message);
      this.settle();
    }
  }

  /** One request needs no more from us: it is answered, or was cancelled. */
  settle(): void {
    if (--this.#due > 0) return;
    this.stop();
    const [first] = this.#responses;
    if (this.response.headersSent || !first) {
      this.#stream(this.#responses.map(eventOf).join('\n\n'));
      this.response.end();
    } else {
      const body = stringifyJson(this.expected.batch ? this.#responses : first);
      const status =
        'error' in first && this.expected.era === 'modern' ? STATUS[first.error.code] : undefined;
      this.response.writeHead(status ?? 200, {
        'content-type': 'application/json',
        'content-length': Buffer.byteLength(body),
      });
      this.response.end(body);
    }
  }

  stop(): void {
    clearInterval(this.#keepAlive);
  }

  #stream(frame: string): void {
    if (!this.response.headersSent) this.response.writeHead(200, STREAM_HEADERS);
    this.response.write(`${frame}\n\n`);
  }
}

const STREAM_HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
};

/** Revision 2026-07-28 gives these errors an HTTP status. */
const STATUS: Partial<Record<number, number>> = {
  [HEADER_MISMATCH]: 400,
  [ProtocolErrorCode.MethodNotFound]: 404,
  [ProtocolErrorCode.MissingRequiredClientCapability]: 400,
};

function eventOf(message: JSONRPCMessage): string {
  return `event: message\ndata: ${stringifyJson(message)}`;
}
