/** Runs the official client's Streamable HTTP transport on the service's fetch. */
import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import {
  isJSONRPCRequest,
  type JSONRPCMessage,
  SdkHttpError,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client';
import { Failure, messageOf } from '../../core/errors.ts';
import { type Json, parseJson, tryParseJson } from '../../core/json.ts';
import type { FetchRequest, FetchResponse } from '../../sandbox/task.ts';
import { failureOf as failureOfResponse } from '../http/response.ts';
import type { StreamListener } from '../kind.ts';

type Fetch = (
  request: FetchRequest,
  signal: AbortSignal | undefined,
  onStream: StreamListener,
) => Promise<FetchResponse>;
type SendOptions = Parameters<StreamableHTTPClientTransport['send']>[1];

const CONNECTION_LOST = { code: -32000, message: 'The MCP server closed the connection before it answered.' };

/** The client needs to see the other statuses, to choose a protocol version and to notice an expired session. */
const NOT_ABOUT_MCP = [301, 302, 303, 307, 308, 401, 403, 413, 429, 502, 503, 504];

export class HttpTransport extends StreamableHTTPClientTransport {
  /** The server no longer knows the session. */
  hasExpired = false;
  /** Closes the response of each request that is still open. */
  readonly #open = new Map<unknown, AbortController>();

  constructor(url: URL, fetch: Fetch) {
    super(url, { fetch: (target, init) => fetchResponse(fetch, target, init ?? {}) });
    // The client calls an existing listener before its own.
    this.onmessage = (message) => void ('method' in message || this.#open.delete(message.id));
  }

  /** On its own, the client leaves a cancelled request's response open, and waits forever for one that broke off. */
  override async send(message: JSONRPCMessage, options?: SendOptions): Promise<void> {
    if (!isJSONRPCRequest(message)) {
      const isCancellation = 'method' in message && message.method === 'notifications/cancelled';
      return super
        .send(message, options)
        .finally(() => isCancellation && this.#abort(message.params?.requestId));
    }
    const { id } = message;
    const controller = new AbortController();
    this.#open.set(id, controller);
    options?.requestSignal?.addEventListener('abort', () => this.#abort(id));
    const onRequestStreamEnd = (): void => {
      if (this.#open.has(id)) this.onmessage?.({ jsonrpc: '2.0', id, error: CONNECTION_LOST });
    };
    try {
      await super.send(message, { onRequestStreamEnd, ...options, requestSignal: controller.signal });
    } catch (error) {
      this.#open.delete(id);
      // The specification says 404, and many servers answer 400.
      const isUnknown =
        error instanceof SdkHttpError && (error.status === 404 || /session/i.test(error.message));
      this.hasExpired ||= isUnknown && error.status < 500 && this.sessionId !== undefined;
      throw error;
    }
  }

  /** Tells the server that the session is over, if it listens. */
  async end(waitMs: number): Promise<void> {
    const waiting = new AbortController();
    if (!this.hasExpired)
      await Promise.race([
        this.terminateSession(),
        delay(waitMs, undefined, { signal: waiting.signal }),
      ]).catch(() => {});
    waiting.abort();
    for (const id of this.#open.keys()) this.#abort(id);
    await this.close();
  }

  #abort(id: unknown): void {
    this.#open.get(id)?.abort();
    this.#open.delete(id);
  }
}

/** An event stream is passed on while it arrives, because it carries the progress of its request. */
function fetchResponse(fetch: Fetch, url: string | URL, init: RequestInit): Promise<Response> {
  const { method = 'GET', body, signal } = init;
  const headers = new Headers(init.headers);
  // Nothing that the server sends unasked is used, so only an interrupted response is resumed.
  if (method === 'GET' && !headers.has('last-event-id'))
    return Promise.resolve(new Response(null, { status: 405 }));
  headers.set('accept-encoding', 'identity');
  const request: FetchRequest = { url: String(url), method, headers: [...headers], redirect: 'manual' };
  if (typeof body === 'string') request.body = Buffer.from(unmark(body));

  return new Promise((resolve, reject) => {
    let events: ReadableStreamDefaultController<Uint8Array> | undefined;
    const onStream: StreamListener = (head) => {
      if (!new Headers(head.headers).get('content-type')?.startsWith('text/event-stream')) return undefined;
      const start = (controller: typeof events): void => void (events = controller);
      const stream = new ReadableStream<Uint8Array>({ start, cancel: () => start(undefined) });
      resolve(new Response(stream, { status: head.status, headers: head.headers }));
      return (lines) => events?.enqueue(Buffer.from(lines.toString().replace(/(?<=^data:)[^\r\n]*/gm, mark)));
    };
    fetch(request, signal ?? undefined, onStream)
      .then((response) => {
        const { status, headers, body } = response;
        if (events) return events.close();
        if (NOT_ABOUT_MCP.includes(status))
          throw failureOfResponse(response).with({ origin: status < 500 ? 'load' : undefined });
        resolve(new Response(mark(body.toString()) || null, { status, headers }));
      })
      .catch((error: Error) => (events ? events.error(error) : reject(error)));
  });
}

const MARKER = randomUUID();
const MARKED = new RegExp(`"${MARKER}(-?\\d+)"`, 'g');
/** While this count stands still, no reply contains a marker, and none has to be searched for one. */
let markedIntegers = 0;

/** The client's JSON codec cannot write or read integers beyond 2^53, so they pass through it as marked strings. */
export async function withExactIntegers<Request extends Json, Reply extends Json>(
  request: Request,
  send: (request: Request) => Promise<Reply>,
): Promise<Reply> {
  const marked = JSON.parse(markedJson(request)) as Request;
  const before = markedIntegers;
  const reply = await send(marked);
  return markedIntegers === before ? reply : (parseJson(unmark(JSON.stringify(reply))) as Reply);
}

function markedJson(value: Json): string {
  return JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item !== 'bigint') return item;
    markedIntegers++;
    return MARKER + item;
  });
}

function mark(json: string): string {
  const value = /[[:,]\s*-?\d{16}/.test(json) ? tryParseJson(json) : undefined;
  return value === undefined ? json : markedJson(value);
}

function unmark(json: string): string {
  return json.replace(MARKED, '$1');
}

/** `mask` removes credentials from the server's text. */
export function failureOf(thrown: unknown, mask: (text: string) => string): Failure {
  // The client wraps what goes wrong while it probes the server.
  const { cause = (thrown as { data?: Error }).data?.cause } = thrown as Error;
  if (thrown instanceof Failure || cause instanceof Failure) return Failure.from(cause ?? thrown);
  // The client quotes its validator's report, which is long and says only this.
  const text = messageOf(thrown).replace(
    /\[\n {2}\{\n.*/s,
    'its answer is not an MCP message. Check the URL.',
  );
  const message = `The MCP server failed: ${mask(text)}`;
  if (!(thrown instanceof SdkHttpError)) return new Failure('EXEC_FAILED', message);
  const { status } = thrown;
  return new Failure('UNAVAILABLE', `${message} (HTTP ${status})`, {
    origin: status < 500 ? 'load' : undefined,
  });
}
