import { type Kysely, sql } from 'kysely';
import type { BlobTables } from '../db/blobs.ts';
import { notNull } from '../db/migrate.ts';
import type { ReplicaTables } from '../db/replica.ts';

export type JobStatus = 'queued' | 'running' | 'succeeded' | 'failed' | 'cancelled';

/** A job, or a synchronous call that has an idempotency key or a result worth keeping. */
export interface JobRow {
  id: string;
  owner: string;
  skill: string;
  version: string;
  status: JobStatus;
  /** The skill's own mode, whatever the caller preferred. */
  mode: 'sync' | 'async';
  /** How many of its kind may share a worker; 0 for one at a time. */
  sharing: number;
  idempotent: 0 | 1;
  /** The process that is running it, or that alone has its input. Null once it has finished. */
  replica: string | null;
  runs: number;
  cancelling: 0 | 1;
  idempotency_key: string | null;
  fingerprint: string | null;
  /** Bytes: of the request until it finishes, then of the result and events. */
  size: number;
  created_at: number;
  started_at: number | null;
  finished_at: number | null;
  /** Names the version that it was accepted for. With `request`, null unless any replica can run it. */
  retained: string | null;
  request: string | null;
  outcome: string | null;
}

export interface EventRow {
  job_id: string;
  seq: number;
  type: 'progress' | 'log';
  event: string;
}

export interface JobTables extends BlobTables, ReplicaTables {
  jobs: JobRow;
  job_events: EventRow;
}

export function fileTables(db: Kysely<JobTables>): Kysely<BlobTables> {
  return db as unknown as Kysely<BlobTables>;
}

export async function createJobTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('jobs')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('owner', 'text', notNull)
    .addColumn('skill', 'text', notNull)
    .addColumn('version', 'text', notNull)
    .addColumn('status', 'text', notNull)
    .addColumn('mode', 'text', notNull)
    .addColumn('sharing', 'integer', notNull)
    .addColumn('idempotent', 'integer', notNull)
    .addColumn('replica', 'text')
    .addColumn('runs', 'integer', notNull)
    .addColumn('cancelling', 'integer', notNull)
    .addColumn('idempotency_key', 'text')
    .addColumn('fingerprint', 'text')
    .addColumn('size', 'bigint', notNull)
    .addColumn('created_at', 'bigint', notNull)
    .addColumn('started_at', 'bigint')
    .addColumn('finished_at', 'bigint')
    .addColumn('retained', 'text')
    .addColumn('request', 'text')
    .addColumn('outcome', 'text')
    .execute();
  // Each index holds only the rows that its query looks for, so none slows down as results pile up.
  const index = (name: string, columns: string[], column: string, is: 'is' | 'is not') =>
    schema.createIndex(name).on('jobs').columns(columns).where(sql.ref(column), is, null);
  await index('jobs_by_key', ['owner', 'idempotency_key'], 'idempotency_key', 'is not').unique().execute();
  await index('jobs_by_replica', ['replica'], 'replica', 'is not').execute();
  await index('jobs_unfinished', ['created_at', 'status', 'size'], 'finished_at', 'is').execute();
  await index('jobs_finished', ['finished_at', 'size'], 'finished_at', 'is not').execute();
  await schema
    .createTable('job_events')
    .addColumn('job_id', 'text', notNull)
    .addColumn('seq', 'bigint', notNull)
    .addColumn('type', 'text', notNull)
    .addColumn('event', 'text', notNull)
    .addPrimaryKeyConstraint('job_events_key', ['job_id', 'seq'])
    .execute();
}
