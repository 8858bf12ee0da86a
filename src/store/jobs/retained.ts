import type { Store } from '../store.ts';
import type { JobTables } from './tables.ts';

/** What names the versions that unfinished jobs were accepted for. Their bytes must be kept. */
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
