import type { Kysely } from 'kysely';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';

export type RecordRow = RolloutTables['rollout_records'];

export interface RecordsWrite {
  /** The revision that the changes were decided on. */
  revision: number;
  put: RecordRow[];
  remove: Pick<RecordRow, 'kind' | 'name'>[];
  logs: { log: LogName; row: LogRow }[];
}

/** The operators' decisions, under one revision number. */
export class RecordTable {
  readonly #db: Kysely<RolloutTables>;

  constructor(store: Store) {
    this.#db = store.tables();
  }

  async revision(): Promise<number> {
    return (
      (await this.#db.selectFrom('rollout_revision').select('revision').executeTakeFirst())?.revision ?? 0
    );
  }

  /** One statement, so one moment's rows. Read after `revision`, they are at least as new as it. */
  all(): Promise<RecordRow[]> {
    return this.#db.selectFrom('rollout_records').selectAll().execute();
  }

  /** All or nothing. False if another write came first. */
  write({ revision, put, remove, logs }: RecordsWrite): Promise<boolean> {
    return this.#db.transaction().execute(async (trx) => {
      const raised = await trx
        .insertInto('rollout_revision')
        .values({ id: 1, revision: revision + 1 })
        .onConflict((conflict) =>
          conflict
            .column('id')
            .doUpdateSet({ revision: revision + 1 })
            .where('rollout_revision.revision', '=', revision),
        )
        .returning('revision')
        .executeTakeFirst();
      if (!raised) return false;
      for (const { kind, name } of [...remove, ...put])
        await trx.deleteFrom('rollout_records').where('kind', '=', kind).where('name', '=', name).execute();
      for (const row of put) await trx.insertInto('rollout_records').values(row).execute();
      for (const { log, row } of logs) await trx.insertInto(log).values(row).execute();
      return true;
    });
  }
}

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
    .addColumn('kind', 'text', notNull)
    .addColumn('name', 'text', notNull)
    .addColumn('record', 'text', notNull)
    .addPrimaryKeyConstraint('rollout_records_key', ['kind', 'name'])
    .execute();
  await schema
    .createTable('rollout_revision')
    .addColumn('id', 'integer', (column) => column.primaryKey())
    .addColumn('revision', 'bigint', notNull)
    .execute();
  await schema
    .createTable('version_archives')
    .addColumn('name', 'text', (column) => column.primaryKey())
    .addColumn('routing_keywords', 'text', notNull)
    .addColumn('touched_at', 'bigint', notNull)
    .addColumn('content', 'bytea', notNull)
    .execute();
  for (const name of LOG_NAMES) {
    await schema
      .createTable(name)
      .addColumn('seq', 'bigint', notNull)
      .addColumn('subject', 'text', notNull)
      .addColumn('kind', 'text', notNull)
      .addColumn('version', 'text')
      .addColumn('owner', 'text')
      .addColumn('call_id', 'text')
      .addColumn('bytes', 'integer', notNull)
      .addColumn('entry', 'text', notNull)
      .execute();
    await schema.createIndex(`${name}_by_age`).on(name).columns(['seq', 'bytes']).execute();
    await schema.createIndex(`${name}_by_subject`).on(name).columns(['subject', 'seq', 'bytes']).execute();
  }
  await schema.createIndex('journal_by_call').on('journal').column('call_id').execute();
}
