import type { Kysely } from 'kysely';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';
import { createLogTable, type LogTables, type PendingLogRow } from '../history/log.ts';

interface ReleaseTables {
  /** Versions, releases, agents and packs. They are always read together, so each record is stored as JSON text. */
  rollout_records: RecordRow;
  /** At most one row. Every write increments it first, which serializes writers and shows replicas the change. */
  rollout_revision: { id: 1; revision: number };
}

export interface RecordRow {
  kind: string;
  name: string;
  record: string;
}

export interface RecordChanges {
  put: RecordRow[];
  remove: Pick<RecordRow, 'kind' | 'name'>[];
}

/** Stores the admin records under a single revision number. */
export class RecordTable {
  readonly #db: Kysely<ReleaseTables>;

  constructor(store: Store) {
    this.#db = store.tables();
  }

  async revision(): Promise<number> {
    const row = await this.#db.selectFrom('rollout_revision').select('revision').executeTakeFirst();
    return row?.revision ?? 0;
  }

  /** A single statement, so the rows are consistent. Call it after `revision` to get rows at least that recent. */
  all(): Promise<RecordRow[]> {
    return this.#db.selectFrom('rollout_records').selectAll().execute();
  }

  /** Commits the changes and log rows in one transaction. Returns false if `revision` is no longer current. */
  write(revision: number, { put, remove }: RecordChanges, logRows: PendingLogRow[]): Promise<boolean> {
    return this.#db.transaction().execute(async (trx) => {
      const incremented = await trx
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
      if (!incremented) return false;
      for (const { kind, name } of [...remove, ...put])
        await trx.deleteFrom('rollout_records').where('kind', '=', kind).where('name', '=', name).execute();
      for (const row of put) await trx.insertInto('rollout_records').values(row).execute();
      const logs = trx as unknown as Kysely<LogTables>;
      for (const { table, row } of logRows) await logs.insertInto(table).values(row).execute();
      return true;
    });
  }
}

/** Part of a released migration: do not change it. */
export async function createReleaseTables(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createTable('rollout_records')
    .addColumn('kind', 'text', notNull)
    .addColumn('name', 'text', notNull)
    .addColumn('record', 'text', notNull)
    .addPrimaryKeyConstraint('rollout_records_key', ['kind', 'name'])
    .execute();
  await db.schema
    .createTable('rollout_revision')
    .addColumn('id', 'integer', (column) => column.primaryKey())
    .addColumn('revision', 'bigint', notNull)
    .execute();
  await createLogTable(db, 'shadow_runs');
  await createLogTable(db, 'release_history');
}
