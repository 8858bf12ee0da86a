import { type Kysely, sql } from 'kysely';
import { evictFairly } from '../core/fair-share.ts';
import type { CallFile } from '../core/outcome.ts';
import { deleteBlobs, readBlobs, writeBlobs } from '../db/blobs.ts';
import { groupCommit } from '../db/group-commit.ts';
import { STORE_LIMITS } from '../db/limits.ts';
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
  skill?: string;
  /** The job's owner. */
  caller?: string;
}

const STATE_COLUMNS = [
  ...(['id', 'owner', 'skill', 'version', 'status', 'mode', 'sharing', 'idempotent', 'replica'] as const),
  ...(['runs', 'cancelling', 'idempotency_key', 'fingerprint', 'size', 'retained', 'outcome'] as const),
  ...(['created_at', 'started_at', 'finished_at', 'effects', 'paused'] as const),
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

  /** The queued jobs of each caller. */
  backlog(): Promise<{ owner: string; jobs: number; bytes: number; paused: number }[]> {
    return this.#queued()
      .select(['owner', sql<number>`count(*)`.as('jobs'), sql<number>`sum(size)`.as('bytes')])
      .select(sql<number>`sum(paused)`.as('paused'))
      .groupBy('owner')
      .execute();
  }

  /** The oldest queued jobs that any replica can run. */
  unclaimed(filter: { before: number; exceptQueues: QueueKey[]; limit: number }): Promise<JobRef[]> {
    const except = filter.exceptQueues.map(({ owner, skill }) => `${skill} ${owner}`);
    return this.#queued()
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

  #queued() {
    return this.#db.selectFrom('jobs').where('finished_at', 'is', null).where('status', '=', 'queued');
  }

  #eventsOf(id: string) {
    return this.#db.selectFrom('job_events').selectAll().where('job_id', '=', id);
  }
}

/** Optimistic locking: an update applies only if the job was not claimed, requeued or finished since this read. */
type RowVersion = Pick<JobRow, 'id' | 'replica' | 'runs'>;

export interface Completion extends RowVersion {
  status: Exclude<JobStatus, 'queued' | 'running'>;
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
    return this.#db.transaction().execute(async (trx) => {
      const inserted = (await insertRows(trx, [row]))(row);
      if (inserted)
        await writeBlobs(
          trx,
          'in',
          files.map((file) => ({ call_id: row.id, ...file })),
        );
      return inserted;
    });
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
          replica = null, request = null, retained = null
        from ending
        where id = job and coalesce(replica, '') = holder and runs = cast(run as integer)
          and status in ('queued', 'running')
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

  /** Returns how many jobs were resumed. */
  async resume({ skill, caller }: JobFilter): Promise<number> {
    const { numUpdatedRows } = await this.#db
      .updateTable('jobs')
      .set({ paused: 0 })
      .where((where) => where.and({ paused: 1, finished_at: null, skill, owner: caller }))
      .executeTakeFirst();
    return Number(numUpdatedRows);
  }

  deleteInputFiles(id: string): Promise<void> {
    return deleteBlobs(this.#db, 'in', [id]);
  }
}

/** Returns how many jobs were paused. Running jobs are included, in case they are requeued. */
export async function pauseJobsWithEffects(db: Kysely<JobTables>): Promise<number> {
  const { numUpdatedRows } = await db
    .updateTable('jobs')
    .set({ paused: 1 })
    .where((where) => where.and({ effects: 1, finished_at: null }))
    .executeTakeFirst();
  return Number(numUpdatedRows);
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

interface ResultRetention {
  resultsMs: number;
  resultsBytes: number;
  /** An idempotency key is remembered this long, even if its result was evicted. */
  keysMs: number;
}

/** Deletes expired finished jobs, then the oldest of the callers that hold the most, until the rest fit. */
export async function sweepJobs(store: Store, retention: ResultRetention): Promise<void> {
  const db = store.tables<JobTables>();
  const now = Date.now();
  const keysSince = now - retention.keysMs;
  const finished = db.selectFrom('jobs').where('finished_at', 'is not', null);
  const oldest = finished.select(['id', 'size']).orderBy('finished_at').limit(STORE_LIMITS.groupRows);

  // A row that is kept only for its idempotency key has size 0.
  const expired = oldest
    .where('finished_at', '<=', keysSince)
    .where((where) =>
      where.or([where('size', '=', 0), where('finished_at', '<=', now - retention.resultsMs)]),
    );
  for (let batch; (batch = await expired.execute()).length > 0;) await evict(db, batch, keysSince);

  const usage = await finished
    .select(['owner', sql<number>`sum(size)`.as('bytes')])
    .groupBy('owner')
    .execute();
  await evictFairly(new Map(usage.map(({ owner, bytes }) => [owner, bytes])), retention.resultsBytes, {
    oldest: (owner) => oldest.where('owner', '=', owner).where('size', '>', 0).execute(),
    evict: (jobs) => evict(db, jobs, keysSince),
  });

  // Delete the input files of jobs that were cancelled, lost or discarded.
  await db
    .deleteFrom('file_parts')
    .where('direction', '=', 'in')
    .where('call_id', 'not in', db.selectFrom('jobs').select('id').where('finished_at', 'is', null))
    .execute();
}

/** A job with an unexpired idempotency key keeps its row, but loses its result and events. */
function evict(db: Kysely<JobTables>, jobs: { id: string }[], keysSince: number): Promise<void> {
  const ids = jobs.map(({ id }) => id);
  return db.transaction().execute(async (trx) => {
    await trx.deleteFrom('job_events').where('job_id', 'in', ids).execute();
    await trx
      .deleteFrom('jobs')
      .where('id', 'in', ids)
      .where((where) =>
        where.or([where('idempotency_key', 'is', null), where('finished_at', '<=', keysSince)]),
      )
      .execute();
    await trx.updateTable('jobs').set({ outcome: null, size: 0 }).where('id', 'in', ids).execute();
  });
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
