import type { DatabaseConnection, Driver, QueryResult } from 'kysely';
import type { SqliteThread } from './thread.ts';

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
