import { type Kysely, sql } from 'kysely';
import { evictFairly } from '../core/fair-share.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import type { Store } from '../db/store.ts';
import type { JobTables } from './tables.ts';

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

  // Delete the input files and steps of jobs that were cancelled, lost or discarded.
  const unfinished = db.selectFrom('jobs').select('id').where('finished_at', 'is', null);
  await db
    .deleteFrom('file_parts')
    .where('direction', '=', 'in')
    .where('call_id', 'not in', unfinished)
    .execute();
  await db.deleteFrom('job_steps').where('job_id', 'not in', unfinished).execute();
}

/** A job with an unexpired idempotency key keeps its row, but loses its result and events. */
function evict(db: Kysely<JobTables>, jobs: { id: string }[], keysSince: number): Promise<void> {
  const ids = jobs.map(({ id }) => id);
  return db.transaction().execute(async (trx) => {
    await trx.deleteFrom('job_events').where('job_id', 'in', ids).execute();
    await trx
      .deleteFrom('approvals')
      .where('job_id', 'in', ids)
      .where('decided_at', 'is not', null)
      .execute();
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
