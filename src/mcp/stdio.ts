import type { Readable, Writable } from 'node:stream';
import {
  type JSONRPCMessage,
  type McpServer,
  parseJSONRPCMessage,
  ProtocolErrorCode,
  type RequestId,
  type Transport,
} from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { messageOf } from '../core/errors.ts';
import { parseDocument, stringifyJson } from '../core/json.ts';
import type { McpClient } from '../tools/selection.ts';
import { MCP_LIMITS } from './limits.ts';
import {
  type McpRequest,
  type McpServices,
  type RequestLookup,
  needsContentOnly,
  takeArguments,
  withContentOnly,
} from './request.ts';
import { createServer } from './server.ts';

interface StdioOptions {
  input: Readable;
  output: Writable;
  /** Resolves when the process receives a stop signal. */
  stopped: Promise<unknown>;
}

/** Serves one client until its input ends and all its requests have been answered. */
export async function serveOverStdio(
  services: McpServices,
  client: McpClient,
  { input, output, stopped }: StdioOptions,
): Promise<void> {
  const transport = new LineTransport(client, output);
  let server: McpServer | undefined;
  const handle = serveStdio(
    () => (server = createServer(services, { requestOf: transport.requestOf, listChanged: true })),
    { transport },
  );
  const stopWatching = services.registry.onChange(() => {
    server?.sendToolListChanged();
    server?.sendResourceListChanged();
  });
  const disconnected = new Promise((resolve) => output.on('error', resolve));
  const serveInput = async (): Promise<void> => {
    for await (const line of readLines(input)) transport.receive(line);
    await transport.idle();
  };
  try {
    await Promise.race([serveInput(), stopped, disconnected]);
  } finally {
    input.destroy();
    stopWatching();
    await handle.close();
  }
}

/** Replaces the SDK's stdio transport, which rounds large integers and silently ignores lines that it cannot parse. */
class LineTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  readonly #pending = new Map<RequestId | undefined, McpRequest>();
  #onIdle: (() => void) | undefined;

  constructor(
    private client: McpClient,
    private readonly output: Writable,
  ) {}

  readonly requestOf: RequestLookup = ({ mcpReq }) => {
    const request = this.#pending.get(mcpReq.id);
    if (!request) throw new Error('The request was cancelled.');
    return request;
  };

  receive(line: string | undefined): void {
    if (line === undefined)
      return this.#sendError(
        ProtocolErrorCode.InvalidRequest,
        `The line exceeds the limit of ${MCP_LIMITS.lineBytes} bytes.`,
      );
    if (!line.trim()) return;
    try {
      const document = parseDocument(line);
      if (needsContentOnly(document.value)) this.client = withContentOnly(this.client);
      const request = { ...this.client, arguments: takeArguments(document, [], document.value) };
      const message = parseJSONRPCMessage(document.value);
      if ('method' in message && message.method === 'notifications/cancelled')
        this.#requestFinished(message.params?.requestId as RequestId);
      else if ('method' in message && 'id' in message && message.method !== 'subscriptions/listen')
        this.#pending.set(message.id, request);
      this.onmessage?.(message);
    } catch (error) {
      if (error instanceof SyntaxError)
        this.#sendError(ProtocolErrorCode.ParseError, `Parse error: ${messageOf(error)}`);
      else this.#sendError(ProtocolErrorCode.InvalidRequest, 'The line is not a JSON-RPC message.');
    }
  }

  idle(): Promise<void> {
    return new Promise((resolve) => (this.#pending.size === 0 ? resolve() : (this.#onIdle = resolve)));
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve) => {
      this.output.write(`${stringifyJson(message)}\n`, () => {
        if (!('method' in message)) this.#requestFinished(message.id);
        resolve();
      });
    });
  }

  start(): Promise<void> {
    return Promise.resolve();
  }

  close(): Promise<void> {
    this.onclose?.();
    return Promise.resolve();
  }

  #sendError(code: ProtocolErrorCode, message: string): void {
    void this.send({ jsonrpc: '2.0', error: { code, message } });
  }

  #requestFinished(id: RequestId | undefined): void {
    this.#pending.delete(id);
    if (this.#pending.size === 0) this.#onIdle?.();
  }
}

/** Yields each line. A line over the size limit is not buffered, and yields `undefined`. */
async function* readLines(input: AsyncIterable<Buffer>): AsyncGenerator<string | undefined> {
  let chunks: Buffer[] = [];
  let bytes = 0;
  const add = (piece: Buffer): void =>
    void ((bytes += piece.length) <= MCP_LIMITS.lineBytes && chunks.push(piece));
  const take = (): string | undefined => {
    const line = bytes > MCP_LIMITS.lineBytes ? undefined : Buffer.concat(chunks).toString();
    [chunks, bytes] = [[], 0];
    return line;
  };
  for await (let chunk of input) {
    for (let end = chunk.indexOf('\n'); end !== -1; end = chunk.indexOf('\n')) {
      add(chunk.subarray(0, end));
      yield take();
      chunk = chunk.subarray(end + 1);
    }
    add(chunk);
  }
  yield take();
}
