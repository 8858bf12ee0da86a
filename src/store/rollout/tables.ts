import type { Kysely } from 'kysely';
import { required } from '../files/tables.ts';

export type LogName = (typeof LOG_NAMES)[number];

export interface RolloutTables extends Record<LogName, LogRow> {
  /** Versions, releases, agents and packs. They are only ever read all together, so each is one JSON text. */
  rollout_records: { kind: string; name: string; record: string };
  /** At most one row. A write of records raises it first, which puts writers in line and tells replicas. */
  rollout_revision: { id: 1; revision: number };
  /** The bytes of a version that is published, pinned, released or held by a job, as a `.tar.gz`. */
  version_archives: { name: string; routing_keywords: string; content: Buffer; touched_at: number };
}

/** An entry as JSON text, with the columns that entries are found and pruned by. */
export interface LogRow {
  /** Microseconds since 1970, rising within a process. */
  seq: number;
  /** A skill's id, or what an admin acted on. */
  subject: string;
  /** An error code, a verdict or an action. */
  kind: string;
  version: string | null;
  owner: string | null;
  call_id: string | null;
  bytes: number;
  entry: string;
}

const LOG_NAMES = ['journal', 'shadow_runs', 'audit', 'release_history'] as const;

export async function createRolloutTables(db: Kysely<unknown>): Promise<void> {
  const { schema } = db;
  await schema
    .createTable('rollout_records')
    .addColumn('kind', 'text', required)
    .addColumn('name', 'text', required)
    .addColumn('record', 'text', required)
    .addPrimaryKeyConstraint('rollout_records_key', ['kind', 'name'])
    .execute();
  await schema
    .createTable('rollout_revision')
    .addColumn('id', 'integer', (column) => column.primaryKey())
    .addColumn('revision', 'bigint', required)
    .execute();
  await schema
    .createTable('version_archives')
    .addColumn('name', 'text', (column) => column.primaryKey())
    .addColumn('routing_keywords', 'text', required)
    .addColumn('touched_at', 'bigint', required)
    .addColumn('content', 'bytea', required)
    .execute();
  for (const name of LOG_NAMES) {
    await schema
      .createTable(name)
      .addColumn('seq', 'bigint', required)
      .addColumn('subject', 'text', required)
      .addColumn('kind', 'text', required)
      .addColumn('version', 'text')
      .addColumn('owner', 'text')
      .addColumn('call_id', 'text')
      .addColumn('bytes', 'integer', required)
      .addColumn('entry', 'text', required)
      .execute();
    await schema.createIndex(`${name}_by_age`).on(name).columns(['seq', 'bytes']).execute();
    await schema.createIndex(`${name}_by_subject`).on(name).columns(['subject', 'seq', 'bytes']).execute();
  }
  await schema.createIndex('journal_by_call').on('journal').column('call_id').execute();
}
