import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import {
  createMcpHandler,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type McpHttpHandler,
  type McpServer,
  ProtocolErrorCode,
} from '@modelcontextprotocol/server';
import { Shares } from '../core/fair-share.ts';
import { type JsonDocument, stringifyJson } from '../core/json.ts';
import { listOf, objectOf } from '../schema/keywords.ts';
import type { McpClient } from '../tools/selection.ts';
import { type Era, eraOf, HEADER_MISMATCH } from './headers.ts';
import { MCP_LIMITS } from './limits.ts';
import {
  type McpRequest,
  type McpServices,
  needsContentOnly,
  type RequestLookup,
  takeArguments,
  withContentOnly,
} from './request.ts';
import { createServer } from './server.ts';
import { type SharedServer, startSharedServer } from './shared-server.ts';

/** A 2025 client names itself only in `initialize`, so this suffix of its session id tells every replica. */
const CONTENT_ONLY_SESSION = '.content';

/**
 * The Streamable HTTP transport. Ordinary requests go to one shared server per protocol era. The SDK's HTTP handler
 * serves handshakes and subscriptions, and rejects malformed requests.
 */
export class McpOverHttp {
  readonly #servers: Record<Era, SharedServer>;
  readonly #sdkHandler: McpHttpHandler;
  readonly #serveWithSdk: ReturnType<typeof toNodeHandler>;
  readonly #stopWatching: () => void;
  /** Cancel functions by caller, session and request id. A 2025 client cancels with a separate HTTP request. */
  readonly #cancellers = new Map<string | undefined, () => void>();

  readonly #subscriptions = new Shares(MCP_LIMITS.subscriptions);

  constructor(services: McpServices) {
    const create = (era: Era, requestOf: RequestLookup): McpServer =>
      createServer(services, { requestOf, listChanged: era === 'modern' });
    const start = (era: Era): SharedServer => startSharedServer(era, (requestOf) => create(era, requestOf));
    this.#servers = { modern: start('modern'), legacy: start('legacy') };
    this.#sdkHandler = createMcpHandler(({ era }) =>
      create(era, () => {
        throw new Error('An ordinary request reached the handshake handler.');
      }),
    );
    this.#serveWithSdk = toNodeHandler(this.#sdkHandler);
    this.#stopWatching = services.registry.onChange(() => {
      this.#sdkHandler.notify.toolsChanged();
      this.#sdkHandler.notify.resourcesChanged();
    });
  }

  handle(
    request: IncomingMessage,
    response: ServerResponse,
    document: JsonDocument,
    client: McpClient,
  ): void {
    const { headers } = request;
    const isPost = request.method === 'POST';
    const era = isPost ? eraOf(headers, document.value) : undefined;
    const session = headers['mcp-session-id'] as string | undefined;
    const cancelKeyOf = (id: unknown): string | undefined =>
      session && `${client.options.caller.owner} ${session} ${stringifyJson(id)}`;
    const messages = listOf(document.value).map(objectOf);
    for (const { method, params } of messages)
      if (method === 'notifications/cancelled')
        this.#cancellers.get(cancelKeyOf(objectOf(params).requestId))?.();
    const contentOnly =
      session?.endsWith(CONTENT_ONLY_SESSION) || needsContentOnly(messages[0], headers['user-agent']);
    if (contentOnly) client = withContentOnly(client);
    if (!era) {
      // The server stores nothing for a session. Its id separates the request ids of clients that share an API key.
      if (messages[0]?.method === 'initialize')
        response.setHeader('mcp-session-id', randomUUID() + (contentOnly ? CONTENT_ONLY_SESSION : ''));
      if (messages[0]?.method === 'subscriptions/listen' && !this.#subscribe(client, response)) {
        const error = {
          code: ProtocolErrorCode.InternalError,
          message: 'This caller has too many open subscriptions.',
        };
        const answer = stringifyJson({ jsonrpc: '2.0', id: messages[0].id ?? null, error });
        return void response.writeHead(429, { 'content-type': 'application/json' }).end(answer);
      }
      // The body is parsed again because the SDK cannot serialize a BigInt.
      return void this.#serveWithSdk(request, response, isPost ? JSON.parse(document.text) : undefined);
    }

    const batch = Array.isArray(document.value);
    const requests = [...messages.entries()].filter(([, message]) => 'method' in message && 'id' in message);
    const acceptsStream = headers.accept?.includes('text/event-stream') ?? false;
    const writer = new ResponseWriter(response, { requests: requests.length, batch, era, acceptsStream });
    const cancels = requests.map(([index, message]) => {
      const args = takeArguments(document, batch ? [index] : [], message);
      const mcpRequest = { ...client, arguments: args, headers: era === 'modern' ? headers : undefined };
      return this.#dispatch(era, message as JSONRPCRequest, mcpRequest, writer, cancelKeyOf(message.id));
    });
    const onClose = (): void => {
      writer.stopKeepAlive();
      if (!response.writableEnded) for (const cancel of cancels) cancel();
    };
    if (response.destroyed) onClose();
    else response.on('close', onClose);
  }

  /** Closes subscription streams, which would delay a graceful shutdown. Running calls continue. */
  async close(): Promise<void> {
    this.#stopWatching();
    await this.#sdkHandler.close();
  }

  /** Returns false if the caller has used its share of the subscriptions. */
  #subscribe({ options: { caller } }: McpClient, response: ServerResponse): boolean {
    if (response.destroyed || !this.#subscriptions.admits(caller.owner)) return false;
    this.#subscriptions.add(caller.owner, 1);
    response.once('close', () => this.#subscriptions.add(caller.owner, -1));
    return true;
  }

  /** Starts a request and returns a cancel function. With `cancelKey`, the client can also cancel it by id. */
  #dispatch(
    era: Era,
    message: JSONRPCRequest,
    request: McpRequest,
    writer: ResponseWriter,
    cancelKey?: string,
  ): () => void {
    const cancelOnServer = this.#servers[era].send(message, request, (reply) => {
      if (!('method' in reply)) this.#cancellers.delete(cancelKey);
      writer.write(reply);
    });
    const cancel = (): void => {
      this.#cancellers.delete(cancelKey);
      cancelOnServer();
    };
    if (cancelKey)
      this.#cancellers.set(cancelKey, () => {
        cancel();
        writer.requestFinished();
      });
    return cancel;
  }
}

