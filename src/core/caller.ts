export interface Caller {
  /** `local` is keyless use on loopback, and the command line. */
  readonly role: 'local' | 'api' | 'agent' | 'admin' | 'metrics';
  /** Owns the caller's invocations, files and idempotency keys: the role, or `agent:NAME`. */
  readonly owner: string;
  readonly agent?: string;
}

export const LOCAL_CALLER: Caller = { role: 'local', owner: 'local' };
export const API_CALLER: Caller = { role: 'api', owner: 'api' };
export const ADMIN_CALLER: Caller = { role: 'admin', owner: 'admin' };

/** An agent that takes the name of deleted ones is `agent:NAME:2` and so on, and owns nothing of theirs. */
export function agentCaller(agent: string, predecessors = 0): Caller {
  return { role: 'agent', owner: `agent:${agent}${predecessors > 0 ? `:${predecessors + 1}` : ''}`, agent };
}

export function mayRead(caller: Caller, owner: string): boolean {
  return caller.role === 'admin' || caller.owner === owner;
}
