import { accessSync, constants, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import {
  type DatabaseConnection,
  type Driver,
  Kysely,
  type QueryResult,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from 'kysely';
import { Failure, messageOf } from '../core/errors.ts';
import { builtFile } from '../core/files.ts';
import { type Database, LocalSignals, withoutNul } from './database.ts';
import { STORE_LIMITS } from './limits.ts';
import type { OutageCause, OutageReporter } from './outages.ts';

export function databaseFile(dataDir: string): string {
  return join(resolve(dataDir), 'skillhost.db');
}

export async function openSqlite(dataDir: string, faults: OutageReporter): Promise<Database> {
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

/**
 * Kysely's own SQLite driver is synchronous. This one sends statements to the thread without waiting for
 * earlier answers, and holds others back only while a transaction is open.
 */
export class ThreadDriver implements Driver {
  readonly #thread: SqliteThread;
  #inTransaction: DatabaseConnection | undefined;
  readonly #heldBack: (() => void)[] = [];

  constructor(thread: SqliteThread) {
    this.#thread = thread;
  }

  async init(): Promise<void> {}

  acquireConnection(): Promise<DatabaseConnection> {
    const connection: DatabaseConnection = {
      executeQuery: ({ sql, parameters }) =>
        this.#inTurn(connection, () => this.#thread.run(sql, parameters)),
      streamQuery: () => {
        throw new Error('The store does not stream.');
      },
    };
    return Promise.resolve(connection);
  }

  async beginTransaction(connection: DatabaseConnection): Promise<void> {
    await this.#inTurn(connection, () => {
      this.#inTransaction = connection;
      // Taking the write lock later, after a read, fails at once if another process has written since.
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
    if (this.#inTransaction === connection) this.#inTransaction = undefined;
    while (!this.#inTransaction && this.#heldBack.length > 0) this.#heldBack.shift()?.();
    return Promise.resolve();
  }

  destroy(): Promise<void> {
    return this.#thread.close();
  }

  #inTurn<Row>(
    connection: DatabaseConnection,
    send: () => Promise<QueryResult<Row>>,
  ): Promise<QueryResult<Row>> {
    if (!this.#inTransaction || this.#inTransaction === connection) return send();
    return new Promise((resolve) => this.#heldBack.push(() => resolve(send())));
  }
}

/** By SQLite's primary result code. */
const FAULTS: Partial<Record<number, OutageCause>> = {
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

/** The one connection to the database file. Statements run in the order they were sent. */
export class SqliteThread {
  readonly #worker: Worker;
  readonly #faults: OutageReporter;
  readonly #unanswered: ((answer: StatementResult | undefined) => void)[] = [];
  readonly #exited: Promise<void>;
  #ended: { fault: OutageCause; error: unknown } | undefined;

  constructor(file: string, faults: OutageReporter) {
    this.#faults = faults;
    this.#worker = new Worker(builtFile('db/sqlite-thread.js'), { workerData: file, execArgv: [] });
    this.#worker.on('message', (answer: StatementResult) => {
      this.#unanswered.shift()?.(answer);
      if (this.#unanswered.length === 0 && !this.#ended) this.#worker.unref();
    });
    this.#worker.on('error', (error) => (this.#ended = { fault: 'io', error }));
    this.#exited = new Promise((resolve) => this.#worker.once('exit', resolve)).then(() => {
      for (const settle of this.#unanswered.splice(0)) settle(undefined);
    });
  }

  async run<Row>(sql: string, parameters: readonly unknown[] = []): Promise<QueryResult<Row>> {
    const answer = this.#ended
      ? undefined
      : await new Promise<StatementResult | undefined>((settle) => {
          this.#send({ sql, parameters: parameters.map(toSqlite) });
          this.#unanswered.push(settle);
        });
    if (!answer) throw this.#faults.failure(this.#ended?.fault ?? 'io', this.#ended?.error);
    if ('code' in answer) {
      const fault = FAULTS[answer.code];
      throw fault ? this.#faults.failure(fault, answer.message) : new Error(answer.message);
    }
    for (const row of answer.rows)
      for (const column in row)
        if (row[column] instanceof ArrayBuffer) row[column] = Buffer.from(row[column]);
    return { rows: answer.rows as Row[], numAffectedRows: BigInt(answer.changes ?? answer.rows.length) };
  }

  close(): Promise<void> {
    if (!this.#ended) this.#send('close');
    this.#ended ??= { fault: 'closed', error: 'closed' };
    return this.#exited;
  }

  #send(message: ThreadMessage): void {
    this.#worker.postMessage(message);
    this.#worker.ref();
  }
}

function toSqlite(parameter: unknown): unknown {
  // A view would take its whole underlying buffer across to the thread.
  if (parameter instanceof Uint8Array) return new Uint8Array(parameter);
  if (parameter === null || ['string', 'number', 'bigint'].includes(typeof parameter))
    return withoutNul(parameter);
  // libsql aborts the whole process on anything else.
  throw new TypeError(`A ${typeof parameter} cannot be stored.`);
}

export interface Statement {
  sql: string;
  parameters: unknown[];
}

/** The thread answers each statement in turn. `code` is SQLite's primary result code. */
export type StatementResult =
  { rows: Record<string, unknown>[]; changes?: number } | { code: number; message: string };

export type ThreadMessage = Statement | 'close';
