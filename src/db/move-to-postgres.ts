import { existsSync } from 'node:fs';
import { type Kysely, sql, type TableMetadata } from 'kysely';
import { Failure } from '../core/errors.ts';
import { STORE_LIMITS } from './limits.ts';
import { isUnavailable } from './outages.ts';
import { databaseFile } from './sqlite.ts';
import { openStore, type StoreOptions } from './store.ts';

type AnyTables = Record<string, Record<string, unknown>>;
type Db = Kysely<AnyTables>;

/** These describe a database and its processes, not the service's state. */
const LEFT_BEHIND = new Set(['migrations', 'replicas', 'skill_locks']);

/** Copies every table of a data folder into an empty PostgreSQL database, all or nothing. Gives rows by table. */
export async function moveToPostgres(
  dataDir: string,
  databaseUrl: string,
  newTelemetry: () => StoreOptions['telemetry'],
): Promise<Record<string, number>> {
  if (!existsSync(databaseFile(dataDir)))
    throw new Failure('NOT_FOUND', `${dataDir} is not a data folder: it has no skillhost.db.`);
  const source = await openStore({ dataDir, telemetry: newTelemetry() });
  try {
    await lockOut(source.tables(), dataDir);
    const target = await openStore({ dataDir, databaseUrl, telemetry: newTelemetry() });
    const copied = target
      .tables<AnyTables>()
      .transaction()
      .execute((trx) => copyAll(source.tables(), trx));
    return await copied.finally(() => target.close());
  } finally {
    await source.close();
  }
}

/** SQLite gives this lock only if no other process has the file open, and keeps it until it is closed. */
async function lockOut(source: Db, dataDir: string): Promise<void> {
  await sql`pragma busy_timeout = 0`.execute(source);
  await sql`pragma locking_mode = exclusive`.execute(source);
  try {
    await source.transaction().execute(() => Promise.resolve());
  } catch (error) {
    if (!isUnavailable(error)) throw error;
    throw new Failure(
      'CONFLICT',
      `${dataDir} is in use. Stop the service first, so that no write is missed.`,
    );
  }
}

async function copyAll(source: Db, target: Db): Promise<Record<string, number>> {
  const counts: Record<string, number> = {};
  for (const table of await source.introspection.getTables()) {
    if (LEFT_BEHIND.has(table.name)) continue;
    if (
      await target
        .selectFrom(table.name)
        .select(sql`1`.as('any'))
        .limit(1)
        .executeTakeFirst()
    )
      throw new Failure(
        'CONFLICT',
        `The database is not empty: it has rows in ${table.name}. Nothing was moved.`,
      );
    counts[table.name] = await copyTable(source, target, table);
  }
  return counts;
}

async function copyTable(source: Db, target: Db, { name, columns }: TableMetadata): Promise<number> {
  const lengths = columns.map((column) => sql`coalesce(length(${sql.ref(column.name)}), 0)`);
  const position = sql<number>`rowid`;
  for (let count = 0, after = 0; ;) {
    const rest = source.selectFrom(name).where(position, '>', after).orderBy(position);
    // Sizes first: a group of large rows would not fit in memory.
    const sizes = await rest
      .select([position.as('position'), sql<number>`${sql.join(lengths, sql`+`)}`.as('bytes')])
      .limit(STORE_LIMITS.groupRows)
      .execute();
    let bytes = 0;
    const last = sizes.find((row) => (bytes += row.bytes) >= STORE_LIMITS.groupBytes) ?? sizes.at(-1);
    if (!last) return count;
    const rows = await rest.selectAll().where(position, '<=', last.position).execute();
    await target.insertInto(name).values(rows).execute();
    count += rows.length;
    after = last.position;
  }
}
