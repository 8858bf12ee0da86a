import type { Kysely } from 'kysely';
import type { Database, Signals } from './database.ts';
import { migrate } from './migrate.ts';
import { OutageReporter } from './outages.ts';
import { openSqlite } from './sqlite.ts';

export interface StoreOptions {
  dataDir: string;
  /** Absent: SQLite, in the data folder. */
  databaseUrl?: string | undefined;
  telemetry: ConstructorParameters<typeof OutageReporter>[0];
}

/**
 * The one SQL schema. A statement or transaction that has resolved is on disk. When the database is down or
 * full, it rejects with `UNAVAILABLE`, and works again once the cause is gone.
 */
export interface Store {
  readonly kind: 'sqlite' | 'postgres';
  readonly signals: Signals;
  /** The query builder, typed for one part's tables. Inside a transaction, use only that transaction. */
  tables<Tables>(): Kysely<Tables>;
  close(): Promise<void>;
}

/** Opens the store and brings its schema up to date. One from a newer release is refused, unchanged. */
export async function openStore({ dataDir, databaseUrl, telemetry }: StoreOptions): Promise<Store> {
  const faults = new OutageReporter(telemetry);
  const database: Database = databaseUrl
    ? await (await import('./postgres.ts')).openPostgres(databaseUrl, faults)
    : await openSqlite(dataDir, faults);
  try {
    await migrate(database);
  } catch (error) {
    await database.close();
    throw error;
  }
  const { kind, signals, db } = database;
  return { kind, signals, tables: <Tables>() => db as Kysely<Tables>, close: () => database.close() };
}
