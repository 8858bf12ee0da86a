import { accessSync, constants, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import {
  Kysely,
  sql,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
  type DatabaseConnection,
  type Driver,
  type QueryResult,
} from 'kysely';
import { Failure, messageOf } from '../core/errors.ts';
import { builtFile } from '../core/files.ts';
import { LocalSignals, withoutNul, type Database } from './database.ts';
import { STORE_LIMITS } from './limits.ts';
import type { OutageCause, OutageReporter } from './outages.ts';
import type { StatementResult, ThreadMessage } from './sqlite-thread.entry.ts';

export async function openSqlite(dataDir: string, outages: OutageReporter): Promise<Database> {
  const label = `The data folder ${resolve(dataDir)}`;
  const file = databaseFile(dataDir);
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    accessSync(dataDir, constants.W_OK);
    // SQLite would create the file world-readable. Its WAL and shared-memory files inherit this mode.
    if (!existsSync(file)) writeFileSync(file, '', { flag: 'a', mode: 0o600 });
    accessSync(file, constants.R_OK | constants.W_OK);
  } catch (error) {
    const advice = 'Make it writable for this user, or choose another with --data.';
    throw new Failure('UNAVAILABLE', `${label} cannot be written (${messageOf(error)}). ${advice}`);
  }

  const thread = new SqliteThread(file, outages);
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
  return {
    kind: 'sqlite',
    label,
    file,
    db,
    signals: new LocalSignals(),
    reclaimSpace: () => reclaimSpace(db),
    close: () => thread.close(),
  };
}

export function databaseFile(dataDir: string): string {
  return join(resolve(dataDir), 'skillhost.db');
}

async function configure(thread: SqliteThread): Promise<void> {
  await thread.run('pragma synchronous = full');
  await thread.run(`pragma journal_size_limit = ${STORE_LIMITS.sqliteLogBytes}`);
  // The journal mode is stored in the file. Set it only on a new file, so a newer release's file is not modified.
  if ((await thread.run('select 1 from sqlite_master limit 1')).rows.length > 0) return;
  // The busy timeout does not apply while another process is also switching to WAL, so retry.
  for (let attemptsLeft = 20; ; attemptsLeft--) {
    try {
      await thread.run('pragma auto_vacuum = incremental');
      return void (await thread.run('pragma journal_mode = wal'));
    } catch (error) {
      if (attemptsLeft === 0) throw error;
      await sleep(25);
    }
  }
}

async function reclaimSpace(db: Kysely<unknown>): Promise<void> {
  const { rows } = await sql<Record<'freelist_count' | 'page_count' | 'page_size' | 'auto_vacuum', number>>`
    select * from pragma_freelist_count, pragma_page_count, pragma_page_size, pragma_auto_vacuum`.execute(db);
  const { freelist_count: free, page_count: total, page_size, auto_vacuum } = rows[0]!;
  const step = STORE_LIMITS.sqliteFreeBytes / page_size;
  if (free < step || free < total * STORE_LIMITS.sqliteFreeShare) return;
  if (auto_vacuum) {
    // In steps, so that other statements run in between.
    for (let left = free; left > 0; left -= step)
      await sql`pragma incremental_vacuum(${sql.lit(step)})`.execute(db);
  } else if (free > total / 2) {
    // A file created without `auto_vacuum` must be rewritten once. That blocks writes, so it waits until it pays.
    await sql`pragma auto_vacuum = incremental`.execute(db);
    await sql`vacuum`.execute(db);
  } else return;
  // The file shrinks when the write-ahead log is copied into it.
  await sql`pragma wal_checkpoint(passive)`.execute(db);
}

/**
 * An asynchronous replacement for Kysely's synchronous SQLite driver. It pipelines statements to the thread,
 * and queues those of other connections only while a transaction is open.
 */
class ThreadDriver implements Driver {
  readonly #thread: SqliteThread;
  #transactionOwner: DatabaseConnection | undefined;
  readonly #queued: (() => void)[] = [];

  constructor(thread: SqliteThread) {
    this.#thread = thread;
  }

  async init(): Promise<void> {}

  acquireConnection(): Promise<DatabaseConnection> {
    const connection: DatabaseConnection = {
      executeQuery: ({ sql, parameters }) =>
        this.#sendOrQueue(connection, () => this.#thread.run(sql, parameters)),
      streamQuery: () => {
        throw new Error('The SQLite driver does not support streaming.');
      },
    };
    return Promise.resolve(connection);
  }

