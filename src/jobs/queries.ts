import { type ExpressionBuilder, type Kysely, type RawBuilder, sql } from 'kysely';
import type { CallFile } from '../core/outcome.ts';
import { deleteBlobs, readBlobs, writeBlobs } from '../db/blobs.ts';
import { groupCommit } from '../db/group-commit.ts';
import type { Store } from '../db/store.ts';
import { type EventRow, type JobRow, type JobStatus, type JobTables } from './tables.ts';

/** A job's row without the `request` column, which may be large. */
export type JobState = Omit<JobRow, 'request'>;

/** What the scheduler needs to know about a job. It is also the BullMQ message. */
export type JobRef = Pick<JobRow, 'id' | 'owner' | 'skill' | 'sharing'>;

/** Each caller's jobs for one skill form a queue. */
export type QueueKey = Pick<JobRow, 'owner' | 'skill'>;

/** Selects jobs for an operator's command. An empty filter selects all. */
export interface JobFilter {
  status?: JobStatus;
  skill?: string;
  /** The job's owner. */
  caller?: string;
  /** `ID@VERSION`: the job's own version, or one that it can call. */
  uses?: string;
}

export interface PageQuery {
  limit: number;
  cursor?: string;
}

export const CURSOR_PATTERN = '^\\d{1,15}-\\w{1,64}$';

export function cursorOf({ created_at, id }: Pick<JobRow, 'created_at' | 'id'>): string {
  return `${created_at}-${id}`;
}

/** Returns a row value to compare `(created_at, id)` with. */
export function parseCursor(cursor: string): RawBuilder<unknown> {
  const [createdAt, id] = cursor.split('-');
  return sql`(${Number(createdAt)}, ${id})`;
}

const STATE_COLUMNS = [
  ...(['id', 'owner', 'skill', 'version', 'status', 'mode', 'sharing', 'idempotent', 'replica'] as const),
  ...(['runs', 'cancelling', 'idempotency_key', 'fingerprint', 'size', 'retained', 'outcome'] as const),
  ...(['created_at', 'started_at', 'finished_at', 'effects', 'paused', 'call_hash'] as const),
];

/** Read-only queries on jobs and their events. */
export class JobReads {
  readonly #db: Kysely<JobTables>;

  constructor(store: Store) {
    this.#db = store.tables();
  }

  readonly byId = groupCommit(async (ids: string[]) => {
    const rows = await this.#db.selectFrom('jobs').select(STATE_COLUMNS).where('id', 'in', ids).execute();
    const byId = new Map(rows.map((row) => [row.id, row]));
    return (id: string): JobState | undefined => byId.get(id);
  });

  byKey(owner: string, idempotency_key: string): Promise<JobState | undefined> {
    return this.#db
      .selectFrom('jobs')
      .select(STATE_COLUMNS)
      .where((where) => where.and({ owner, idempotency_key }))
      .executeTakeFirst();
  }

  /** The job of an equal call that waits for approval. It may be running the steps that were already approved. */
  waitingCall(callHashes: string[]): Promise<JobState | undefined> {
    return this.#db
      .selectFrom('jobs')
      .select(STATE_COLUMNS)
      .where('call_hash', 'in', callHashes)
      .where('cancelling', '=', 0)
      .where(
        sql<boolean>`(status = 'waiting'
        or exists (select 1 from approvals where job_id = jobs.id and decided_at is null))`,
      )
      .executeTakeFirst();
  }

  /** Newest first. It reads one row more than `limit`, to show whether there is another page. */
  list(filter: JobFilter, { limit, cursor }: PageQuery): Promise<Omit<JobState, 'outcome'>[]> {
    return this.#db
      .selectFrom('jobs')
      .select(STATE_COLUMNS.filter((column) => column !== 'outcome'))
      .where(matching(filter))
      .$if(!!cursor, (query) => query.where(sql<boolean>`(created_at, id) < ${parseCursor(cursor!)}`))
      .orderBy('created_at', 'desc')
      .orderBy('id', 'desc')
      .limit(limit + 1)
      .execute();
  }

