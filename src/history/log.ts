import { randomInt } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import pLimit from 'p-limit';
import { excessByOwner, isWithinShare } from '../core/fair-share.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import { MB } from '../core/units.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';

/** These apply to every log table: the journal, the audit log, shadow runs and release history. */
export const LOG_LIMITS = {
  /** The delay between batch writes. With `rows` and `bytes`, it caps the write rate during a burst. */
  flushMs: 200,
  /** Buffered for one caller and subject. */
  rows: 500,
  bytes: 4 * MB,
  /** What a lone caller may buffer, as a multiple of those. The whole buffer holds twice as much. */
  subjectsPerCaller: 2,
  /** Pruning scans a whole index, so it runs only after this fraction of the quota is written, or after `pruneMs`. */
  pruneFraction: 0.02,
  pruneMs: 60_000,
  /** How often expired entries are deleted even if nothing is written. */
  expireEveryMs: 15 * 60_000,
  /** A page ends early once its entries reach this size. */
  pageBytes: 8 * MB,
} as const;

/** An entry as JSON text, with the columns that are used to filter and prune. */
export interface LogRow {
  /** Microseconds since 1970, increasing within a process. */
  seq: number;
  /** A skill's id, or the target of an admin action. */
  subject: string;
  /** An error code, a shadow result or an action. */
  kind: string;
  version: string | null;
  owner: string | null;
  call_id: string | null;
  bytes: number;
  entry: string;
}

export type LogTables = Record<string, LogRow>;

/** A row for the caller to insert in its own transaction. */
export interface PendingLogRow {
  table: string;
  row: LogRow;
}

type Labels = Pick<LogRow, 'subject' | 'kind'> & Partial<Pick<LogRow, 'version' | 'owner' | 'call_id'>>;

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

interface Retention {
  ageMs: number;
  rowsPerSkill: number;
  bytesPerSkill: number;
  bytes: number;
}

interface Usage {
  rows: number;
  bytes: number;
}

/** An append-only table that is read newest first. */
export class LogTable<Entry> {
  readonly name: string;
  readonly #db: Kysely<LogTables>;
  #lastSeq = 0;

  constructor(store: Store, name: string) {
    this.#db = store.tables();
    this.name = name;
  }

  row(labels: Labels, value: Entry): LogRow {
    // The random part avoids collisions between replicas that write in the same millisecond.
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
    const newestFirst = this.#db
      .selectFrom(this.name)
      .where((row) => row.and(where))
      .where('seq', '>=', sinceMs * 1000)
      .where('seq', '<', Number(cursor ?? Number.MAX_SAFE_INTEGER))
      .orderBy('seq', 'desc');
    const sizes = await newestFirst
      .select(['seq', 'bytes'])
      .limit(limit + 1)
      .execute();
    let total = 0;
    const page = sizes.slice(0, limit).filter(({ bytes }) => (total += bytes) - bytes < LOG_LIMITS.pageBytes);
    const [first, last] = [page[0], page.at(-1)];
    if (!first || !last) return { entries: [], next_cursor: null };
    const rows = await newestFirst
      .select('entry')
      .where('seq', '<=', first.seq)
      .where('seq', '>=', last.seq)
      .execute();
    return {
      entries: rows.map(({ entry }) => parseJson(entry, Infinity) as Entry),
      next_cursor: sizes.length > page.length ? String(last.seq) : null,
    };
  }

  /** Per-subject quotas apply first, so that one subject cannot evict the others. */
  async prune(
    { ageMs, rowsPerSkill, bytesPerSkill, bytes }: Retention,
    subjects: Iterable<string>,
  ): Promise<void> {
    for (const subject of subjects)
      await this.#enforceQuota({ subject }, { rows: rowsPerSkill, bytes: bytesPerSkill });
    await this.#enforceQuota({}, { rows: Number.MAX_SAFE_INTEGER, bytes });
    await this.#db
      .deleteFrom(this.name)
      .where('seq', '<', (Date.now() - ageMs) * 1000)
      .execute();
  }

  /** Deletes the oldest rows of the owners that use more than a fair share of the quota. */
  async #enforceQuota(where: Partial<Labels>, quota: Usage): Promise<void> {
    const usage = this.#db
      .selectFrom(this.name)
      .select([sql<number>`count(*)`.as('rows'), sql<number>`coalesce(sum(bytes), 0)`.as('bytes')])
      .where((row) => row.and(where));
    // The total needs only an index. The usage of each owner needs the rows.
    if (!exceeds(await usage.executeTakeFirstOrThrow(), quota)) return;
    const owners = await usage.select('owner').groupBy('owner').execute();
    const excessOf = (unit: keyof Usage): Map<string, number> =>
      excessByOwner(new Map(owners.map((used) => [used.owner ?? '', Number(used[unit])])), quota[unit]);
    const excess = { rows: excessOf('rows'), bytes: excessOf('bytes') };
    for (const used of owners) {
      const shareOf = (unit: keyof Usage): number =>
        Math.ceil(used[unit] - (excess[unit].get(used.owner ?? '') ?? 0));
      const share = { rows: shareOf('rows'), bytes: shareOf('bytes') };
      if (exceeds(used, share)) await this.#keepNewest({ ...where, owner: used.owner }, share);
    }
  }

  async #keepNewest(where: Partial<Labels>, { rows, bytes }: Usage): Promise<void> {
    const runningTotals = this.#db
      .selectFrom(this.name)
      .select([
        'seq',
        sql<number>`row_number() over (order by seq desc)`.as('row_count'),
        sql<number>`sum(bytes) over (order by seq desc)`.as('total'),
      ])
      .where((row) => row.and(where));
    const newestOverQuota = this.#db
      .selectFrom(runningTotals.as('running'))
      .select((row) => row.fn.max('seq').as('seq'))
      .where(sql<boolean>`row_count > ${rows} or total > ${bytes}`);
    await this.#db
      .deleteFrom(this.name)
      .where((row) => row.and(where))
      .where('seq', '<=', newestOverQuota)
      .execute();
  }
}

