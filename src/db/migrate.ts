import { type ColumnDefinitionBuilder, type Kysely, sql } from 'kysely';
import { MIGRATIONS } from '../app/migrations.ts';
import { Failure } from '../core/errors.ts';
import type { Database } from './database.ts';

export interface MigrationTables {
  migrations: { version: number; applied_at: number };
}

/** Any number, the same in every release. */
const MIGRATION_LOCK = 0x736b696c;

/** Applies the missing migrations, all or none, even when several processes start at once. */
export async function migrate({ db: untyped, kind, label }: Database): Promise<void> {
  const db = untyped as Kysely<MigrationTables>;
  const currentVersion = async (within: Kysely<MigrationTables>): Promise<number> => {
    const version = await storedVersion(within, kind);
    if (version <= MIGRATIONS.length) return version;
    throw new Failure(
      'UNAVAILABLE',
      `${label} is from a newer release of skillhost (format ${version}; this release reads up to ` +
        `${MIGRATIONS.length}). Nothing was changed. Upgrade skillhost, or give it another place.`,
    );
  };
  if ((await currentVersion(db)) === MIGRATIONS.length) return;

  await db.transaction().execute(async (trx) => {
    if (kind === 'postgres') await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(trx);
    await trx.schema
      .createTable('migrations')
      .ifNotExists()
      .addColumn('version', 'integer', (column) => column.primaryKey())
      .addColumn('applied_at', 'bigint', (column) => column.notNull())
      .execute();
    let version = await currentVersion(trx);
    for (const migration of MIGRATIONS.slice(version)) {
      await migration(trx as unknown as Kysely<unknown>);
      await trx.insertInto('migrations').values({ version: ++version, applied_at: Date.now() }).execute();
    }
  });
}

async function storedVersion(db: Kysely<MigrationTables>, kind: Database['kind']): Promise<number> {
  const ledger =
    kind === 'sqlite'
      ? sql`select 1 from sqlite_master where name = 'migrations'`
      : sql`select 1 from pg_tables where schemaname = current_schema() and tablename = 'migrations'`;
  if ((await ledger.execute(db)).rows.length === 0) return 0;
  const last = await db
    .selectFrom('migrations')
    .select('version')
    .orderBy('version', 'desc')
    .executeTakeFirst();
  return last?.version ?? 0;
}

export interface FileTables {
  kept_files: {
    call_id: string;
    root_id: string;
    owner: string;
    path: string;
    size: number;
    sha256: string;
    created_at: number;
  };
  /** The bytes of a kept file (`out`), or of a file that waits for its job (`in`). */
  file_parts: { call_id: string; direction: 'in' | 'out'; path: string; part: number; content: Buffer };
}

export const notNull = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export async function createFileTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('kept_files')
    .addColumn('call_id', 'text', notNull)
    .addColumn('root_id', 'text', notNull)
    .addColumn('owner', 'text', notNull)
    .addColumn('path', 'text', notNull)
    .addColumn('size', 'bigint', notNull)
    .addColumn('sha256', 'text', notNull)
    .addColumn('created_at', 'bigint', notNull)
    .addPrimaryKeyConstraint('kept_files_key', ['call_id', 'path'])
    .execute();
  await schema.createIndex('kept_files_by_root').on('kept_files').column('root_id').execute();
  await schema.createIndex('kept_files_by_age').on('kept_files').columns(['created_at', 'size']).execute();
  await schema
    .createTable('file_parts')
    .addColumn('call_id', 'text', notNull)
    .addColumn('direction', 'text', notNull)
    .addColumn('path', 'text', notNull)
    .addColumn('part', 'integer', notNull)
    .addColumn('content', 'bytea', notNull)
    .addPrimaryKeyConstraint('file_parts_key', ['call_id', 'direction', 'path', 'part'])
    .execute();
}
