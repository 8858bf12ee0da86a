import { lookup, type LookupAddress } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { Agent, buildConnector, fetch } from 'undici';
import { Failure, messageOf } from '../core/errors.ts';
import { matchesHostname } from '../sandbox/confine/hosts.ts';

/** Which IP addresses a request may connect to. `public` includes the policy's `private_addresses`. */
export type AddressScope = 'any' | 'public';

export interface OutboundRequest {
  url: URL;
  method: string;
  headers: Headers;
  body?: Buffer;
}

/** Sends single HTTP requests, without following redirects. */
export class Transport {
  readonly #guard: AddressGuard;
  // Separate pools, so that a connection to a private address is never reused for a skill that may not reach it.
  readonly #agents: Record<AddressScope, Agent>;

  constructor(privateAddresses: readonly string[]) {
    this.#guard = new AddressGuard(privateAddresses);
    this.#agents = { any: createAgent({}), public: createAgent({ lookup: this.#guard.lookup }) };
  }

  send(
    { url, method, headers, body }: OutboundRequest,
    scope: AddressScope,
    signal: AbortSignal,
  ): Promise<Response> {
    if (scope === 'public') this.#guard.checkLiteral(url);
    const dispatcher = this.#agents[scope];
    const request = { method, headers: [...headers], body, redirect: 'manual' as const, dispatcher, signal };
    return fetch(url, request) as Promise<unknown> as Promise<Response>;
  }

  /** `fetch` reports a network error as the `cause` of its error. Without a cause, the request itself was invalid. */
  toFailure(thrown: unknown, host: string): Failure {
    const cause = (thrown as Error).cause as NodeJS.ErrnoException | undefined;
    const failure = [thrown, cause].find((error) => error instanceof Failure);
    if (failure) return failure;
    const message = `fetch to ${host} failed: ${cause?.code ?? messageOf(cause ?? thrown)}`;
    return new Failure('EXEC_FAILED', message, { transient: cause?.code ? 'network' : undefined });
  }

  /** Whether the remote server may have processed a request for which `send` failed with this error. */
  mayHaveSent(thrown: unknown): boolean {
    const { cause } = thrown as Error;
    return cause !== undefined && !(cause instanceof ConnectError || cause instanceof Failure);
  }
}

/** DNS lookup, the TCP connection or the TLS handshake failed, so no part of the request was sent. */
class ConnectError extends Error {
  readonly code: string | undefined;

  constructor({ message, code }: NodeJS.ErrnoException) {
    super(message);
    this.code = code;
  }
}

function createAgent(options: buildConnector.BuildOptions): Agent {
  const connect = buildConnector(options);
  return new Agent({
    // The call's deadline is the only time limit for a response.
    headersTimeout: 0,
    bodyTimeout: 0,
    connect: (target, done) =>
      connect(target, (error, socket) => {
        if (error) done(error instanceof Failure ? error : new ConnectError(error), null);
        else done(null, socket);
      }),
  });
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