/** Writes to a log table in background batches, and enforces its retention limits. */
export class LogBuffer<Entry> {
  readonly #table: LogTable<Entry>;
  readonly #retention: Retention;
  readonly #onDrop: (rows: number) => void;
  readonly #mutex = pLimit(1);
  readonly #queued: LogRow[] = [];
  /** Of the whole buffer, of each owner, and of each owner's subjects. Includes the rows that are being written. */
  readonly #usage = new Map<string, Usage>();
  #sincePrune = { atMs: 0, rows: 0, bytes: 0, subjects: new Set<string>() };
  #timer: NodeJS.Timeout | undefined;

  constructor(table: LogTable<Entry>, retention: Retention, onDrop: (rows: number) => void) {
    this.#table = table;
    this.#retention = retention;
    this.#onDrop = onDrop;
  }

  /** Calls `createEntry` only if the buffer has room. */
  add(labels: Labels, createEntry: () => Entry): void {
    const [all = 0, ofOwner = 0, ofSubject = 0] = usageKeys(labels).map((key) => {
      const { rows = 0, bytes = 0 } = this.#usage.get(key) ?? {};
      return Math.max(rows / LOG_LIMITS.rows, bytes / LOG_LIMITS.bytes);
    });
    if (ofSubject >= 1 || !isWithinShare(ofOwner, all, LOG_LIMITS.subjectsPerCaller)) return this.#onDrop(1);
    const row = this.#table.row(labels, createEntry());
    this.#queued.push(row);
    this.#count(row, 1);
    this.#timer ??= setTimeout(() => void this.flush(), LOG_LIMITS.flushMs).unref();
  }

  /** Never rejects: rows that cannot be written are reported to `onDrop`. */
  flush(): Promise<void> {
    return this.#mutex(async () => {
      clearTimeout(this.#timer);
      this.#timer = undefined;
      const rows = this.#queued.splice(0);
      if (rows.length === 0) return;
      const bytes = rows.reduce((sum, row) => sum + row.bytes, 0);
      await this.#table.append(rows).catch(() => this.#onDrop(rows.length));
      for (const row of rows) this.#count(row, -1);
      this.#sincePrune.rows += rows.length;
      this.#sincePrune.bytes += bytes;
      for (const { subject } of rows) this.#sincePrune.subjects.add(subject);
      if (this.#isPruneDue()) await this.#prune();
    });
  }

  /** Prunes now, for entries that expired while nothing was written. Never rejects. */
  expire(): Promise<void> {
    return this.#mutex(() => this.#prune());
  }

  #count(row: LogRow, sign: 1 | -1): void {
    for (const key of usageKeys(row)) {
      const { rows = 0, bytes = 0 } = this.#usage.get(key) ?? {};
      if (rows + sign === 0) this.#usage.delete(key);
      else this.#usage.set(key, { rows: rows + sign, bytes: bytes + sign * row.bytes });
    }
  }

  #isPruneDue(): boolean {
    const { atMs, rows, bytes } = this.#sincePrune;
    const { rowsPerSkill, bytesPerSkill } = this.#retention;
    const fraction = Math.max(rows / rowsPerSkill, bytes / bytesPerSkill);
    return fraction >= LOG_LIMITS.pruneFraction || Date.now() - atMs >= LOG_LIMITS.pruneMs;
  }

  async #prune(): Promise<void> {
    try {
      await this.#table.prune(this.#retention, this.#sincePrune.subjects);
      this.#sincePrune = { atMs: Date.now(), rows: 0, bytes: 0, subjects: new Set() };
    } catch {
      // The store logs its own outages, and the next write retries.
    }
  }
}

function usageKeys({ owner, subject }: Labels): string[] {
  return ['all', `owner ${owner ?? ''}`, `subject ${subject} ${owner ?? ''}`];
}

function exceeds(used: Usage, limit: Usage): boolean {
  return used.rows > limit.rows || used.bytes > limit.bytes;
}

/** Part of a released migration: do not change it. */
export async function createHistoryTables(db: Kysely<unknown>): Promise<void> {
  await createLogTable(db, 'journal');
  await createLogTable(db, 'audit');
  await db.schema.createIndex('journal_by_call').on('journal').column('call_id').execute();
}

/** Released migrations call this: do not change it. */
export async function createLogTable({ schema }: Kysely<unknown>, name: string): Promise<void> {
  await schema
    .createTable(name)
    .addColumn('seq', 'bigint', notNull)
    .addColumn('subject', 'text', notNull)
    .addColumn('kind', 'text', notNull)
    .addColumn('version', 'text')
    .addColumn('owner', 'text')
    .addColumn('call_id', 'text')
    .addColumn('bytes', 'integer', notNull)
    .addColumn('entry', 'text', notNull)
    .execute();
  await schema.createIndex(`${name}_by_age`).on(name).columns(['seq', 'bytes']).execute();
  await schema.createIndex(`${name}_by_subject`).on(name).columns(['subject', 'seq', 'bytes']).execute();
}