  async countUnfinished(filter: JobFilter): Promise<number> {
    const { jobs } = await this.#db
      .selectFrom('jobs')
      .select(sql<number>`count(*)`.as('jobs'))
      .where('finished_at', 'is', null)
      .where(matching(filter))
      .executeTakeFirstOrThrow();
    return jobs;
  }

  /** The queued jobs, and the waiting jobs, of each caller. */
  backlog(): Promise<{ owner: string; status: JobStatus; jobs: number; bytes: number; paused: number }[]> {
    return this.#db
      .selectFrom('jobs')
      .where('finished_at', 'is', null)
      .where('status', '!=', 'running')
      .select(['owner', 'status', sql<number>`count(*)`.as('jobs'), sql<number>`sum(size)`.as('bytes')])
      .select(sql<number>`sum(paused)`.as('paused'))
      .groupBy(['owner', 'status'])
      .execute();
  }

  /** The oldest queued jobs that any replica can run. */
  unclaimed(filter: { before: number; exceptQueues: QueueKey[]; limit: number }): Promise<JobRef[]> {
    const except = filter.exceptQueues.map(({ owner, skill }) => `${skill} ${owner}`);
    return this.#db
      .selectFrom('jobs')
      .where('finished_at', 'is', null)
      .where('status', '=', 'queued')
      .select(['id', 'owner', 'skill', 'sharing'])
      .where('created_at', '<=', filter.before)
      .where('replica', 'is', null)
      .where('paused', '=', 0)
      .$if(except.length > 0, (query) => query.where(sql`skill || ' ' || owner`, 'not in', except))
      .orderBy('created_at')
      .limit(filter.limit)
      .execute();
  }

  /** Unfinished jobs whose replica has stopped or died. */
  orphans(): Promise<JobState[]> {
    return this.#db
      .selectFrom('jobs')
      .select(STATE_COLUMNS)
      .where('replica', 'is not', null)
      .where('replica', 'not in', this.#db.selectFrom('replicas').select('id'))
      .execute();
  }

  /** The ids of this replica's jobs for which cancellation was requested. */
  async cancelling(replica: string): Promise<string[]> {
    const rows = await this.#db
      .selectFrom('jobs')
      .select('id')
      .where((where) => where.and({ replica, cancelling: 1 }))
      .execute();
    return rows.map(({ id }) => id);
  }

  events(id: string, afterSeq: number, limit: number): Promise<EventRow[]> {
    return this.#eventsOf(id).where('seq', '>', afterSeq).orderBy('seq').limit(limit).execute();
  }

  lastProgress(id: string, afterSeq: number): Promise<EventRow | undefined> {
    return this.#eventsOf(id)
      .where('seq', '>', afterSeq)
      .where('type', '=', 'progress')
      .orderBy('seq', 'desc')
      .limit(1)
      .executeTakeFirst();
  }

  inputFiles(call_id: string, files: { path: string; size: number }[]): Promise<CallFile[]> {
    return readBlobs(
      this.#db,
      'in',
      files.map((file) => ({ call_id, ...file })),
    );
  }

  #eventsOf(id: string) {
    return this.#db.selectFrom('job_events').selectAll().where('job_id', '=', id);
  }
}

/** Optimistic locking: an update applies only if the job was not claimed, requeued or finished since this read. */
type RowVersion = Pick<JobRow, 'id' | 'replica' | 'runs'>;

export interface Completion extends RowVersion {
  status: Exclude<JobStatus, 'queued' | 'running' | 'waiting'>;
  outcome: string | null;
  size: number;
}

/** All writes to jobs. The row is the source of truth, so each write is conditional and safe to retry. */
export class JobWrites {
  readonly #db: Kysely<JobTables>;
  readonly #replica: string;

  constructor(store: Store, replica: string) {
    this.#db = store.tables();
    this.#replica = replica;
  }

