import { accessSync, constants, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Kysely, SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler } from 'kysely';
import { Failure, messageOf } from '../../core/errors.ts';
import type { Database } from '../database.ts';
import type { Faults } from '../faults.ts';
import { STORE_LIMITS } from '../limits.ts';
import { LocalSignals } from '../signals.ts';
import { ThreadDriver } from './driver.ts';
import { SqliteThread } from './thread.ts';

export function databaseFile(dataDir: string): string {
  return join(resolve(dataDir), 'skillhost.db');
}

export async function openSqlite(dataDir: string, faults: Faults): Promise<Database> {
  const label = `The data folder ${resolve(dataDir)}`;
  const file = databaseFile(dataDir);
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    accessSync(dataDir, constants.W_OK);
    // SQLite would make it readable to all, and gives its other files the same mode.
    if (!existsSync(file)) writeFileSync(file, '', { flag: 'a', mode: 0o600 });
    accessSync(file, constants.R_OK | constants.W_OK);
  } catch (error) {
    const advice = 'Make it writable for this user, or name another with --data.';
    throw new Failure('UNAVAILABLE', `${label} cannot be written (${messageOf(error)}). ${advice}`);
  }

  const thread = new SqliteThread(file, faults);
  try {
    await configure(thread);
  } catch (error) {
    await thread.close();
    throw new Failure('UNAVAILABLE', `${label} cannot be opened. ${messageOf(error)}`);
  }
  const db = new Kysely<unknown>({
    dialect: {
      createDriver: () => new ThreadDriver(thread),
      createAdapter: () => new SqliteAdapter(),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createIntrospector: (db) => new SqliteIntrospector(db),
    },
  });
  return { kind: 'sqlite', label, db, signals: new LocalSignals(), close: () => thread.close() };
}

async function configure(thread: SqliteThread): Promise<void> {
  await thread.run('pragma synchronous = full');

  await thread.run(`pragma journal_size_limit = ${STORE_LIMITS.sqliteLogBytes}`);
  // The journal mode is written into the file, so only a new one gets it: a newer release's stays as it is.
  if ((await thread.run('select 1 from sqlite_master limit 1')).rows.length > 0) return;
  // SQLite does not wait here for another process that is making the same switch.
  for (let triesLeft = 20; ; triesLeft--) {
    try {
      return void (await thread.run('pragma journal_mode = wal'));
    } catch (error) {
      if (triesLeft === 0) throw error;
      await sleep(25);
    }
  }
}
