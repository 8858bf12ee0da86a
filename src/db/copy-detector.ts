import { mkdir, readdir, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Kysely, sql, type Transaction } from 'kysely';
import { groupCommit } from './group-commit.ts';
import { notNull } from './migrate.ts';
import type { Store } from './store.ts';

interface IdentityTables {
  /** At most one row: where the database was last served from, and how far it had advanced. */
  database_identity: { id: 1; location: string; generation: number };
  migrations: { version: number; applied_at: number };
}

type Identity = IdentityTables['database_identity'];

/**
 * Tells a restored or copied database from the original, by two things that a backup cannot carry along:
 *
 * - Its location: the creation time of SQLite's file, or the ids of PostgreSQL's cluster, database and table.
 * - Its generation, for a backup that was written over SQLite's file. This counter is committed first and then
 *   mirrored in the data folder, so only a restore, and never a crash, leaves the database behind the mirror.
 *
 * A database of format 1 has recorded neither. It is a copy if it is newer than its own first migration.
 */
export class CopyDetector {
  readonly #db: Kysely<IdentityTables>;
  readonly #file: string | undefined;

  constructor(store: Store) {
    this.#db = store.tables();
    this.#file = store.file;
  }

  /**
   * Makes this database the original. If it was a copy, `onCopy` is awaited first. The function that it returns then
   * runs in the same transaction as the change, on one replica.
   */
  async adopt<Tables>(onCopy: () => Promise<(trx: Transaction<Tables>) => Promise<unknown>>): Promise<void> {
    const { stored, current, isCopy } = await this.#inspect();
    if (stored && !isCopy) return;
    const update = isCopy ? await onCopy() : undefined;
    await this.#db.transaction().execute(async (trx) => {
      if (stored)
        await trx
          .deleteFrom('database_identity')
          .where((where) => where.and(stored))
          .execute();
      if (await this.#insert(trx, current)) await update?.(trx as unknown as Transaction<Tables>);
    });
  }

  /** Makes every backup taken so far recognisable as one. Call it before doing what a restore must not repeat. */
  readonly advance = groupCommit<void>(async () => {
    if (!this.#file) return;
    const { generation } = await this.#db
      .updateTable('database_identity')
      .set({ generation: sql`generation + 1` })
      .returning('generation')
      .executeTakeFirstOrThrow();
    // A failure leaves the mirror behind, which is safe, and must not stop a job.
    await writeMirror(this.#file, generation).catch(() => {});
  });

  /** After a move, `target` takes this database's place, and this one counts as a copy of it. */
  async handOverTo(target: CopyDetector): Promise<void> {
    const { current, isCopy } = await this.#inspect();
    const { current: moved } = await target.#inspect();
    await target.#insert(target.#db, isCopy ? { ...moved, location: ELSEWHERE } : moved);
    await this.#db.deleteFrom('database_identity').execute();
    await this.#insert(this.#db, { ...current, location: ELSEWHERE });
  }

  async #inspect(): Promise<{ stored?: Identity; current: Identity; isCopy: boolean }> {
    // The mirror is read first, because another process may be advancing both.
    const generation = this.#file ? Math.max(0, ...(await readMirror(this.#file))) : 0;
    const locations = await (this.#file ? fileLocations(this.#file) : postgresLocations(this.#db));
    const stored = await this.#db.selectFrom('database_identity').selectAll().executeTakeFirst();
    const hasMoved = stored ? !locations.includes(stored.location) : await this.#isNewerThanItsData();
    const isCopy = hasMoved || (stored?.generation ?? 0) < generation;
    return { stored, current: { id: 1, location: locations[0]!, generation }, isCopy };
  }

  async #isNewerThanItsData(): Promise<boolean> {
    const first = this.#db.selectFrom('migrations').where('version', '=', 1);
    if (this.#file) {
      const { applied_at } = await first.select('applied_at').executeTakeFirstOrThrow();
      return (await creationTimeMs(this.#file)) > applied_at + CLOCK_TOLERANCE_MS;
    }
    // One transaction created the table and this row. Loading a dump takes two.
    const isLoaded = sql<boolean>`not xmin = (select xmin from pg_attribute
      where attrelid = 'migrations'::regclass and attnum = 1)`;
    return (await first.select(isLoaded.as('isLoaded')).executeTakeFirstOrThrow()).isLoaded;
  }

  /** Returns false if another replica has just stored an identity. */
  async #insert(db: Kysely<IdentityTables>, identity: Identity): Promise<boolean> {
    const inserted = db
      .insertInto('database_identity')
      .values(identity)
      .onConflict((conflict) => conflict.doNothing());
    return (await inserted.returning('id').executeTakeFirst()) !== undefined;
  }
}

const ELSEWHERE = 'elsewhere';
const CLOCK_TOLERANCE_MS = 2000;

/** Zero if it is unknown. Node then reports the time of the last change instead, which touching the file reveals. */
async function creationTimeMs(file: string): Promise<number> {
  const { birthtimeMs, atime, mtime } = await stat(file);
  await utimes(file, atime, mtime).catch(() => {});
  return (await stat(file)).birthtimeMs === birthtimeMs ? birthtimeMs : 0;
}

/** The ways to identify a file, best first. Inode numbers are reused, and some file systems change them on mount. */
async function fileLocations(file: string): Promise<string[]> {
  const { birthtimeNs, ctimeNs, ino } = await stat(file, { bigint: true });
  const locations = [`created ${birthtimeNs}`, `inode ${ino}`];
  // Where the creation time is unknown, Node reports zero or the time of the last change.
  return birthtimeNs === 0n || birthtimeNs === ctimeNs ? locations.reverse() : locations;
}

/** A restart, a crash and a failover to a physical standby keep these ids. Loading a dump changes them. */
async function postgresLocations(db: Kysely<IdentityTables>): Promise<string[]> {
  const { rows } = await sql<{ ids: string; mayReadCluster: boolean }>`
    select oid || ' ' || 'database_identity'::regclass::oid as ids,
      has_function_privilege('pg_control_system()', 'execute') as "mayReadCluster"
    from pg_database where datname = current_database()`.execute(db);
  const { ids, mayReadCluster } = rows[0]!;
  if (!mayReadCluster) return [ids];
  const cluster = await sql<{
    id: string;
  }>`select system_identifier::text as id from pg_control_system()`.execute(db);
  return [`${cluster.rows[0]!.id} ${ids}`, ids];
}

/** The generation is a file's name, not its content, so that unpacking an old folder over this one keeps it. */
function mirrorFolder(databaseFile: string): string {
  return join(dirname(databaseFile), 'generation');
}

async function readMirror(databaseFile: string): Promise<number[]> {
  const names = await readdir(mirrorFolder(databaseFile)).catch(() => []);
  return names.map(Number).filter(Number.isInteger);
}

async function writeMirror(databaseFile: string, generation: number): Promise<void> {
  const folder = mirrorFolder(databaseFile);
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, String(generation)), '');
  for (const older of await readMirror(databaseFile))
    if (older < generation) await rm(join(folder, String(older)), { force: true });
}

export async function createIdentityTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('database_identity')
    .addColumn('id', 'integer', (column) => column.primaryKey())
    .addColumn('location', 'text', notNull)
    .addColumn('generation', 'bigint', notNull)
    .execute();
}
