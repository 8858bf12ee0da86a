import pLimit, { type LimitFunction } from 'p-limit';
import { MB } from '../core/units.ts';
import type { FetchRequest, FetchResponse } from '../sandbox/task.ts';
import type { Transport } from './fetch/transport.ts';
import type { RunContext } from './kind.ts';

export interface FetchOptions {
  env: NodeJS.ProcessEnv;
  policy: { readonly privateAddresses: readonly string[] };
}

export type HostFetch = (run: RunContext, request: FetchRequest) => Promise<FetchResponse>;

/** A list of hosts cannot be put to the kernel, so such a skill has no sockets and the server fetches for it. */
export function createFetch({ env, policy }: FetchOptions): HostFetch {
  const turns = new WeakMap<RunContext, LimitFunction>();
  let transport: Transport | undefined;
  return async (run, request) => {
    const [{ exchange }, { Transport }] = await Promise.all([
      import('./fetch/exchange.ts'),
      import('./fetch/transport.ts'),
    ]);
    const parts = { transport: (transport ??= new Transport(policy.privateAddresses)), env };
    const inTurn = turns.get(run) ?? pLimit(FETCH_LIMITS.parallelPerCall);
    turns.set(run, inTurn);
    return inTurn(exchange, run, request, parts);
  };
}

export const FETCH_LIMITS = {
  /** After decompression. It passes through the server's memory, and to the worker as base64. */
  responseBytes: 16 * MB,
  requestBytes: 16 * MB,
  /** As in the fetch standard. */
  redirects: 20,
  /** Under way for one call; more wait their turn. With the sizes, this bounds the memory that a call holds. */
  parallelPerCall: 16,
} as const;
