import { sql, type Kysely } from 'kysely';
import type { CallFile } from '../../core/outcome.ts';
import { deleteParts, writeParts } from '../files/parts.ts';
import { inGroups } from '../group-commit.ts';
import type { Store } from '../store.ts';
import { fileTables, type EventRow, type JobRow, type JobStatus, type JobTables } from './tables.ts';

/** A row as it was read: a change applies only if nobody has claimed, released or ended the job since. */
export type Held = Pick<JobRow, 'id' | 'replica' | 'runs'>;

export interface Ending extends Held {
  status: Exclude<JobStatus, 'queued' | 'running'>;
  outcome: string | null;
  size: number;
}

/** Every change to a job. The row is the only truth, so each is conditional, and safe to repeat after a fault. */
export class JobWrites {
  readonly #db: Kysely<JobTables>;
  readonly #replica: string;

  constructor(store: Store, replica: string) {
    this.#db = store.tables();
    this.#replica = replica;
  }

  /** False if its id or idempotency key is taken. */
  insert(row: JobRow, files: readonly CallFile[] = []): Promise<boolean> {
    if (files.length === 0) return this.#insertInGroup(row);
    return this.#db.transaction().execute(async (trx) => {
      const inserted = (await insertRows(trx, [row]))(row);
      if (inserted) await writeParts(fileTables(trx), row.id, 'in', files);
      return inserted;
    });
  }

  readonly #insertInGroup = inGroups(
    (rows: JobRow[]) => insertRows(this.#db, rows),
    (row) => row.size,
  );

  /** The row, if this replica now has the job. */
  readonly claim = inGroups(async (ids: string[]) => {
    const claimed = await this.#db
      .updateTable('jobs')
      .set({
        status: 'running',
        replica: this.#replica,
        runs: sql`case when status = 'queued' then runs + 1 else runs end`,
        started_at: Date.now(),
      })
      .where('id', 'in', ids)
      // Its own too: the answer to an earlier claim may have been lost with the connection.
      .where(
        sql<boolean>`coalesce(replica, case when status = 'queued' then ${this.#replica} end) = ${this.#replica}`,
      )
      .returningAll()
      .execute();
    const byId = new Map(claimed.map((row) => [row.id, row]));
    return (id: string) => byId.get(id);
  });

  /** False if the job had changed hands. */
  readonly finish = inGroups(
    async (endings: Ending[]) => {
      const values = endings.map(
        ({ id, replica, runs, status, outcome, size }) =>
          sql`(${id}, ${replica ?? ''}, ${runs}, ${status}, ${outcome}, ${size})`,
      );
      const { rows } = await sql<{ id: string }>`
        with ending (job, holder, run, state, result, bytes) as (values ${sql.join(values)})
        update jobs
        set status = state, outcome = result, size = cast(bytes as bigint), finished_at = ${Date.now()},
          replica = null, request = null, retained = null
        from ending
        where id = job and coalesce(replica, '') = holder and runs = cast(run as integer)
          and status in ('queued', 'running')
        returning id`.execute(this.#db);
      const ended = new Set(rows.map(({ id }) => id));
      return ({ id }: Ending) => ended.has(id);
    },
    ({ size }) => size,
  );

  readonly addEvent = inGroups(
    async (events: EventRow[]) => {
      await this.#db
        .insertInto('job_events')
        .values(events)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    },
    ({ event }) => event.length,
  );

  /** False if the job had changed hands, or is to be cancelled. */
  async requeue({ id, replica, runs }: Held): Promise<boolean> {
    const { numUpdatedRows } = await this.#db
      .updateTable('jobs')
      .set({ status: 'queued', replica: null, started_at: null })
      .where((where) => where.and({ id, replica, runs, cancelling: 0 }))
      .executeTakeFirst();
    return numUpdatedRows > 0;
  }

  /** Forgets an unfinished call, which frees its idempotency key. */
  async discard({ id, replica, runs }: Held): Promise<void> {
    await this.#db
      .deleteFrom('jobs')
      .where((where) => where.and({ id, replica, runs, finished_at: null }))
      .execute();
  }

  /** The row, unless it has finished. */
  askToCancel(id: string): Promise<JobRow | undefined> {
    return this.#db
      .updateTable('jobs')
      .set({ cancelling: 1 })
      .where((where) => where.and({ id, finished_at: null }))
      .returningAll()
      .executeTakeFirst();
  }

  deleteInputFiles(id: string): Promise<void> {
    return deleteParts(fileTables(this.#db), 'in', [id]);
  }
}

async function insertRows(db: Kysely<JobTables>, rows: JobRow[]): Promise<(row: JobRow) => boolean> {
  const keyOf = (row: JobRow): string => row.idempotency_key ?? '';
  const inserted = await db
    .insertInto('jobs')
    // In one order everywhere, or two replicas with the same two keys could deadlock.
    .values(rows.toSorted((a, b) => Number(keyOf(a) > keyOf(b)) - Number(keyOf(a) < keyOf(b))))
    .onConflict((conflict) => conflict.doNothing())
    .returning('id')
    .execute();
  const ids = new Set(inserted.map(({ id }) => id));
  return ({ id }) => ids.has(id);
}
