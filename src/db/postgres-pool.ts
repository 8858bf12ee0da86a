import { EventEmitter } from 'node:events';
import pg from 'pg';
import { messageOf } from '../core/errors.ts';
import { STORE_LIMITS } from './limits.ts';
import { connectionsOf } from './postgres-url.ts';

interface PoolOptions {
  max: number;
  /** The schema of unqualified names. Default: the session's own. */
  schema?: string;
  types?: pg.CustomTypesConfig;
}

/** A connection pool that tries each of a URL's hosts and TLS modes, starting with the last one that worked. */
export class PostgresPool extends EventEmitter {
  ending = false;
  readonly #pools: pg.Pool[];
  #preferred: pg.Pool;

  constructor(databaseUrl: string, { max, schema, types }: PoolOptions) {
    super();
    const connections = connectionsOf(databaseUrl);
    const hasSeveralServers = new Set(connections.map(serverOf)).size > 1;
    // These are statements, because PgBouncer refuses settings in the startup message.
    const onConnect = async (client: pg.ClientBase): Promise<void> => {
      if (schema) await client.query(`set search_path to ${pg.escapeIdentifier(schema)}`);
      // A replica that freezes inside a transaction must not hold its row locks forever.
      await client.query(
        `set idle_in_transaction_session_timeout = ${STORE_LIMITS.postgresIdleTransactionMs}`,
      );
      if (!hasSeveralServers) return;
      const { rows } = await client.query<{ transaction_read_only: string }>('show transaction_read_only');
      if (rows[0]?.transaction_read_only === 'on') throw new Error('the server is read-only');
    };
    const common = { max, types, onConnect, query_timeout: STORE_LIMITS.postgresQueryMs, keepAlive: true };
    this.#pools = connections.map((connection) =>
      // An unhandled error event would crash the process. The next statement on that connection fails instead.
      new pg.Pool({ ...connection, ...common })
        .on('error', () => {})
        .on('connect', (client) => client.on('error', () => {})),
    );
    this.#preferred = this.#pools[0]!;
  }

  async connect(): Promise<pg.PoolClient> {
    const failedServers = new Set<string>();
    const errors: unknown[] = [];
    for (const pool of new Set([this.#preferred, ...this.#pools])) {
      if (failedServers.has(serverOf(pool.options))) continue;
      try {
        const client = await pool.connect();
        this.#preferred = pool;
        return client;
      } catch (error) {
        errors.push(error);
        if (!dependsOnTls(error)) failedServers.add(serverOf(pool.options));
      }
    }
    throw errors.find((error) => !dependsOnTls(error)) ?? errors.at(-1);
  }

  async query<Row>(text: string, values?: readonly unknown[]): Promise<{ rows: Row[] }> {
    const client = await this.connect();
    try {
      const result = await client.query<Row & pg.QueryResultRow>(text, values as unknown[]);
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw error;
    }
  }

  async end(): Promise<void> {
    this.ending = true;
    await Promise.all(this.#pools.map((pool) => pool.end()));
  }
}

function serverOf({ host, port }: pg.ClientConfig): string {
  return `${host} ${port}`;
}

/** Whether the same server may accept the other kind of connection. A timeout must never turn TLS off. */
function dependsOnTls(error: unknown): boolean {
  return /\b(SSL|TLS)|certificate|pg_hba\.conf/.test(messageOf(error));
}
