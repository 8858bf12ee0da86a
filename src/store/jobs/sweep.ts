import { sql, type Kysely } from 'kysely';
import { STORE_LIMITS } from '../limits.ts';
import type { Store } from '../store.ts';
import type { JobRow, JobTables } from './tables.ts';

export interface ResultRetention {
  resultsMs: number;
  resultsBytes: number;
  /** An idempotency key is honoured for this long even if its result had to make room. */
  keysMs: number;
}

type Finished = Pick<JobRow, 'id' | 'size' | 'idempotency_key'> & { finished_at: number };

/** Deletes finished jobs past their time, then the oldest while all together are too large. */
export async function sweepJobs(store: Store, retention: ResultRetention): Promise<void> {
  const db = store.tables<JobTables>();
  const finished = db.selectFrom('jobs').where('finished_at', 'is not', null);
  const total = finished.select(sql<number>`coalesce(sum(size), 0)`.as('bytes'));
  let excess = (await total.executeTakeFirstOrThrow()).bytes - retention.resultsBytes;
  const now = Date.now();

  // Rows that were stripped to their key have size 0, and are passed over until the key's time is up.
  const next = finished
    .select(['id', 'size', 'idempotency_key', 'finished_at'])
    .$narrowType<{ finished_at: number }>()
    .where((where) => where.or([where('size', '>', 0), where('finished_at', '<=', now - retention.keysMs)]))
    .orderBy('finished_at')
    .limit(STORE_LIMITS.groupRows);
  for (let from = 0; ;) {
    const doomed = (await next.where('finished_at', '>=', from).execute()).filter(({ size, finished_at }) => {
      const goes = excess > 0 || size === 0 || finished_at <= now - retention.resultsMs;
      if (goes) excess -= size;
      return goes;
    });
    if (doomed.length === 0) break;
    from = doomed.at(-1)!.finished_at;
    await remove(db, doomed, now - retention.keysMs);
  }

  // The input files of jobs that were cancelled, lost or discarded.
  await db
    .deleteFrom('file_parts')
    .where('direction', '=', 'in')
    .where('call_id', 'not in', db.selectFrom('jobs').select('id').where('finished_at', 'is', null))
    .execute();
}

function remove(db: Kysely<JobTables>, jobs: Finished[], keysSince: number): Promise<void> {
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
