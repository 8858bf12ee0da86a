import { sql, type Kysely } from 'kysely';
import type { CallFile } from '../../core/outcome.ts';
import { readFiles } from '../files/parts.ts';
import { inGroups } from '../group-commit.ts';
import type { Store } from '../store.ts';
import { fileTables, type EventRow, type JobRow, type JobTables } from './tables.ts';

/** A row without its request, which may be large. */
export type JobState = Omit<JobRow, 'request'>;

/** What it takes to give a job its turn. */
export type Ticket = Pick<JobRow, 'id' | 'skill' | 'sharing'>;

const STATE = [
  ...(['id', 'owner', 'skill', 'version', 'status', 'mode', 'sharing', 'idempotent', 'replica'] as const),
  ...(['runs', 'cancelling', 'idempotency_key', 'fingerprint', 'size', 'retained', 'outcome'] as const),
  ...(['created_at', 'started_at', 'finished_at'] as const),
];

export class JobReads {
  readonly #db: Kysely<JobTables>;

  constructor(store: Store) {
    this.#db = store.tables();
  }

  readonly byId = inGroups(async (ids: string[]) => {
    const rows = await this.#db.selectFrom('jobs').select(STATE).where('id', 'in', ids).execute();
    const byId = new Map(rows.map((row) => [row.id, row]));
    return (id: string): JobState | undefined => byId.get(id);
  });

  byKey(owner: string, idempotency_key: string): Promise<JobState | undefined> {
    return this.#db
      .selectFrom('jobs')
      .select(STATE)
      .where((where) => where.and({ owner, idempotency_key }))
      .executeTakeFirst();
  }

  backlog(): Promise<{ jobs: number; bytes: number }> {
    return this.#queued()
      .select([sql<number>`count(*)`.as('jobs'), sql<number>`coalesce(sum(size), 0)`.as('bytes')])
      .executeTakeFirstOrThrow();
  }

  /** The longest waiting of the jobs that any replica can run. */
  waiting(filter: { before: number; exceptSkills: string[]; limit: number }): Promise<Ticket[]> {
    return this.#queued()
      .select(['id', 'skill', 'sharing'])
      .where('created_at', '<=', filter.before)
      .where('replica', 'is', null)
      .$if(filter.exceptSkills.length > 0, (query) => query.where('skill', 'not in', filter.exceptSkills))
      .orderBy('created_at')
      .limit(filter.limit)
      .execute();
  }

  /** Jobs whose replica is gone. */
  orphans(): Promise<JobState[]> {
    return this.#db
      .selectFrom('jobs')
      .select(STATE)
      .where('replica', 'is not', null)
      .where('replica', 'not in', this.#db.selectFrom('replicas').select('id'))
      .execute();
  }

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
    return readFiles(
      fileTables(this.#db),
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
