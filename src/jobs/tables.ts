import { type Kysely, sql } from 'kysely';
import type { BlobTables } from '../db/blobs.ts';
import { notNull } from '../db/migrate.ts';
import type { ReplicaTables } from '../db/replica.ts';

export const JOB_STATUSES = ['queued', 'running', 'waiting', 'succeeded', 'failed', 'cancelled'] as const;
export type JobStatus = (typeof JOB_STATUSES)[number];

export const APPROVAL_STATUSES = ['pending', 'approved', 'denied', 'expired', 'cancelled'] as const;
export type ApprovalStatus = (typeof APPROVAL_STATUSES)[number];

/** A job, or a synchronous call that has an idempotency key or a stored result. */
export interface JobRow {
  id: string;
  owner: string;
  skill: string;
  version: string;
  status: JobStatus;
  /** The skill's declared mode, regardless of the request's `Prefer` header, or `async` once it has waited. */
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
  /** Identifies the call of an unfinished job that may wait for approval. A repeat finds the job by it. */
  call_hash: string | null;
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

/** A `StepRecord`. */
export interface StepRow {
  job_id: string;
  path: string;
  seq: number;
  begun: 0 | 1;
  finished_in_run: number | null;
  report: string | null;
  /** `{outcome, effects}`, encrypted if it quotes a credential. */
  result: string;
}

export interface ApprovalRow {
  id: string;
  job_id: string;
  fingerprint: string;
  owner: string;
  skill: string;
  version: string;
  step: string | null;
  status: ApprovalStatus;
  size: number;
  created_at: number;
  expires_at: number;
  decided_at: number | null;
  decided_by: string | null;
  comment: string | null;
  /** The `ShownCall`, which has no credentials. */
  shown: string;
}

export interface WebhookRow {
  id: string;
  body: string;
  attempts: number;
  due_at: number;
}

export interface JobTables extends BlobTables, ReplicaTables {
  jobs: JobRow;
  job_events: EventRow;
  job_steps: StepRow;
  approvals: ApprovalRow;
  webhook_events: WebhookRow;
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

export async function createStepTable(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createTable('job_steps')
    .addColumn('job_id', 'text', notNull)
    .addColumn('path', 'text', notNull)
    .addColumn('seq', 'integer', notNull)
    .addColumn('begun', 'integer', notNull)
    .addColumn('finished_in_run', 'integer')
    .addColumn('report', 'text')
    .addColumn('result', 'text', notNull)
    .addPrimaryKeyConstraint('job_steps_key', ['job_id', 'path'])
    .execute();
  // Nothing is known about a job that was running before, so its effects must be taken to have begun.
  await sql`insert into job_steps (job_id, path, seq, begun, result)
    select id, '', 0, 1, '{}' from jobs
    where finished_at is null and status = 'running' and effects = 1 and idempotent = 0`.execute(db);
}

export async function createApprovalTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema.alterTable('jobs').addColumn('call_hash', 'text').execute();
  await schema.createIndex('jobs_by_age').on('jobs').column('created_at').execute();
  const byCall = (name: string) =>
    schema.createIndex(name).on('jobs').column('call_hash').where('call_hash', 'is not', null);
  await byCall('jobs_by_call').execute();
  // Two equal calls that arrive together, and have run nothing yet, become one job.
  await byCall('jobs_waiting_once')
    .unique()
    .where(sql<boolean>`status = 'waiting' and started_at is null and idempotency_key is null`)
    .execute();
  await schema
    .createTable('approvals')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('job_id', 'text', notNull)
    .addColumn('fingerprint', 'text', notNull)
    .addColumn('owner', 'text', notNull)
    .addColumn('skill', 'text', notNull)
    .addColumn('version', 'text', notNull)
    .addColumn('step', 'text')
    .addColumn('status', 'text', notNull)
    .addColumn('size', 'bigint', notNull)
    .addColumn('created_at', 'bigint', notNull)
    .addColumn('expires_at', 'bigint', notNull)
    .addColumn('decided_at', 'bigint')
    .addColumn('decided_by', 'text')
    .addColumn('comment', 'text')
    .addColumn('shown', 'text', notNull)
    .addUniqueConstraint('approvals_by_job', ['job_id', 'fingerprint'])
    .execute();
  await schema
    .createIndex('approvals_pending')
    .on('approvals')
    .columns(['created_at', 'id'])
    .where(sql.ref('decided_at'), 'is', null)
    .execute();
  await schema
    .createTable('webhook_events')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('body', 'text', notNull)
    .addColumn('attempts', 'integer', notNull)
    .addColumn('due_at', 'bigint', notNull)
    .execute();
  await schema.createIndex('webhook_events_due').on('webhook_events').column('due_at').execute();
}
