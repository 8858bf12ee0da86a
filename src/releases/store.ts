import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { AgentKeys } from '../auth/keys.ts';
import type { Registry } from '../catalog/registry.ts';
import { type Release, versionKey } from '../catalog/release-state.ts';
import type { AdmitResult, StoredVersions } from '../catalog/stored-versions.ts';
import { agentCaller, type Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { AdminAction, AuditLog } from '../history/audit.ts';
import type { LogTable } from '../history/log.ts';
import { RELEASE_LIMITS } from './limits.ts';
import {
  type AdminRecords,
  changesBetween,
  Draft,
  ledgerFrom,
  referencedVersions,
  stateOf,
} from './records.ts';
import type { RecordsWrite, RecordTable } from './tables.ts';

export interface ReleaseHistoryEntry extends Partial<Release> {
  at: string;
  action: string;
}

export interface WriterParts {
  records: RecordTable;
  follower: Follower;
  stored: StoredVersions;
  registry: Registry;
  audit: AuditLog;
  history: LogTable<ReleaseHistoryEntry>;
  onWritten(): void;
}

const MAX_BACKOFF_MS = 50;

/**
 * Makes admin writes. Each is decided on the latest ledger and stored only if that is still the latest, or
 * else decided again: so two replicas can never pin and remove one version at once.
 */
export class Writer {
  readonly #parts: WriterParts;
  readonly #inTurn = pLimit(1);

  constructor(parts: WriterParts) {
    this.#parts = parts;
  }

  /** The latest state, to read or to try a change on. */
  async draft(): Promise<Draft> {
    return (await this.#begin()).draft;
  }

  /** `decide` may run more than once. Its result is the audit entry's detail, unless `action` has one. */
  write<Result extends object>(action: AdminAction, decide: (draft: Draft) => Result): Promise<Result> {
    const { records, follower, stored, audit } = this.#parts;
    return this.#inTurn(async () => {
      for (let attempt = 0; attempt < RELEASE_LIMITS.writeAttempts; attempt++) {
        const { draft, ledger, revision } = await this.#begin();
        const result = decide(draft);
        for (const skill of draft.retained.values()) await stored.save(skill);
        const audited = { detail: result, ...action };
        const logs = [audit.entryFor(audited), ...this.#history(ledger, draft, action)];
        if (await records.write({ revision, ...changesBetween(ledger, draft.records), logs })) {
          audit.announce(audited);
          await follower.adopt(draft.records, revision + 1);
          this.#parts.onWritten();
          return result;
        }
        await sleep(Math.random() * MAX_BACKOFF_MS);
      }
      throw new Failure('OVERLOADED', 'Other admin requests keep coming first.');
    });
  }

  async #begin(): Promise<{ draft: Draft; ledger: AdminRecords; revision: number }> {
    const { ledger, revision } = await this.#parts.follower.refresh();
    return { draft: new Draft(this.#parts.registry.catalog, ledger), ledger, revision };
  }

  #history(
    { releases: before }: AdminRecords,
    { records: ledger, now }: Draft,
    { action }: AdminAction,
  ): RecordsWrite['logs'] {
    const ids = [...new Set([...before.keys(), ...ledger.releases.keys()])];
    return ids
      .filter((id) => before.get(id) !== ledger.releases.get(id))
      .map((id) => {
        const { stable, canary, shadow } = ledger.releases.get(id) ?? {};
        const row = this.#parts.history.row(
          { subject: id, kind: action },
          { at: now, action, stable, canary, shadow },
        );
        return { log: 'release_history', row };
      });
  }
}

/** This process's copy of the ledger. Calls read only this copy, so they go on while the store is down. */
export class Follower implements AgentKeys {
  readonly #records: RecordTable;
  readonly #stored: StoredVersions;
  readonly #registry: Registry;
  readonly #inTurn = pLimit(1);
  #revision = 0;
  #ledger = ledgerFrom([]);
  #agentsByKey = new Map<string, Caller>();
  #loaded = new Map<string, AdmitResult>();
  /** Versions that could not be fetched or unpacked, which each refresh tries again. */
  #faults = new Map<string, string>();

  constructor(records: RecordTable, stored: StoredVersions, registry: Registry) {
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
  refresh(): Promise<{ ledger: AdminRecords; revision: number }> {
    return this.#inTurn(async () => {
      const revision = await this.#records.revision();
      if (revision !== this.#revision) await this.#take(ledgerFrom(await this.#records.all()), revision);
      else if (this.#faults.size > 0) await this.#take(this.#ledger, revision);
      return { ledger: this.#ledger, revision };
    });
  }

  /** Takes up what this process has just written, without reading it back. */
  adopt(ledger: AdminRecords, revision: number): Promise<void> {
    return this.#inTurn(() => (revision > this.#revision ? this.#take(ledger, revision) : undefined));
  }

  async #take(ledger: AdminRecords, revision: number): Promise<void> {
    // A withdrawn key stops at once; a new one works when its pins do.
    const agentsByKey = new Map(
      [...ledger.agents].map(([name, { keyHash }]) => [
        keyHash,
        agentCaller(name, ledger.deletedAgents.get(name)),
      ]),
    );
    for (const key of this.#agentsByKey.keys()) if (!agentsByKey.has(key)) this.#agentsByKey.delete(key);

    const loaded = new Map<string, AdmitResult>();
    const faults = new Map<string, string>();
    for (const [key, version] of new Map(
      referencedVersions(ledger).map((named) => [versionKey(named), named]),
    )) {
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