interface ResponseOptions {
  /** The number of JSON-RPC requests in the POST. */
  requests: number;
  /** Whether the responses are sent as an array. */
  batch: boolean;
  era: Era;
  acceptsStream: boolean;
}

const SSE_HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
};

/** The errors for which revision 2026-07-28 specifies an HTTP status. */
const ERROR_STATUS: Partial<Record<number, number>> = {
  [HEADER_MISMATCH]: 400,
  [ProtocolErrorCode.MethodNotFound]: 404,
  [ProtocolErrorCode.MissingRequiredClientCapability]: 400,
};

/** Writes the response to one POST. It uses plain JSON, and switches to SSE for a notification or a keep-alive. */
class ResponseWriter {
  readonly #responses: JSONRPCMessage[] = [];
  readonly #keepAlive: NodeJS.Timeout | undefined;
  #unfinished: number;

  constructor(
    private readonly response: ServerResponse,
    private readonly options: ResponseOptions,
  ) {
    this.#unfinished = options.requests;
    if (options.acceptsStream)
      this.#keepAlive = setInterval(() => this.#writeFrame(': keep-alive'), MCP_LIMITS.keepAliveMs);
  }

  write(message: JSONRPCMessage): void {
    if ('method' in message) {
      // Progress notifications are dropped, not buffered, if the client is not reading.
      if (this.options.acceptsStream && !this.response.writableNeedDrain) this.#writeFrame(sseEvent(message));
    } else {
      this.#responses.push(message);
      this.requestFinished();
    }
  }

  /** Records that one request was answered or cancelled. The last one ends the response. */
  requestFinished(): void {
    if (--this.#unfinished > 0) return;
    this.stopKeepAlive();
    const [first] = this.#responses;
    if (this.response.headersSent || !first) {
      this.#writeFrame(this.#responses.map(sseEvent).join('\n\n'));
      this.response.end();
    } else {
      const body = stringifyJson(this.options.batch ? this.#responses : first);
      const status =
        'error' in first && this.options.era === 'modern' ? ERROR_STATUS[first.error.code] : undefined;
      this.response.writeHead(status ?? 200, {
        'content-type': 'application/json',
        'content-length': Buffer.byteLength(body),
      });
      this.response.end(body);
    }
  }

  stopKeepAlive(): void {
    clearInterval(this.#keepAlive);
  }

  #writeFrame(frame: string): void {
    if (!this.response.headersSent) this.response.writeHead(200, SSE_HEADERS);
    this.response.write(`${frame}\n\n`);
  }
}

function sseEvent(message: JSONRPCMessage): string {
  return `event: message\ndata: ${stringifyJson(message)}`;
}
