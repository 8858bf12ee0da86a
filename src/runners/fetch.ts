import pLimit, { type LimitFunction } from 'p-limit';
import type { FetchRequest, FetchResponse } from '../sandbox/task.ts';
import { FETCH_LIMITS } from './fetch/limits.ts';
import type { Transport } from './fetch/transport.ts';
import type { Run } from './runner.ts';

export interface FetchOptions {
  env: NodeJS.ProcessEnv;
  policy: { readonly privateAddresses: readonly string[] };
}

export type HostFetch = (run: Run, request: FetchRequest) => Promise<FetchResponse>;

/** A list of hosts cannot be put to the kernel, so such a skill has no sockets and the server fetches for it. */
export function createFetch({ env, policy }: FetchOptions): HostFetch {
  const turns = new WeakMap<Run, LimitFunction>();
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
