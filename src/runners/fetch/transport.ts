import { Agent, fetch } from 'undici';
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
    // The call's own deadline is the only time limit on an answer.
    const patient = { headersTimeout: 0, bodyTimeout: 0 };
    this.#agents = {
      named: new Agent(patient),
      public: new Agent({ ...patient, connect: { lookup: this.#guard.lookup } }),
    };
  }

  send({ url, method, headers, body }: Hop, reach: Reach, signal: AbortSignal): Promise<Response> {
    if (reach === 'public') this.#guard.checkLiteral(url);
    const dispatcher = this.#agents[reach];
    const request = { method, headers: [...headers], body, redirect: 'manual' as const, dispatcher, signal };
    return fetch(url, request) as Promise<unknown> as Promise<Response>;
  }
}

/** `fetch` wraps what went wrong on the wire as the cause of a `TypeError`; with no cause, the request was at fault. */
export function fetchFailure(thrown: unknown, host: string): Failure {
  const cause = (thrown as Error).cause as NodeJS.ErrnoException | undefined;
  const known = [thrown, cause].find((error) => error instanceof Failure);
  if (known) return known;
  const message = `fetch to ${host} failed: ${cause?.code ?? messageOf(cause ?? thrown)}`;
  return new Failure('EXEC_FAILED', message, { ...(cause?.code && { transient: 'network' }) });
}
