import { Agent, buildConnector, fetch } from 'undici';
import { Failure, messageOf } from '../../core/errors.ts';
import { AddressGuard } from './addresses.ts';
import type { Hop, Reach } from './grants.ts';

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
