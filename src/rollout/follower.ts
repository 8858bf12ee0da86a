import pLimit from 'p-limit';
import type { AgentKeys } from '../access/keys.ts';
import { agentCaller, type Caller } from '../core/caller.ts';
import { Failure } from '../core/errors.ts';
import type { Registry } from '../registry/registry.ts';
import { versionKey } from '../registry/rollout-state.ts';
import type { Records } from '../store/rollout/records.ts';
import { ledgerFrom, namedVersions, stateOf, type Ledger } from './ledger.ts';
import type { Loaded, StoredVersions } from './stored-versions.ts';

/** This process's copy of the ledger. Calls read only this copy, so they go on while the store is down. */
export class Follower implements AgentKeys {
  readonly #records: Records;
  readonly #stored: StoredVersions;
  readonly #registry: Registry;
  readonly #inTurn = pLimit(1);
  #revision = 0;
  #ledger = ledgerFrom([]);
  #agentsByKey = new Map<string, Caller>();
  #loaded = new Map<string, Loaded>();
  /** Versions that could not be fetched or unpacked, which each refresh tries again. */
  #faults = new Map<string, string>();

  constructor(records: Records, stored: StoredVersions, registry: Registry) {
    this.#records = records;
    this.#stored = stored;
    this.#registry = registry;
  }

  get anyAgentMade(): boolean {
    return this.#ledger.firsts.has('agent');
  }

  agentForKey(sha256Hex: string): Caller | undefined {
    return this.#agentsByKey.get(sha256Hex);
  }

  /** Catches up with the store, and gives the ledger that the registry's catalog now rests on. */
  refresh(): Promise<{ ledger: Ledger; revision: number }> {
    return this.#inTurn(async () => {
      const revision = await this.#records.revision();
      if (revision !== this.#revision) await this.#take(ledgerFrom(await this.#records.all()), revision);
      else if (this.#faults.size > 0) await this.#take(this.#ledger, revision);
      return { ledger: this.#ledger, revision };
    });
  }

  /** Takes up what this process has just written, without reading it back. */
  adopt(ledger: Ledger, revision: number): Promise<void> {
    return this.#inTurn(() => (revision > this.#revision ? this.#take(ledger, revision) : undefined));
  }

  async #take(ledger: Ledger, revision: number): Promise<void> {
    // A withdrawn key stops at once; a new one works when its pins do.
    const agentsByKey = new Map(
      [...ledger.agents].map(([name, { keyHash }]) => [
        keyHash,
        agentCaller(name, ledger.deletedAgents.get(name)),
      ]),
    );
    for (const key of this.#agentsByKey.keys()) if (!agentsByKey.has(key)) this.#agentsByKey.delete(key);

    const loaded = new Map<string, Loaded>();
    const faults = new Map<string, string>();
    for (const [key, version] of new Map(namedVersions(ledger).map((named) => [versionKey(named), named]))) {
      try {
        loaded.set(key, this.#loaded.get(key) ?? (await this.#stored.load(version)));
      } catch (thrown) {
        const { detail, message } = Failure.from(thrown);
        faults.set(key, detail?.split('\n')[0] ?? message);
      }
    }
    if (ledger === this.#ledger && faults.size === this.#faults.size) return;

    const problems = [...loaded.values()].flatMap((version) => version.problems);
    for (const [key, cause] of faults)
      problems.push({
        severity: 'error',
        file: this.#stored.root,
        message: `${key} cannot be unpacked: ${cause}`,
      });
    [this.#ledger, this.#revision, this.#agentsByKey, this.#loaded, this.#faults] = [
      ledger,
      revision,
      agentsByKey,
      loaded,
      faults,
    ];
    this.#registry.apply(stateOf(ledger, (version) => loaded.get(versionKey(version))?.skill, problems));
  }
}
