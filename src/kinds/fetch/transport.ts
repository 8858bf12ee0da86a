import { lookup, type LookupAddress } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { Agent, buildConnector, fetch } from 'undici';
import { Failure, messageOf } from '../../core/errors.ts';
import { matchesHostname } from '../../sandbox/confine/hosts.ts';
import type { Hop, Reach } from './exchange.ts';

/** Sends one request, and follows no redirect. */
export class Transport {
  readonly #guard: AddressGuard;
  // Two pools, so that a connection which one skill's grant allowed is never lent to a skill without it.
  readonly #agents: Record<Reach, Agent>;

  constructor(privateAddresses: readonly string[]) {
    this.#guard = new AddressGuard(privateAddresses);
    this.#agents = { named: agent({}), public: agent({ lookup: this.#guard.lookup }) };
  }

  send({ url, method, headers, body }: Hop, reach: Reach, signal: AbortSignal): Promise<Response> {
    if (reach === 'public') this.#guard.checkLiteral(url);
    const dispatcher = this.#agents[reach];
    const request = { method, headers: [...headers], body, redirect: 'manual' as const, dispatcher, signal };
    return fetch(url, request) as Promise<unknown> as Promise<Response>;
  }
}

/** No byte of the request has left: the name, the connection or the TLS handshake failed. */
class NotConnected extends Error {
  readonly code: string | undefined;

  constructor({ message, code }: NodeJS.ErrnoException) {
    super(message);
    this.code = code;
  }
}

function agent(options: buildConnector.BuildOptions): Agent {
  const connect = buildConnector(options);
  return new Agent({
    // The call's own deadline is the only time limit on an answer.
    headersTimeout: 0,
    bodyTimeout: 0,
    connect: (target, done) =>
      connect(target, (error, socket) => {
        if (error) done(error instanceof Failure ? error : new NotConnected(error), null);
        else done(null, socket);
      }),
  });
}

/** `fetch` gives what went wrong on the wire as its error's cause; with no cause, the request was at fault. */
export function fetchFailure(thrown: unknown, host: string, sent: Sent): Failure {
  const cause = (thrown as Error).cause as NodeJS.ErrnoException | undefined;
  const known = [thrown, cause].find((error) => error instanceof Failure);
  if (known) return known;
  const message = `fetch to ${host} failed: ${cause?.code ?? messageOf(cause ?? thrown)}`;
  if (!cause?.code) return new Failure('EXEC_FAILED', message);
  // The other side may have acted on it, although no answer came.
  const interrupted = sent.writes && (sent.redirects > 0 || !(cause instanceof NotConnected));
  return new Failure('EXEC_FAILED', message, { transient: 'network', interrupted });
}

interface Sent {
  /** The first request's method was neither GET nor HEAD. */
  writes: boolean;
  redirects: number;
}

/** Keeps requests away from loopback, private and link-local addresses, except those that the policy names. */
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

  /** For a host that is an address, which is never looked up. */
  checkLiteral({ hostname }: URL): void {
    const address = hostname.replace(/^\[|\]$/g, '');
    if (isIP(address) && !this.allows(hostname, address)) throw refusal(hostname);
  }

  /** The socket connects to the very answer that was checked, so a name cannot change its mind in between. */
  readonly lookup: LookupFunction = (hostname, options, answer) =>
    lookup(hostname, { ...options, all: true }, (error, found: LookupAddress[] = []) => {
      const allowed = found.filter(({ address }) => this.allows(hostname, address));
      const [first] = allowed;
      if (!first) answer(error ?? refusal(hostname), []);
      else if (options.all) answer(null, allowed);
      else answer(null, first.address, first.family);
    });

  allows(hostname: string, address: string): boolean {
    // An IPv4 address in IPv6 clothing is judged as itself.
    const parsed = ipaddr.process(address);
    return (
      parsed.range() === 'unicast' ||
      this.#names.some((name) => matchesHostname(name, hostname)) ||
      this.#ranges.some(([range, bits]) => range.kind() === parsed.kind() && parsed.match(range, bits))
    );
  }
}

function refusal(hostname: string): Failure {
  return new Failure(
    'PERMISSION_DENIED',
    `${hostname} is a private address. Name the address itself in permissions.network, ` +
      "or have the operator add it to the policy file's private_addresses.",
  );
}
