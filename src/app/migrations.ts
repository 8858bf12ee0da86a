import type { Kysely } from 'kysely';
import { createArchiveTable } from '../catalog/stored-versions.ts';
import { createFileTables } from '../db/migrate.ts';
import { createReplicaTables } from '../db/replica.ts';
import { createHistoryTables } from '../history/log.ts';
import { createReviewTable } from '../history/reviews.ts';
import { createJobTables } from '../jobs/tables.ts';
import { createReleaseTables } from '../releases/tables.ts';

/**
 * A migration's number is its place in this list, from 1. Once released it never changes: add another.
 * These column types mean the same in both databases: text, integer, bigint (below 2^53), double precision
 * and bytea. A flag is an integer, a time is milliseconds in a bigint, and JSON is text.
 */
export const MIGRATIONS: readonly ((db: Kysely<unknown>) => Promise<void>)[] = [
  // Kept files, and the input files of jobs.
  createFileTables,
  // The processes that share the store, and the locks that they hold.
  createReplicaTables,
  // Jobs, their events and idempotency keys.
  createJobTables,
  // The review queue.
  createReviewTable,
  // Published versions, releases, agents, the journal and the audit log.
  async (db) => {
    await createReleaseTables(db);
    await createArchiveTable(db);
    await createHistoryTables(db);
  },
];