  async beginTransaction(connection: DatabaseConnection): Promise<void> {
    await this.#sendOrQueue(connection, () => {
      this.#transactionOwner = connection;
      // Take the write lock now. Upgrading from a read lock fails if another process has written in between.
      return this.#thread.run('begin immediate');
    });
  }

  async commitTransaction(): Promise<void> {
    await this.#thread.run('commit');
  }

  async rollbackTransaction(): Promise<void> {
    await this.#thread.run('rollback');
  }

  releaseConnection(connection: DatabaseConnection): Promise<void> {
    if (this.#transactionOwner === connection) this.#transactionOwner = undefined;
    while (!this.#transactionOwner && this.#queued.length > 0) this.#queued.shift()?.();
    return Promise.resolve();
  }

  destroy(): Promise<void> {
    return this.#thread.close();
  }

  #sendOrQueue<Row>(
    connection: DatabaseConnection,
    send: () => Promise<QueryResult<Row>>,
  ): Promise<QueryResult<Row>> {
    if (!this.#transactionOwner || this.#transactionOwner === connection) return send();
    return new Promise((resolve) => this.#queued.push(() => resolve(send())));
  }
}

/** Keyed by SQLite's primary result code. */
const OUTAGE_CAUSES: Partial<Record<number, OutageCause>> = {
  3: 'read_only',
  5: 'busy',
  6: 'busy',
  8: 'read_only',
  10: 'io',
  11: 'damaged',
  13: 'full',
  14: 'io',
  26: 'damaged',
};

/** The worker thread that owns the only connection to the file. Statements run in the order they were sent. */
class SqliteThread {
  readonly #worker: Worker;
  readonly #outages: OutageReporter;
  readonly #pending: ((result: StatementResult | undefined) => void)[] = [];
  readonly #exited: Promise<void>;
  #stopped: { cause: OutageCause; error: unknown } | undefined;

  constructor(file: string, outages: OutageReporter) {
    this.#outages = outages;
    this.#worker = new Worker(builtFile('db/sqlite-thread.js'), { workerData: file, execArgv: [] });
    this.#worker.on('message', (result: StatementResult) => {
      this.#pending.shift()?.(result);
      if (this.#pending.length === 0 && !this.#stopped) this.#worker.unref();
    });
    this.#worker.on('error', (error) => (this.#stopped = { cause: 'io', error }));
    this.#exited = new Promise((resolve) => this.#worker.once('exit', resolve)).then(() => {
      for (const settle of this.#pending.splice(0)) settle(undefined);
    });
  }

  async run<Row>(sql: string, parameters: readonly unknown[] = []): Promise<QueryResult<Row>> {
    const result = this.#stopped
      ? undefined
      : await new Promise<StatementResult | undefined>((settle) => {
          this.#send({ sql, parameters: parameters.map(toSqliteValue) });
          this.#pending.push(settle);
        });
    if (!result) throw this.#outages.report(this.#stopped?.cause ?? 'io', this.#stopped?.error);
    if ('code' in result) {
      const cause = OUTAGE_CAUSES[result.code];
      throw cause ? this.#outages.report(cause, result.message) : new Error(result.message);
    }
    for (const row of result.rows)
      for (const column in row)
        if (row[column] instanceof ArrayBuffer) row[column] = Buffer.from(row[column]);
    return { rows: result.rows as Row[], numAffectedRows: BigInt(result.changes ?? result.rows.length) };
  }

  close(): Promise<void> {
    if (!this.#stopped) this.#send('close');
    this.#stopped ??= { cause: 'closed', error: 'closed' };
    return this.#exited;
  }

  #send(message: ThreadMessage): void {
    this.#worker.postMessage(message);
    this.#worker.ref();
  }
}

function toSqliteValue(parameter: unknown): unknown {
  // Copy a view, because posting it would send its whole underlying buffer to the thread.
  if (parameter instanceof Uint8Array) return new Uint8Array(parameter);
  if (parameter === null || ['string', 'number', 'bigint'].includes(typeof parameter))
    return withoutNul(parameter);
  // libsql aborts the whole process on any other type.
  throw new TypeError(`A ${typeof parameter} cannot be stored.`);
}
