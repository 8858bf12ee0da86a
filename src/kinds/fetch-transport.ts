import { lookup, type LookupAddress } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import { promisify } from 'node:util';
import zlib from 'node:zlib';
import ipaddr from 'ipaddr.js';
import { Agent, type Dispatcher } from 'undici';
import type { Call } from '../core/call.ts';
import { Failure, messageOf } from '../core/errors.ts';
import { matchesHostname } from '../sandbox/confine/hosts.ts';
import type { StreamListener } from './kind.ts';

/** Which IP addresses a request may connect to. `public` includes the policy's `private_addresses`. */
export type AddressScope = 'any' | 'public';

export interface OutboundRequest {
  url: URL;
  method: string;
  /** Names are in lower case. `Headers` would be slower, and undici validates them anyway. */
  headers: Map<string, string>;
  body?: Buffer;
}

export interface InboundResponse {
  status: number;
  /** Names are in lower case. */
  headers: [string, string][];
  /** The decompressed body, or `undefined` if it is larger than the limit. */
  read(): Promise<Buffer | undefined> | Buffer | undefined;
  stream?(listener: StreamListener): void;
  discard(): void;
}

/** Ports of other protocols, such as SMTP, which the Fetch standard blocks. */
const BLOCKED_PORTS = new Set(
  `1 7 9 11 13 15 17 19 20 21 22 23 25 37 42 43 53 69 77 79 87 95 101 102 103 104 109 110 111 113 115 117 119 123
  135 137 139 143 161 179 389 427 465 512 513 514 515 526 530 531 532 540 548 554 556 563 587 601 636 989 990 993
  995 1719 1720 1723 2049 3659 4045 4190 5060 5061 6000 6566 6665 6666 6667 6668 6669 6679 6697 10080`.split(
    /\s+/,
  ),
);
const BLOCKED_METHODS = ['CONNECT', 'TRACE', 'TRACK'];
const DEFAULT_HEADERS = Object.entries({ accept: '*/*', 'user-agent': 'undici' });
const MAX_ENCODINGS = 5;

/** Sends single HTTP requests, without following redirects. undici's `fetch` would cost several times as much. */
export class Transport {
  readonly #guard: AddressGuard;
  readonly #maxResponseBytes: number;
  // Separate pools, so that a connection to a private address is never reused for a skill that may not reach it.
  readonly #agents: Record<AddressScope, Agent>;

