import { Worker } from 'node:worker_threads';
import type { QueryResult } from 'kysely';
import { builtFile } from '../../core/package-files.ts';
import { withoutNul } from '../database.ts';
import type { Fault, Faults } from '../faults.ts';
import type { Answer, ThreadMessage } from './protocol.ts';

/** By SQLite's primary result code. */
const FAULTS: Partial<Record<number, Fault>> = {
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
  readonly #faults: Faults;
  readonly #unanswered: ((answer: Answer | undefined) => void)[] = [];
  readonly #exited: Promise<void>;
  #ended: { fault: Fault; error: unknown } | undefined;

  constructor(file: string, faults: Faults) {
    this.#faults = faults;
    this.#worker = new Worker(builtFile('store/sqlite/thread.js'), { workerData: file, execArgv: [] });
    this.#worker.on('message', (answer: Answer) => {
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
      : await new Promise<Answer | undefined>((settle) => {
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