  /** Returns false if the id or the idempotency key already exists. */
  insert(row: JobRow, files: readonly CallFile[] = []): Promise<boolean> {
    if (files.length === 0) return this.#insertInGroup(row);
    return this.#db.transaction().execute((trx) => insertWithFiles(trx, row, files));
  }

  readonly #insertInGroup = groupCommit(
    (rows: JobRow[]) => insertRows(this.#db, rows),
    (row) => row.size,
  );

  /** Marks a job as running on this replica. Returns the row, or undefined if the job is not available. */
  readonly claim = groupCommit(async (ids: string[]) => {
    const claimed = await this.#db
      .updateTable('jobs')
      .set({
        status: 'running',
        replica: this.#replica,
        runs: sql`case when status = 'queued' then runs + 1 else runs end`,
        started_at: Date.now(),
      })
      .where('id', 'in', ids)
      .where((where) => where.or({ paused: 0, status: 'running' }))
      // Also matches this replica's own jobs, since the response to an earlier claim may have been lost.
      .where(
        sql<boolean>`coalesce(replica, case when status = 'queued' then ${this.#replica} end) = ${this.#replica}`,
      )
      .returningAll()
      .execute();
    const byId = new Map(claimed.map((row) => [row.id, row]));
    return (id: string) => byId.get(id);
  });

  /** Returns false if the job was taken over or had already finished. */
  readonly finish = groupCommit(
    async (completions: Completion[]) => {
      const values = completions.map(
        ({ id, replica, runs, status, outcome, size }) =>
          sql`(${id}, ${replica ?? ''}, ${runs}, ${status}, ${outcome}, ${size})`,
      );
      const { rows } = await sql<{ id: string }>`
        with ending (job, holder, run, state, result, bytes) as (values ${sql.join(values)})
        update jobs
        set status = state, outcome = result, size = cast(bytes as bigint), finished_at = ${Date.now()},
          replica = null, request = null, retained = null, call_hash = null
        from ending
        where id = job and coalesce(replica, '') = holder and runs = cast(run as integer)
          and finished_at is null
        returning id`.execute(this.#db);
      const finished = new Set(rows.map(({ id }) => id));
      return ({ id }: Completion) => finished.has(id);
    },
    ({ size }) => size,
  );

  readonly addEvent = groupCommit(
    async (events: EventRow[]) => {
      await this.#db
        .insertInto('job_events')
        .values(events)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    },
    ({ event }) => event.length,
  );

  /** Returns false if the job was taken over or is being cancelled. */
  async requeue({ id, replica, runs }: RowVersion): Promise<boolean> {
    const { numUpdatedRows } = await this.#db
      .updateTable('jobs')
      .set({ status: 'queued', replica: null, started_at: null })
      .where((where) => where.and({ id, replica, runs, cancelling: 0 }))
      .executeTakeFirst();
    return numUpdatedRows > 0;
  }

  /** Deletes an unfinished call, which frees its idempotency key. */
  async discard({ id, replica, runs }: RowVersion): Promise<void> {
    await this.#db
      .deleteFrom('jobs')
      .where((where) => where.and({ id, replica, runs, finished_at: null }))
      .execute();
  }

  /** Flags a job for cancellation. Returns the row, or undefined if the job has finished. */
  requestCancel(id: string): Promise<JobRow | undefined> {
    return this.#db
      .updateTable('jobs')
      .set({ cancelling: 1 })
      .where((where) => where.and({ id, finished_at: null }))
      .returningAll()
      .executeTakeFirst();
  }

  /** Flags the unfinished jobs that match, and returns them. */
  requestCancelAll(filter: JobFilter): Promise<JobState[]> {
    return this.#unfinished(filter).set({ cancelling: 1 }).returning(STATE_COLUMNS).execute();
  }

  /** Returns how many jobs changed. A `record: false` job exists only in one process, so it cannot be held back. */
  async setPaused(filter: JobFilter, paused: boolean): Promise<number> {
    const { numUpdatedRows } = await this.#unfinished(filter)
      .set({ paused: paused ? 1 : 0 })
      .where('paused', '=', paused ? 0 : 1)
      .$if(paused, (query) => query.where('retained', 'is not', null))
      .executeTakeFirst();
    return Number(numUpdatedRows);
  }

  #unfinished(filter: JobFilter) {
    return this.#db.updateTable('jobs').where('finished_at', 'is', null).where(matching(filter));
  }