  constructor(privateAddresses: readonly string[], maxResponseBytes: number) {
    this.#guard = new AddressGuard(privateAddresses);
    this.#maxResponseBytes = maxResponseBytes;
    // The call's deadline is the only time limit for a response.
    const options = { headersTimeout: 0, bodyTimeout: 0 };
    this.#agents = {
      any: new Agent(options),
      public: new Agent({ ...options, connect: { lookup: this.#guard.lookup } }),
    };
  }

  /** Resolves when the response's headers have arrived. Cancelling `call` closes the connection. */
  send(request: OutboundRequest, scope: AddressScope, call: Call): Promise<InboundResponse> {
    const { url, method, body } = request;
    if (scope === 'public') this.#guard.checkLiteral(url);
    if (BLOCKED_PORTS.has(url.port)) throw new Error('bad port');
    if (BLOCKED_METHODS.includes(method) || (body && (method === 'GET' || method === 'HEAD')))
      throw new Error(`a ${method} request ${body ? 'with a body ' : ''}is not allowed`);
    const headers: string[] = [];
    for (const [name, value] of request.headers) headers.push(name, value);
    for (const [name, value] of DEFAULT_HEADERS) if (!request.headers.has(name)) headers.push(name, value);
    if (!request.headers.has('accept-encoding'))
      headers.push('accept-encoding', request.headers.has('range') ? 'identity' : 'gzip, deflate, br');
    const options = { origin: url.origin, path: url.pathname + url.search, method, headers, body };
    return new Promise((resolve, reject) => {
      const handler = new ResponseHandler(call, this.#maxResponseBytes, resolve, reject);
      this.#agents[scope].dispatch(options as Dispatcher.DispatchOptions, handler);
    });
  }

  toFailure(thrown: unknown, host: string): Failure {
    if (thrown instanceof Failure) return thrown;
    const code = thrown instanceof NetworkError ? thrown.code : undefined;
    const message = `fetch to ${host} failed: ${code ?? messageOf(thrown)}`;
    return new Failure('EXEC_FAILED', message, { transient: code ? 'network' : undefined });
  }

  /** Whether the remote server may have processed a request for which `send` failed with this error. */
  mayHaveSent(thrown: unknown): boolean {
    return thrown instanceof NetworkError && thrown.wasConnected;
  }
}

class NetworkError extends Error {
  readonly code: string | undefined;
  /** False if DNS lookup, the TCP connection or the TLS handshake failed, so no part of the request was sent. */
  readonly wasConnected: boolean;

  constructor({ message, code }: NodeJS.ErrnoException, wasConnected: boolean) {
    super(message);
    this.code = code === 'UND_ERR_INVALID_ARG' ? undefined : code;
    this.wasConnected = wasConnected;
  }
}

/** Receives one response from undici, and buffers its body. */
class ResponseHandler implements Dispatcher.DispatchHandlers, InboundResponse {
  status = 0;
  readonly headers: [string, string][] = [];
  readonly #maxBytes: number;
  readonly #resolve: (response: InboundResponse) => void;
  readonly #reject: (error: Error) => void;
  readonly #chunks: Buffer[] = [];
  /** Undefined while the constructor runs, which fails the request of a cancelled call. */
  readonly #stopListening: (() => void) | undefined;
  #hasEnded = false;
  #onEnd: (() => void) | undefined;
  #onChunk: ReturnType<StreamListener>;
  #bytes = 0;
  #abort: ((reason: Error) => void) | undefined;
  #error: Error | undefined;

  constructor(
    call: Call,
    maxBytes: number,
    resolve: (response: InboundResponse) => void,
    reject: (error: Error) => void,
  ) {
    this.#maxBytes = maxBytes;
    this.#resolve = resolve;
    this.#reject = reject;
    this.#stopListening = call.onCancel((reason) => this.#fail(reason));
  }

  read(): Promise<Buffer | undefined> | Buffer | undefined {
    if (!this.#hasEnded) return new Promise<void>((onEnd) => (this.#onEnd = onEnd)).then(() => this.read());
    if (this.#bytes > this.#maxBytes) return undefined;
    if (this.#error) throw this.#error;
    const body = Buffer.concat(this.#chunks);
    const encodings: string[] = [];
    for (const [name, value] of this.headers)
      if (name === 'content-encoding') encodings.push(...value.split(','));
    return encodings.length === 0 ? body : decompress(body, encodings, this.#maxBytes);
  }

  stream(listener: StreamListener): void {
    this.#onChunk = listener(this);
    for (const chunk of this.#chunks) this.#onChunk?.(chunk);
  }

  discard(): void {
    this.#fail(new Error('the response was discarded'));
  }

  onConnect(abort: (reason: Error) => void): void {
    this.#abort = abort;
    if (this.#error) abort(this.#error);
  }

  onHeaders(status: number, raw: Buffer[]): boolean {
    if (status < 200) return true;
    this.status = status;
    for (let at = 0; at < raw.length; at += 2)
      this.headers.push([raw[at]!.toString('latin1').toLowerCase(), raw[at + 1]!.toString('latin1')]);
    this.#resolve(this);
    return true;
  }

  onData(chunk: Buffer): boolean {
    if ((this.#bytes += chunk.length) > this.#maxBytes) this.discard();
    else {
      this.#chunks.push(chunk);
      this.#onChunk?.(chunk);
    }
    return true;
  }

  onComplete(): void {
    this.#abort = undefined;
    this.#end();
  }

  onError(error: Error): void {
    const wasConnected = this.#abort !== undefined;
    this.#abort = undefined;
    this.#fail(error instanceof Failure ? error : new NetworkError(error, wasConnected));
  }

  #end(): void {
    this.#hasEnded = true;
    this.#stopListening?.();
    this.#onEnd?.();
  }

  #fail(error: Error): void {
    if (this.#error) return;
    this.#error = error;
    this.#reject(error);
    this.#end();
    this.#abort?.(error);
  }
}

type Decoder = (body: Buffer, options: { maxOutputLength: number }) => Promise<Buffer>;

const unzip: Decoder = promisify(zlib.unzip);
const inflateRaw: Decoder = promisify(zlib.inflateRaw);
const DECODERS = new Map<string, Decoder>([
  ['gzip', unzip],
  ['x-gzip', unzip],
  // Some servers leave out the zlib header, whose first byte ends in 8.
  ['deflate', (body, options) => ((body[0]! & 0x0f) === 8 ? unzip : inflateRaw)(body, options)],
  ['br', promisify(zlib.brotliDecompress)],
]);

/** As in the Fetch standard, a body with an unknown encoding is returned as it is. */
async function decompress(body: Buffer, encodings: string[], maxBytes: number): Promise<Buffer | undefined> {
  const decoders = encodings.map((encoding) => DECODERS.get(encoding.trim().toLowerCase())).reverse();
  if (decoders.length > MAX_ENCODINGS) throw new Error('too many content encodings');
  if (body.length === 0 || decoders.includes(undefined)) return body;
  try {
    for (const decode of decoders) body = await decode!(body, { maxOutputLength: maxBytes });
    return body;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') return undefined;
    throw error;
  }
}

/** Prevents SSRF: blocks loopback, private and link-local addresses, except those that the policy allows. */
export class AddressGuard {
  readonly #names: string[];
  readonly #ranges: [ipaddr.IPv4 | ipaddr.IPv6, number][];

  constructor(allowed: readonly string[]) {
    const isRange = (entry: string): boolean => isIP(entry.split('/')[0] ?? '') !== 0;
    this.#names = allowed.filter((entry) => !isRange(entry));
    this.#ranges = allowed
      .filter(isRange)
      .map((range) =>
        ipaddr.parseCIDR(range.includes('/') ? range : `${range}/${isIP(range) === 4 ? 32 : 128}`),
      );
  }

  /** Checks a URL whose host is an IP address, for which `lookup` is never called. */
  checkLiteral({ hostname }: URL): void {
    const address = hostname.replace(/^\[|\]$/g, '');
    if (isIP(address) && !this.allows(hostname, address)) throw privateAddressError(hostname);
  }

  /** The socket connects to the same address that was checked, which prevents DNS rebinding. */
  readonly lookup: LookupFunction = (hostname, options, callback) =>
    lookup(hostname, { ...options, all: true }, (error, addresses: LookupAddress[] = []) => {
      const allowed = addresses.filter(({ address }) => this.allows(hostname, address));
      const [first] = allowed;
      if (!first) callback(error ?? privateAddressError(hostname), []);
      else if (options.all) callback(null, allowed);
      else callback(null, first.address, first.family);
    });

  allows(hostname: string, address: string): boolean {
    // This converts an IPv4-mapped IPv6 address to IPv4.
    const parsed = ipaddr.process(address);
    return (
      parsed.range() === 'unicast' ||
      this.#names.some((name) => matchesHostname(name, hostname)) ||
      this.#ranges.some(([range, bits]) => range.kind() === parsed.kind() && parsed.match(range, bits))
    );
  }
}

function privateAddressError(hostname: string): Failure {
  return new Failure(
    'PERMISSION_DENIED',
    `${hostname} is a private address. Add that exact address to permissions.network, ` +
      'or ask the operator to add it to private_addresses in the policy file.',
  );
}
