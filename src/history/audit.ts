import type { SkillFolders } from '../catalog/folders.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Store } from '../db/store.ts';
import { type LogQuery, LogTable, type Page, type PendingLogRow } from './log.ts';

/** Who took an action. */
export interface Actor {
  /** A caller's `owner`, or `system` for a signal or an edit on disk. */
  who: string;
  /** An OAuth user's address. */
  email?: string;
  /** The client's address, or what else caused the action. */
  from?: string;
}

export interface AdminAction extends Actor {
  /** Such as `release` or `agent.rotate`. */
  action: string;
  /** The skill, version, pack, agent or review that the action applies to. */
  subject: string;
  /** Must never contain a key, or a skill's input or output. */
  detail?: object;
}

interface AuditEntry extends Omit<AdminAction, 'who'> {
  /** Entries of data format 1 have none. */
  who?: string;
  at: string;
}

interface AuditQuery extends Omit<LogQuery, 'where'> {
  action?: string;
  subject?: string;
}

/** Records operators' actions, reloads and live edits. Entries are never pruned. */
export class AuditLog {
  readonly #table: LogTable<AuditEntry>;
  readonly #log: Telemetry['log'];

  constructor(store: Store, { log }: Telemetry) {
    this.#table = new LogTable(store, 'audit');
    this.#log = log;
  }

  async record(action: AdminAction): Promise<void> {
    await this.#table.append([this.rowFor(action).row]);
    this.logCommitted(action);
  }

  /** For something that has already happened. If the database is down, only the service's log has it. */
  recordOrLog(action: AdminAction): Promise<void> {
    return this.record(action).catch((err: unknown) =>
      this.#log.error({ ...action, err }, 'an audit entry could not be stored'),
    );
  }

  /** Records each edit that gives a served version other files. */
  watchEdits(folders: Pick<SkillFolders, 'current' | 'onChange'>): void {
    // A version stays in here after it is removed, so that deleting a folder first does not hide an edit.
    const digests = new Map<string, string>();
    let known = new Set<unknown>();
    const compare = (): void => {
      const { skills } = folders.current;
      const changed = skills.filter((skill) => !known.has(skill));
      known = new Set(skills);
      for (const { id, version, digest, source } of changed) {
        const subject = `${id}@${version}`;
        const previous = digests.get(subject) ?? digest;
        digests.set(subject, digest);
        if (previous === digest) continue;
        const detail = { folder: source.folder, previous_digest: previous, digest };
        void this.recordOrLog({ action: 'edit', subject, who: 'system', detail });
      }
    };
    compare();
    folders.onChange(compare);
  }

  /** For a write that inserts the entry in its own transaction. It calls `logCommitted` afterwards. */
  rowFor(action: AdminAction): PendingLogRow {
    const entry = { at: new Date().toISOString(), ...action };
    const row = this.#table.row({ subject: action.subject, kind: action.action }, entry);
    return { table: this.#table.name, row };
  }

  logCommitted(action: AdminAction): void {
    this.#log.info(action, 'admin action');
  }

  list({ action, subject, ...page }: AuditQuery): Promise<Page<AuditEntry>> {
    return this.#table.read({ ...page, where: { kind: action, subject } });
  }
}
