import { hash, randomBytes } from 'node:crypto';
import { agentCaller, type Caller } from '../core/call.ts';

export interface AgentCredential {
  name: string;
  /** SHA-256 in hex. A key is 256 random bits, so it needs no salt or slow hash. */
  keyHash: string;
  /** How many deleted agents had this name. */
  predecessors?: number;
}

/**
 * An in-memory index of the agents' keys, so that authentication never queries the database. A key's hash is
 * stored in the same record as the agent's pins, and the code that loads those records updates this index.
 */
export class AgentKeys {
  #callersByKeyHash = new Map<string, Caller>();
  #anyAgentCreated = false;

  /** Stays true after the last agent is deleted. */
  get anyAgentCreated(): boolean {
    return this.#anyAgentCreated;
  }

  agentForKey(keyHash: string): Caller | undefined {
    return this.#callersByKeyHash.get(keyHash);
  }

  /** Revokes every key that is not in `agents`, without enabling any new key. */
  revokeAllExcept(agents: readonly AgentCredential[]): void {
    const valid = new Set(agents.map(({ keyHash }) => keyHash));
    for (const keyHash of this.#callersByKeyHash.keys())
      if (!valid.has(keyHash)) this.#callersByKeyHash.delete(keyHash);
  }

  replace(agents: readonly AgentCredential[], { anyAgentCreated }: { anyAgentCreated: boolean }): void {
    this.#callersByKeyHash = new Map(
      agents.map(({ name, keyHash, predecessors }) => [keyHash, agentCaller(name, predecessors)]),
    );
    this.#anyAgentCreated = anyAgentCreated;
  }
}

export function generateAgentKey(): { key: string; keyHash: string } {
  const key = `skh_${randomBytes(32).toString('base64url')}`;
  return { key, keyHash: hash('sha256', key) };
}
