import type { Telemetry } from '../core/telemetry.ts';
import type { Store } from '../db/store.ts';
import type { RecordsWrite } from '../releases/tables.ts';
import { type LogQuery, LogTable, type Page } from './log.ts';

export interface AdminAction {
  /** Such as `release` or `agent.rotate`. */
  action: string;
  /** The skill, version, pack, agent or review that it concerns. */
  subject: string;
  /** The client's address. */
  from?: string;
  /** Never a key, nor a skill's input or output. */
  detail?: object;
}

export interface AuditEntry extends AdminAction {
  at: string;
}

/** What was done with the admin key. Entries are never pruned. */
export class AuditLog {
  readonly #entries: LogTable<AuditEntry>;
  readonly #log: Telemetry['log'];

  constructor(store: Store, { log }: Telemetry) {
    this.#entries = new LogTable(store, 'audit');
    this.#log = log;
  }

  async record(action: AdminAction): Promise<void> {
    await this.#entries.append([this.entryFor(action).row]);
    this.announce(action);
  }

  /** For a write that stores its entry in its own transaction, and then announces it. */
  entryFor(action: AdminAction): RecordsWrite['logs'][number] {
    const entry = { at: new Date().toISOString(), ...action };
    return { log: 'audit', row: this.#entries.row({ subject: action.subject, kind: action.action }, entry) };
  }

  announce(action: AdminAction): void {
    this.#log.info(action, 'admin action');
  }

  list({
    action,
    subject,
    ...page
  }: Omit<LogQuery, 'where'> & { action?: string; subject?: string }): Promise<Page<AuditEntry>> {
    return this.#entries.read({ ...page, where: { kind: action, subject } });
  }
}
