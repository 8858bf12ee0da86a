import { hash, randomBytes } from 'node:crypto';
import type { Caller } from '../core/call.ts';

/**
 * An in-memory index of the agents' keys and the named keys, so that authentication never queries the database.
 * The code that loads their records updates it.
 */
export class IssuedKeys {
  #callers = new Map<string, Caller>();
  #agents = new Map<string | undefined, Caller>();
  #anyAgentCreated = false;

  /** Stays true after the last agent is deleted. */
  get anyAgentCreated(): boolean {
    return this.#anyAgentCreated;
  }

  /** By the key's SHA-256 in hex. A key is 256 random bits, so it needs no salt or slow hash. */
  get callers(): ReadonlyMap<string, Caller> {
    return this.#callers;
  }

  agentNamed(name: string): Caller | undefined {
    return this.#agents.get(name);
  }

  /** Revokes every key that is not in `valid`, without enabling any new key. */
  revokeAllExcept(valid: ReadonlyMap<string, Caller>): void {
    for (const keyHash of this.#callers.keys()) if (!valid.has(keyHash)) this.#callers.delete(keyHash);
  }

  replace(callers: ReadonlyMap<string, Caller>, { anyAgentCreated }: { anyAgentCreated: boolean }): void {
    this.#callers = new Map(callers);
    this.#agents = new Map([...callers.values()].map((caller) => [caller.agent, caller]));
    this.#anyAgentCreated = anyAgentCreated;
  }
}

export function generateKey(): { key: string; keyHash: string } {
  const key = `skh_${randomBytes(32).toString('base64url')}`;
  return { key, keyHash: hash('sha256', key) };
}
