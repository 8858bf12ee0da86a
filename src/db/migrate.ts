import { sql, type ColumnDefinitionBuilder, type Kysely } from 'kysely';
import { Failure } from '../core/errors.ts';
import type { Database } from './database.ts';

/**
 * One schema change. Use only the column types that both databases treat alike: text, integer, bigint (below
 * 2^53), double precision and bytea. Store a boolean as an integer, a time as milliseconds in a bigint, and
 * JSON as text.
 */
export type Migration = (db: Kysely<unknown>) => Promise<void>;

interface MigrationTables {
  migrations: { version: number; applied_at: number };
}

/** The PostgreSQL advisory lock id. It is arbitrary, but must be the same in every release. */
export const MIGRATION_LOCK = 0x736b696c;

/** Applies pending migrations in one transaction. Safe when several processes start at the same time. */
export async function migrate(
  { db: untyped, kind, label }: Database,
  migrations: readonly Migration[],
): Promise<void> {
  const db = untyped as Kysely<MigrationTables>;
  const currentVersion = async (connection: Kysely<MigrationTables>): Promise<number> => {
    const version = await storedVersion(connection, kind);
    if (version <= migrations.length) return version;
    throw new Failure(
      'UNAVAILABLE',
      `${label} is from a newer release of skillhost (format ${version}; this release supports up to ` +
        `${migrations.length}). Nothing was changed. Upgrade skillhost, or use another data folder or database.`,
    );
  };
  if ((await currentVersion(db)) === migrations.length) return;

  await db.transaction().execute(async (trx) => {
    if (kind === 'postgres') await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(trx);
    await trx.schema
      .createTable('migrations')
      .ifNotExists()
      .addColumn('version', 'integer', (column) => column.primaryKey())
      .addColumn('applied_at', 'bigint', notNull)
      .execute();
    let version = await currentVersion(trx);
    for (const migration of migrations.slice(version)) {
      await migration(trx as unknown as Kysely<unknown>);
      await trx.insertInto('migrations').values({ version: ++version, applied_at: Date.now() }).execute();
    }
  });
}

export const notNull = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

async function storedVersion(db: Kysely<MigrationTables>, kind: Database['kind']): Promise<number> {
  const findTable =
    kind === 'sqlite'
      ? sql`select 1 from sqlite_master where name = 'migrations'`
      : sql`select 1 from pg_tables where schemaname = current_schema() and tablename = 'migrations'`;
  if ((await findTable.execute(db)).rows.length === 0) return 0;
  const last = await db
    .selectFrom('migrations')
    .select('version')
    .orderBy('version', 'desc')
    .executeTakeFirst();
  return last?.version ?? 0;
}
