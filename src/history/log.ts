import { randomInt } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import pLimit from 'p-limit';
import { parseJson, stringifyJson } from '../core/json.ts';
import { MB } from '../core/units.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import type { Store } from '../db/store.ts';
import type { LogName, LogRow, RolloutTables } from '../releases/tables.ts';

/** For the journal, shadow runs and the audit log. */
export const LOG_LIMITS = {
  /** The pause between writes. With the next two, it caps the rate at which a flood reaches the disk. */
  flushMs: 200,
  /** For one subject. All together hold twice as much, so that one's flood leaves room for the others. */
  rows: 500,
  bytes: 4 * MB,
  /** Pruning reads a whole index, so it waits until this share of the log's size has been written, or a minute. */
  pruneShare: 0.02,
  pruneMs: 60_000,
  /** A page of entries ends early once it holds this much. */
  pageBytes: 8 * MB,
} as const;

export type Labels = Pick<LogRow, 'subject' | 'kind'> &
  Partial<Pick<LogRow, 'version' | 'owner' | 'call_id'>>;

export interface LogQuery {
  where?: Partial<Labels>;
  sinceMs?: number;
  /** The previous page's `next_cursor`. */
  cursor?: string;
  limit: number;
}

export interface Page<Entry> {
  entries: Entry[];
  next_cursor: string | null;
}

export interface Retention {
  ageMs: number;
  rowsPerSkill: number;
  bytesPerSkill: number;
  bytes: number;
}

/** A table that is appended to and read newest first. */
export class LogTable<Entry> {
  readonly name: LogName;
  readonly #db: Kysely<RolloutTables>;
  #lastSeq = 0;

  constructor(store: Store, name: LogName) {
    this.#db = store.tables();
    this.name = name;
  }

  row(labels: Labels, value: Entry): LogRow {
    // The random part keeps apart two replicas that write in one millisecond.
    const seq = (this.#lastSeq = Math.max(this.#lastSeq + 1, Date.now() * 1000 + randomInt(1000)));
    const { subject, kind, version = null, owner = null, call_id = null } = labels;
    const entry = stringifyJson(value);
    const bytes = Buffer.byteLength(entry) + STORE_LIMITS.rowOverheadBytes;
    return { seq, subject, kind, version, owner, call_id, bytes, entry };
  }

  async append(rows: LogRow[]): Promise<void> {
    await this.#db.insertInto(this.name).values(rows).execute();
  }

  async read({ where = {}, sinceMs = 0, cursor, limit }: LogQuery): Promise<Page<Entry>> {
    const newest = this.#db
      .selectFrom(this.name)
      .where((row) => row.and(where))
      .where('seq', '>=', sinceMs * 1000)
      .where('seq', '<', Number(cursor ?? Number.MAX_SAFE_INTEGER))
      .orderBy('seq', 'desc');
    const sizes = await newest
      .select(['seq', 'bytes'])
      .limit(limit + 1)
      .execute();
    let total = 0;
    const page = sizes.slice(0, limit).filter(({ bytes }) => (total += bytes) - bytes < LOG_LIMITS.pageBytes);
    const [first, last] = [page[0], page.at(-1)];
    if (!first || !last) return { entries: [], next_cursor: null };
    const rows = await newest
      .select('entry')
      .where('seq', '<=', first.seq)
      .where('seq', '>=', last.seq)
      .execute();
    return {
      entries: rows.map(({ entry }) => parseJson(entry, Infinity) as Entry),
      next_cursor: sizes.length > page.length ? String(last.seq) : null,
    };
  }

  /** Drops the oldest rows: those of `subjects` that are past their share, so that one cannot crowd out the rest. */
  async prune(
    { ageMs, rowsPerSkill, bytesPerSkill, bytes }: Retention,
    subjects: Iterable<string>,
  ): Promise<void> {
    for (const subject of subjects) await this.#keepNewest({ subject }, rowsPerSkill, bytesPerSkill);
    await this.#keepNewest({}, Number.MAX_SAFE_INTEGER, bytes);
    await this.#db
      .deleteFrom(this.name)
      .where('seq', '<', (Date.now() - ageMs) * 1000)
      .execute();
  }

  async #keepNewest(where: Partial<Labels>, rows: number, bytes: number): Promise<void> {
    const running = this.#db
      .selectFrom(this.name)
      .select([
        'seq',
        sql<number>`row_number() over (order by seq desc)`.as('place'),
        sql<number>`sum(bytes) over (order by seq desc)`.as('total'),
      ])
      .where((row) => row.and(where));
    const newestTooMany = this.#db
      .selectFrom(running.as('running'))
      .select((row) => row.fn.max('seq').as('seq'))
      .where((row) => row('place', '>', rows).or('total', '>', bytes));
    await this.#db
      .deleteFrom(this.name)
      .where((row) => row.and(where))
      .where('seq', '<=', newestTooMany)
      .execute();
  }
}

/** Writes a log in batches, away from the calls that feed it, and keeps it within its retention. */
export class LogBuffer<Entry> {
  readonly #log: LogTable<Entry>;
  readonly #retention: Retention;
  readonly #onLoss: (rows: number) => void;
  readonly #inTurn = pLimit(1);
  #waiting: LogRow[] = [];
  /** Of the rows that wait, and of those being written. */
  readonly #held = { rows: 0, bytes: 0 };
  readonly #waitingBySubject = new Map<string, { rows: number; bytes: number }>();
  #unpruned = { since: 0, rows: 0, bytes: 0, subjects: new Set<string>() };
  #timer: NodeJS.Timeout | undefined;

  constructor(log: LogTable<Entry>, retention: Retention, onLoss: (rows: number) => void) {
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
