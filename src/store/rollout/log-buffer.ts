import pLimit from 'p-limit';
import { LOG_LIMITS } from './limits.ts';
import type { Labels, Log, Retention } from './log.ts';
import type { LogRow } from './tables.ts';

/** Writes a log in batches, away from the calls that feed it, and keeps it within its retention. */
export class LogBuffer<Entry> {
  readonly #log: Log<Entry>;
  readonly #retention: Retention;
  readonly #onLoss: (rows: number) => void;
  readonly #inTurn = pLimit(1);
  #waiting: LogRow[] = [];
  /** Of the rows that wait, and of those being written. */
  readonly #held = { rows: 0, bytes: 0 };
  readonly #waitingBySubject = new Map<string, { rows: number; bytes: number }>();
  #unpruned = { since: 0, rows: 0, bytes: 0, subjects: new Set<string>() };
  #timer: NodeJS.Timeout | undefined;

  constructor(log: Log<Entry>, retention: Retention, onLoss: (rows: number) => void) {
    this.#log = log;
    this.#retention = retention;
    this.#onLoss = onLoss;
  }

  /** `describe` is called only if there is room. */
  add(labels: Labels, describe: () => Entry): void {
    const own = this.#waitingBySubject.get(labels.subject) ?? { rows: 0, bytes: 0 };
    const fillOf = ({ rows, bytes }: typeof own): number =>
      Math.max(rows / LOG_LIMITS.rows, bytes / LOG_LIMITS.bytes);
    if (fillOf(own) >= 1 || fillOf(this.#held) >= 2) return this.#onLoss(1);
    const row = this.#log.row(labels, describe());
    this.#waiting.push(row);
    this.#waitingBySubject.set(labels.subject, own);
    for (const count of [own, this.#held]) {
      count.rows++;
      count.bytes += row.bytes;
    }
    this.#timer ??= setTimeout(() => void this.flush(), LOG_LIMITS.flushMs).unref();
  }

  /** Never rejects: what the store cannot take is counted as lost. */
  flush(): Promise<void> {
    return this.#inTurn(async () => {
      clearTimeout(this.#timer);
      this.#timer = undefined;
      const rows = this.#waiting.splice(0);
      this.#waitingBySubject.clear();
      if (rows.length === 0) return;
      const bytes = rows.reduce((sum, row) => sum + row.bytes, 0);
      await this.#log.append(rows).catch(() => this.#onLoss(rows.length));
      this.#held.rows -= rows.length;
      this.#held.bytes -= bytes;
      this.#unpruned.rows += rows.length;
      this.#unpruned.bytes += bytes;
      for (const { subject } of rows) this.#unpruned.subjects.add(subject);
      if (this.#isPruningDue()) await this.#prune();
    });
  }

  /** Clears what has aged out while nothing was written. */
  expire(): Promise<void> {
    return this.#inTurn(() => this.#prune());
  }

  #isPruningDue(): boolean {
    const { since, rows, bytes } = this.#unpruned;
    const { rowsPerSkill, bytesPerSkill } = this.#retention;
    const share = Math.max(rows / rowsPerSkill, bytes / bytesPerSkill);
    return share >= LOG_LIMITS.pruneShare || Date.now() - since >= LOG_LIMITS.pruneMs;
  }

  async #prune(): Promise<void> {
    try {
      await this.#log.prune(this.#retention, this.#unpruned.subjects);
      this.#unpruned = { since: Date.now(), rows: 0, bytes: 0, subjects: new Set() };
    } catch {
      // The store reports its own faults, and the next write tries again.
    }
  }
}
