import type { Kysely } from 'kysely';
import type { Telemetry } from '../core/telemetry.ts';
import type { Database } from './database.ts';
import { migrate, type Migration } from './migrate.ts';
import { OutageReporter } from './outages.ts';
import { openSqlite } from './sqlite.ts';

export interface StoreOptions {
  dataDir: string;
  /** A PostgreSQL URL. Without one, the store uses SQLite in the data folder. */
  databaseUrl?: string | undefined;
  /** Every migration of the service, in order. */
  migrations: readonly Migration[];
  telemetry: Telemetry;
}

/**
 * The service's database. A statement or transaction is durable once it resolves. While the database is down
 * or full, statements reject with `UNAVAILABLE`; they work again as soon as it recovers.
 */
export interface Store extends Pick<Database, 'kind' | 'file' | 'signals' | 'reclaimSpace'> {
  /** The query builder, typed for one feature's tables. Inside a transaction, use only that transaction. */
  tables<Tables>(): Kysely<Tables>;
  close(): Promise<void>;
}

/** Opens the database and runs pending migrations. A database from a newer release is rejected unchanged. */
export async function openStore({
  dataDir,
  databaseUrl,
  migrations,
  telemetry,
}: StoreOptions): Promise<Store> {
  const outages = new OutageReporter(telemetry);
  const database: Database = databaseUrl
    ? await (await import('./postgres.ts')).openPostgres(databaseUrl, outages)
    : await openSqlite(dataDir, outages);
  try {
    await migrate(database, migrations);
  } catch (error) {
    await database.close();
    throw error;
  }
  const { kind, file, signals, reclaimSpace, db } = database;
  return {
    kind,
    file,
    signals,
    reclaimSpace,
    tables: <Tables>() => db as Kysely<Tables>,
    close: () => database.close(),
  };
}
