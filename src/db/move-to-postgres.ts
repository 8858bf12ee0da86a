import { existsSync } from 'node:fs';
import { type Kysely, sql, type TableMetadata } from 'kysely';
import { Failure } from '../core/errors.ts';
import { createTelemetry } from '../core/telemetry.ts';
import { CopyDetector } from './copy-detector.ts';
import { STORE_LIMITS } from './limits.ts';
import type { Migration } from './migrate.ts';
import { isUnavailable } from './outages.ts';
import { databaseFile } from './sqlite.ts';
import { openStore, type Store } from './store.ts';

interface MoveOptions {
  dataDir: string;
  databaseUrl: string;
  migrations: readonly Migration[];
}

type AnyTables = Record<string, Record<string, unknown>>;
type Db = Kysely<AnyTables>;

/** These tables describe the source database and its processes, not the service's data. */
const SKIPPED_TABLES = new Set(['migrations', 'replicas', 'skill_locks', 'database_identity', 'sessions']);

/** Copies a data folder's tables into an empty PostgreSQL database in one transaction. Returns row counts. */
export async function moveToPostgres({
  dataDir,
  databaseUrl,
  migrations,
}: MoveOptions): Promise<Record<string, number>> {
  if (!existsSync(databaseFile(dataDir)))
    throw new Failure('NOT_FOUND', `${dataDir} is not a data folder: it has no skillhost.db.`);
  // Each store needs its own metrics registry.
  const open = (url?: string): Promise<Store> =>
    openStore({
      dataDir,
      databaseUrl: url,
      migrations,
      telemetry: createTelemetry('silent', process.stderr),
    });
  const source = await open();
  try {
    await lockExclusively(source.tables(), dataDir);
    const target = await open(databaseUrl);
    try {
      const counts = await target
        .tables<AnyTables>()
        .transaction()
        .execute((trx) => copyAll(source.tables(), trx));
      await new CopyDetector(source).handOverTo(new CopyDetector(target));
      return counts;
    } finally {
      await target.close();
    }
  } finally {
    await source.close();
  }
}

/** SQLite grants this lock only if no other process has the file open, and holds it until the file is closed. */
async function lockExclusively(source: Db, dataDir: string): Promise<void> {
  await sql`pragma busy_timeout = 0`.execute(source);
  await sql`pragma locking_mode = exclusive`.execute(source);
  try {
    await source.transaction().execute(() => Promise.resolve());
  } catch (error) {
    if (!isUnavailable(error)) throw error;
    throw new Failure(
      'CONFLICT',
      `${dataDir} is in use. Stop the service first, so that no writes are lost.`,
    );
  }
}

async function copyAll(source: Db, target: Db): Promise<Record<string, number>> {
  const counts: Record<string, number> = {};
  for (const table of await source.introspection.getTables()) {
    if (SKIPPED_TABLES.has(table.name)) continue;
    const firstRow = target
      .selectFrom(table.name)
      .select(sql`1`.as('any'))
      .limit(1);
    if (await firstRow.executeTakeFirst())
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
    const remaining = source.selectFrom(name).where(position, '>', after).orderBy(position);
    // Read the sizes first, because a full batch of large rows might not fit in memory.
    const sizes = await remaining
      .select([position.as('position'), sql<number>`${sql.join(lengths, sql`+`)}`.as('bytes')])
      .limit(STORE_LIMITS.groupRows)
      .execute();
    let bytes = 0;
    const last = sizes.find((row) => (bytes += row.bytes) >= STORE_LIMITS.groupBytes) ?? sizes.at(-1);
    if (!last) return count;
    const rows = await remaining.selectAll().where(position, '<=', last.position).execute();
    await target.insertInto(name).values(rows).execute();
    count += rows.length;
    after = last.position;
  }
}
