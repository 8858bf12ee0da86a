import { randomInt } from 'node:crypto';
import { sql, type Kysely } from 'kysely';
import { parseJson, stringifyJson } from '../../core/json.ts';
import { STORE_LIMITS } from '../limits.ts';
import type { Store } from '../store.ts';
import { LOG_LIMITS } from './limits.ts';
import type { LogName, LogRow, RolloutTables } from './tables.ts';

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
export class Log<Entry> {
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