  deleteInputFiles(id: string): Promise<void> {
    return deleteBlobs(this.#db, 'in', [id]);
  }
}

/** Returns how many jobs were paused. Running jobs are included, in case they are requeued. */
export async function pauseJobsWithEffects(db: Kysely<JobTables>, exceptLocks: string[]): Promise<number> {
  const { numUpdatedRows } = await db
    .updateTable('jobs')
    .set({ paused: 1 })
    .where((where) => where.and({ effects: 1, finished_at: null }))
    .$if(exceptLocks.length > 0, (query) => query.where('retained', 'not in', exceptLocks))
    .executeTakeFirst();
  return Number(numUpdatedRows);
}

export async function insertWithFiles(
  trx: Kysely<JobTables>,
  row: JobRow,
  files: readonly CallFile[],
): Promise<boolean> {
  const inserted = (await insertRows(trx, [row]))(row);
  if (inserted) await writeInputFiles(trx, row.id, files);
  return inserted;
}

export function writeInputFiles(
  trx: Kysely<JobTables>,
  call_id: string,
  files: readonly CallFile[],
): Promise<void> {
  return writeBlobs(
    trx,
    'in',
    files.map((file) => ({ call_id, ...file })),
  );
}

/** Takes a running job from its replica. Returns false if it was taken over or is being cancelled. */
export async function suspendJob(
  trx: Kysely<JobTables>,
  { id, replica, runs }: RowVersion,
  columns: Pick<JobRow, 'status'> & Partial<JobRow>,
): Promise<boolean> {
  const { numUpdatedRows } = await trx
    .updateTable('jobs')
    .set({ ...columns, mode: 'async', replica: null })
    .where((where) => where.and({ id, replica, runs, cancelling: 0 }))
    .executeTakeFirst();
  return numUpdatedRows > 0;
}

/** The table also has synchronous calls, for their idempotency key or their trimmed result. No filter selects those. */
function matching({ status, skill, caller, uses }: JobFilter) {
  return (where: ExpressionBuilder<JobTables, 'jobs'>) => {
    const conditions = [
      where.and({ status, skill, owner: caller }),
      sql<boolean>`(runs > 0 or mode = 'async' or (started_at is null and status != 'succeeded'))`,
    ];
    if (uses === undefined) return where.and(conditions);
    const [id, version] = uses.split('@');
    // `retained` is a `Lock` as JSON. `like` would ignore case on SQLite.
    const inLock = `${JSON.stringify({ id, version }).slice(0, -1)},`;
    const isUsed = sql<boolean>`(skill || '@' || version = ${uses} or replace(retained, ${inLock}, '') != retained)`;
    return where.and([...conditions, isUsed]);
  };
}

async function insertRows(db: Kysely<JobTables>, rows: JobRow[]): Promise<(row: JobRow) => boolean> {
  const keyOf = (row: JobRow): string => row.idempotency_key ?? '';
  const inserted = await db
    .insertInto('jobs')
    // Sorted by key, so that two replicas inserting the same two keys cannot deadlock.
    .values(rows.toSorted((a, b) => Number(keyOf(a) > keyOf(b)) - Number(keyOf(a) < keyOf(b))))
    .onConflict((conflict) => conflict.doNothing())
    .returning('id')
    .execute();
  const ids = new Set(inserted.map(({ id }) => id));
  return ({ id }) => ids.has(id);
}

/** The version locks of unfinished jobs. The files of those versions must not be deleted. */
export async function retainedByJobs(store: Store): Promise<string[]> {
  const rows = await store
    .tables<JobTables>()
    .selectFrom('jobs')
    .select('retained')
    .distinct()
    .where('finished_at', 'is', null)
    .execute();
  return rows.flatMap(({ retained }) => retained ?? []);
}
