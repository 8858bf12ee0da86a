import type { Kysely } from 'kysely';
import type { Store } from '../store.ts';
import type { LogName, LogRow, RolloutTables } from './tables.ts';

export type RecordRow = RolloutTables['rollout_records'];

export interface RecordsWrite {
  /** The revision that the changes were decided on. */
  revision: number;
  put: RecordRow[];
  remove: Pick<RecordRow, 'kind' | 'name'>[];
  logs: { log: LogName; row: LogRow }[];
}

/** The operators' decisions, under one revision number. */
export class Records {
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
