import type { ServerResponse } from 'node:http';
import { ProtocolErrorCode, type JSONRPCMessage } from '@modelcontextprotocol/server';
import { stringifyJson } from '../core/json.ts';
import { HEADER_MISMATCH } from './headers.ts';
import { MCP_LIMITS } from './limits.ts';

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
