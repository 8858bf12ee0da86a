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
import { type ExchangeOf, type McpRequest, takeArguments } from './request.ts';
import { createServer, type McpParts } from './server.ts';

export interface Streams {
  input: Readable;
  output: Writable;
  /** Settles when the process is told to stop. */
  stopped: Promise<unknown>;
}

/** Serves one client, until its input ends and what it had asked for is answered. */
export async function serveOverStdio(
  parts: McpParts,
  peer: McpClient,
  { input, output, stopped }: Streams,
): Promise<void> {
  const transport = new LineTransport(peer, output);
  let current: McpServer | undefined;
  const served = serveStdio(
    () => (current = createServer(parts, { exchangeOf: transport.exchangeOf, notifies: true })),
    { transport },
  );
  const stopWatching = parts.registry.onChange(() => {
    current?.sendToolListChanged();
    current?.sendResourceListChanged();
  });
  const clientLeft = new Promise((resolve) => output.on('error', resolve));
  const converse = async (): Promise<void> => {
    for await (const line of linesOf(input)) transport.receive(line);
    await transport.answered();
  };
  try {
    await Promise.race([converse(), stopped, clientLeft]);
  } finally {
    input.destroy();
    stopWatching();
    await served.close();
  }
}

/** In place of the SDK's, which rounds big integers, and says nothing about a line that it cannot read. */
class LineTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  readonly #pending = new Map<RequestId | undefined, McpRequest>();
  #onAnswered: (() => void) | undefined;

  constructor(
    private readonly peer: McpClient,
    private readonly output: Writable,
  ) {}

  readonly exchangeOf: ExchangeOf = ({ mcpReq }) => {
    const exchange = this.#pending.get(mcpReq.id);
    if (!exchange) throw new Error('The request was cancelled.');
    return exchange;
  };

  receive(line: string | undefined): void {
    if (line === undefined)
      return this.#refuse(
        ProtocolErrorCode.InvalidRequest,
        `A line holds at most ${MCP_LIMITS.lineBytes} bytes.`,
      );
    if (!line.trim()) return;
    try {
      const document = parseDocument(line);
      const exchange = { ...this.peer, arguments: takeArguments(document, [], document.value) };
      const message = parseJSONRPCMessage(document.value);
      if ('method' in message && message.method === 'notifications/cancelled')
        this.#settle(message.params?.requestId as RequestId);
      else if ('method' in message && 'id' in message && message.method !== 'subscriptions/listen')
        this.#pending.set(message.id, exchange);
      this.onmessage?.(message);
    } catch (error) {
      if (error instanceof SyntaxError)
        this.#refuse(ProtocolErrorCode.ParseError, `Parse error: ${messageOf(error)}`);
      else this.#refuse(ProtocolErrorCode.InvalidRequest, 'The line is not a JSON-RPC message.');
    }
  }

  answered(): Promise<void> {
    return new Promise((resolve) => (this.#pending.size === 0 ? resolve() : (this.#onAnswered = resolve)));
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve) => {
      this.output.write(`${stringifyJson(message)}\n`, () => {
        if (!('method' in message)) this.#settle(message.id);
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

  #refuse(code: ProtocolErrorCode, message: string): void {
    void this.send({ jsonrpc: '2.0', error: { code, message } });
  }

  #settle(id: RequestId | undefined): void {
    this.#pending.delete(id);
    if (this.#pending.size === 0) this.#onAnswered?.();
  }
}

/** `undefined` stands for a line that is over the limit, and is not held in memory. */
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<string | undefined> {
  let pieces: Buffer[] = [];
  let bytes = 0;
  const add = (piece: Buffer): void =>
    void ((bytes += piece.length) <= MCP_LIMITS.lineBytes && pieces.push(piece));
  const take = (): string | undefined => {
    const line = bytes > MCP_LIMITS.lineBytes ? undefined : Buffer.concat(pieces).toString();
    [pieces, bytes] = [[], 0];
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
