import { randomUUID } from 'node:crypto';
import { Kysely, PostgresDialect, type PostgresPoolClient } from 'kysely';
import pg from 'pg';
import { Failure } from '../core/errors.ts';
import { type Database, LocalSignals, withoutNul } from './database.ts';
import { groupCommit } from './group-commit.ts';
import { STORE_LIMITS } from './limits.ts';
import type { OutageCause, OutageReporter } from './outages.ts';

/** By SQLSTATE, or by its class. */
const FAULTS: Partial<Record<string, OutageCause>> = {
  '08': 'cut_off',
  '25006': 'read_only',
  '25P03': 'cut_off',
  '28': 'refused',
  '3D': 'refused',
  '40': 'busy',
  '42501': 'refused',
  '53': 'busy',
  '53100': 'full',
  '57': 'cut_off',
  '58': 'io',
};

export function connectionConfig(databaseUrl: string): pg.PoolConfig & { password?: never } {
  return {
    connectionString: databaseUrl,
    application_name: 'skillhost',
    max: STORE_LIMITS.postgresConnections,
    connectionTimeoutMillis: STORE_LIMITS.postgresConnectMs,
    query_timeout: STORE_LIMITS.postgresQueryMs,
    // A replica that freezes inside a transaction must not hold its row locks for ever.
    idle_in_transaction_session_timeout: STORE_LIMITS.postgresIdleTransactionMs,
    keepAlive: true,
  };
}

export async function openPostgres(databaseUrl: string, faults: OutageReporter): Promise<Database> {
  if (!/^postgres(ql)?:\/\//.test(databaseUrl))
    throw new Failure('UNAVAILABLE', 'The database URL must begin with postgres://.');
  const types = new pg.TypeOverrides();
  // As on SQLite, counts, sums and times are numbers.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  types.setTypeParser(pg.types.builtins.NUMERIC, Number);
  const config = connectionConfig(databaseUrl);
  const pool = new pg.Pool({ ...config, types });
  // A dropped connection fails the statement that next uses it; unheard, the event would end the process.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));

  const db = new Kysely<unknown>({
    dialect: new PostgresDialect({ pool: { connect: () => checkOut(pool, faults), end: () => pool.end() } }),
  });
  try {
    (await pool.connect()).release();
  } catch (error) {
    await pool.end();
    const { message, code } = error as NodeJS.ErrnoException;
    throw new Failure('UNAVAILABLE', `The PostgreSQL database cannot be opened: ${message || code}.`);
  }
  const signals = new PostgresSignals(config, pool);
  await signals.listen();
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => (closed ??= signals.close().then(() => pool.end()));
  return { kind: 'postgres', label: 'The PostgreSQL database', db, signals, close };
}

async function checkOut(pool: pg.Pool, faults: OutageReporter): Promise<PostgresPoolClient> {
  const client = await pool.connect().catch((error: unknown) => {
    throw faults.failure(pool.ending ? 'closed' : 'unreachable', error);
  });
  let broken: Failure | undefined;
  async function query(sql: string, parameters: readonly unknown[]): Promise<pg.QueryResult> {
    if (broken) throw broken;
    try {
      return await client.query(sql, parameters.map(withoutNul));
    } catch (error) {
      const fault = faultOf(error);
      if (!fault) throw error;
      throw (broken = faults.failure(fault, error));
    }
  }
  return { query, release: () => client.release(broken) } as unknown as PostgresPoolClient;
}

/** An error that the server did not send is one of the connection. */
function faultOf(error: unknown): OutageCause | undefined {
  if (!(error instanceof pg.DatabaseError)) return 'cut_off';
  const { code = '' } = error;
  return FAULTS[code] ?? FAULTS[code.slice(0, 2)];
}

const CHANNEL = 'skillhost';

/** Signals that also reach the other replicas, by LISTEN and NOTIFY. */
export class PostgresSignals extends LocalSignals {
  readonly #sender = randomUUID();
  readonly #config: pg.ClientConfig;
  readonly #notify: (payload: string) => Promise<void>;
  #client: pg.Client | undefined;
  #reconnect: NodeJS.Timeout | undefined;

  constructor(config: pg.ClientConfig, pool: pg.Pool) {
    super();
    this.#config = config;
    this.#notify = groupCommit(async (payloads: string[]) => {
      await pool.query('select pg_notify($1, payload) from unnest($2::text[]) payload', [CHANNEL, payloads]);
    });
  }

  override send(topic: string, subject = ''): void {
    super.send(topic, subject);
    this.#notify(`${this.#sender} ${topic} ${subject}`).catch(() => {});
  }

  /** Listens until closed, on a new connection whenever the last one drops. */
  async listen(): Promise<void> {
    const client = (this.#client = new pg.Client(this.#config));
    const startOver = (): void => {
      if (this.#client !== client) return;
      void this.close();
      this.#reconnect = setTimeout(() => void this.listen(), STORE_LIMITS.retryMs);
    };
    client.on('error', startOver).on('notification', ({ payload = '' }) => {
      const [sender, topic = '', ...subject] = payload.split(' ');
      if (sender !== this.#sender) super.send(topic, subject.join(' '));
    });
    await client
      .connect()
      .then(() => client.query(`listen ${CHANNEL}`))
      .catch(startOver);
  }

  async close(): Promise<void> {
    clearTimeout(this.#reconnect);
    const client = this.#client;
    this.#client = undefined;
    await client?.end();
  }
}
