import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { IssuedKeys } from '../auth/issued-keys.ts';
import type { AdmitResult } from '../catalog/assemble.ts';
import type { Registry } from '../catalog/registry.ts';
import { type Release, versionKey } from '../catalog/release-state.ts';
import type { StoredVersions } from '../catalog/stored-versions.ts';
import { Failure } from '../core/errors.ts';
import type { Store } from '../db/store.ts';
import type { AdminAction, AuditLog } from '../history/audit.ts';
import { LogTable, type PendingLogRow } from '../history/log.ts';
import { callersByKeyHash } from './keys.ts';
import { RELEASE_LIMITS } from './limits.ts';
import {
  type AdminRecords,
  diffRecords,
  Draft,
  parseRecords,
  referencedVersions,
  toReleaseState,
} from './records.ts';
import { RecordTable } from './tables.ts';

export interface ReleaseHistoryEntry extends Partial<Release> {
  at: string;
  action: string;
}

export interface RecordStoreOptions {
  store: Store;
  stored: StoredVersions;
  registry: Registry;
  issuedKeys: IssuedKeys;
  audit: AuditLog;
}

/** The signal that tells other replicas to refresh. */
export const RECORDS_CHANGED = 'rollout';

const MAX_BACKOFF_MS = 50;

/**
 * Reads and writes the admin records, and applies them to the registry and the issued keys. Calls use only that
 * in-memory state, so they continue during a database outage.
 */
export class RecordStore {
  readonly history: LogTable<ReleaseHistoryEntry>;
  readonly #options: RecordStoreOptions;
  readonly #table: RecordTable;
  readonly #writeMutex = pLimit(1);
  readonly #applyMutex = pLimit(1);
  #revision = 0;
  #records = parseRecords([]);
  #loaded = new Map<string, AdmitResult>();
  /** How many versions could not be fetched or unpacked. Each refresh retries them. */
  #failedLoads = 0;

  constructor(options: RecordStoreOptions) {
    this.#options = options;
    this.#table = new RecordTable(options.store);
    this.history = new LogTable(options.store, 'release_history');
  }

  /** Applies any changes from the database, and returns the records that the catalog is now based on. */
  refresh(): Promise<{ records: AdminRecords; revision: number }> {
    return this.#applyMutex(async () => {
      const revision = await this.#table.revision();
      if (revision !== this.#revision) await this.#apply(parseRecords(await this.#table.all()), revision);
      else if (this.#failedLoads > 0) await this.#apply(this.#records, revision);
      return { records: this.#records, revision };
    });
  }

  /** Applies the policy to the stored versions again. */
  readmit(): Promise<void> {
    return this.#applyMutex(() => {
      this.#loaded = this.#options.stored.readmit(this.#loaded);
      return this.#apply({ ...this.#records }, this.#revision);
    });
  }

  /** Returns a private copy of the latest state, for reading or for a dry run. */
  async draft(): Promise<Draft> {
    const { records } = await this.refresh();
    return new Draft(this.#options.registry.catalog, records);
  }

  /**
   * Commits a change with optimistic concurrency, so two replicas can never pin and remove one version at the same
   * time. `change` runs again after a conflict. Its result is the audit entry's detail, unless `action` has one.
   */
  write<Result extends object>(action: AdminAction, change: (draft: Draft) => Result): Promise<Result> {
    const { store, stored, registry, audit } = this.#options;
    return this.#writeMutex(async () => {
      for (let attempt = 0; attempt < RELEASE_LIMITS.writeAttempts; attempt++) {
        const { records, revision } = await this.refresh();
        const draft = new Draft(registry.catalog, records);
        const result = change(draft);
        for (const skill of draft.retained.values()) await stored.save(skill);
        const audited = { detail: result, ...action };
        const logRows = [audit.rowFor(audited), ...this.#historyRows(records, draft, action)];
        if (await this.#table.write(revision, diffRecords(records, draft.records), logRows)) {
          audit.logCommitted(audited);
          await this.#applyOwnWrite(draft.records, revision + 1);
          store.signals.send(RECORDS_CHANGED);
          return result;
        }
        await sleep(Math.random() * MAX_BACKOFF_MS);
      }
      throw new Failure('OVERLOADED', 'Too many concurrent admin writes; retry.');
    });
  }

  #historyRows(before: AdminRecords, { records, now }: Draft, { action }: AdminAction): PendingLogRow[] {
    const ids = [...new Set([...before.releases.keys(), ...records.releases.keys()])];
    return ids
      .filter((id) => before.releases.get(id) !== records.releases.get(id))
      .map((id) => {
        const { stable, canary, shadow } = records.releases.get(id) ?? {};
        const entry = { at: now, action, stable, canary, shadow };
        return { table: this.history.name, row: this.history.row({ subject: id, kind: action }, entry) };
      });
  }

  /** Avoids reading the write back. A concurrent refresh may already have applied it, or a later one. */
  #applyOwnWrite(records: AdminRecords, revision: number): Promise<void> {
    return this.#applyMutex(() => (revision > this.#revision ? this.#apply(records, revision) : undefined));
  }

  async #apply(records: AdminRecords, revision: number): Promise<void> {
    const { stored, registry, issuedKeys } = this.#options;
    const callers = callersByKeyHash(records);
    // A removed key stops working immediately. A new key starts working only once its pins are loaded.
    issuedKeys.revokeAllExcept(callers);
    const { loaded, errors } = await this.#loadVersions(records);
    if (records === this.#records && errors.length === this.#failedLoads) return;

    const problems = [...loaded.values()].flatMap((version) => version.problems);
    for (const message of errors)
      problems.push({ severity: 'error', file: stored.versionStore.root, message });
    this.#records = records;
    this.#revision = revision;
    this.#loaded = loaded;
    this.#failedLoads = errors.length;
    issuedKeys.replace(callers, { anyAgentCreated: records.firsts.has('agent') });
    registry.apply(toReleaseState(records, (version) => loaded.get(versionKey(version))?.skill, problems));
  }

  async #loadVersions(
    records: AdminRecords,
  ): Promise<{ loaded: Map<string, AdmitResult>; errors: string[] }> {
    const loaded = new Map<string, AdmitResult>();
    const errors: string[] = [];
    const versions = new Map(referencedVersions(records).map((version) => [versionKey(version), version]));
    for (const [key, version] of versions) {
      try {
        loaded.set(key, this.#loaded.get(key) ?? (await this.#options.stored.load(version)));
      } catch (thrown) {
        const { detail, message } = Failure.from(thrown);
        errors.push(`${key} cannot be unpacked: ${detail?.split('\n')[0] ?? message}`);
      }
    }
    return { loaded, errors };
  }
}
