import { type Kysely, sql } from 'kysely';
import type { BlobTables } from '../db/blobs.ts';
import { notNull } from '../db/migrate.ts';
import type { ReplicaTables } from '../db/replica.ts';

export type JobStatus = 'queued' | 'running' | 'succeeded' | 'failed' | 'cancelled';

/** A job, or a synchronous call that has an idempotency key or a stored result. */
export interface JobRow {
  id: string;
  owner: string;
  skill: string;
  version: string;
  status: JobStatus;
  /** The skill's declared mode, regardless of the request's `Prefer` header. */
  mode: 'sync' | 'async';
  /** How many of this skill's jobs may share a worker. 0 means `allow_parallel: false`. */
  sharing: number;
  idempotent: 0 | 1;
  /** Whether the skill, or one that it calls, can have effects. */
  effects: 0 | 1;
  /** A paused job is not started until it is resumed. */
  paused: 0 | 1;
  /** The process that is running the job, or the only one that has its input. Null once the job has finished. */
  replica: string | null;
  runs: number;
  cancelling: 0 | 1;
  idempotency_key: string | null;
  fingerprint: string | null;
  /** The size in bytes of the request until the job finishes, then of its result and events. */
  size: number;
  created_at: number;
  started_at: number | null;
  finished_at: number | null;
  /** The lock that fixes the job's versions. Null, like `request`, unless any replica can run the job. */
  retained: string | null;
  /** The serialized `PreparedCall`, encrypted if it holds credentials. Erased when the job finishes. */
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
  // These are partial indexes, so their queries do not slow down as finished jobs accumulate.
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

export async function addJobPausing({ schema }: Kysely<unknown>): Promise<void> {
  const jobs = schema.alterTable('jobs');
  // Jobs that are already stored are assumed to have effects.
  await jobs.addColumn('effects', 'integer', (column) => column.notNull().defaultTo(1)).execute();
  await jobs.addColumn('paused', 'integer', (column) => column.notNull().defaultTo(0)).execute();
  // These indexes cover the sums by caller, which would otherwise read every large row.
  const indexes = [
    ['jobs_unfinished', 'is', ['created_at', 'status', 'size', 'owner', 'skill', 'paused']],
    ['jobs_finished', 'is not', ['finished_at', 'size', 'owner']],
  ] as const;
  for (const [name, is, columns] of indexes) {
    await schema.dropIndex(name).execute();
    await schema
      .createIndex(name)
      .on('jobs')
      .columns([...columns])
      .where(sql.ref('finished_at'), is, null)
      .execute();
  }
}
