import { randomUUID } from 'node:crypto';
import { Kysely, PostgresDialect, type PostgresPoolClient } from 'kysely';
import pg from 'pg';
import { Failure } from '../core/errors.ts';
import { LocalSignals, withoutNul, type Database } from './database.ts';
import { groupCommit } from './group-commit.ts';
import { STORE_LIMITS } from './limits.ts';
import type { OutageCause, OutageReporter } from './outages.ts';

export async function openPostgres(databaseUrl: string, outages: OutageReporter): Promise<Database> {
  if (!/^postgres(ql)?:\/\//.test(databaseUrl))
    throw new Failure('UNAVAILABLE', 'The database URL must begin with postgres://.');
  const types = new pg.TypeOverrides();
  // Return counts, sums and timestamps as numbers, as SQLite does.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  types.setTypeParser(pg.types.builtins.NUMERIC, Number);
  const config = connectionConfig(databaseUrl);
  const pool = new pg.Pool({ ...config, types });
  // An unhandled error event would crash the process. The next statement on that connection fails instead.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));

  const db = new Kysely<unknown>({
    dialect: new PostgresDialect({
      pool: { connect: () => acquireClient(pool, outages), end: () => pool.end() },
    }),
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

export function connectionConfig(databaseUrl: string): pg.PoolConfig & { password?: never } {
  return {
    connectionString: databaseUrl,
    application_name: 'skillhost',
    max: STORE_LIMITS.postgresConnections,
    connectionTimeoutMillis: STORE_LIMITS.postgresConnectMs,
    query_timeout: STORE_LIMITS.postgresQueryMs,
    // A replica that freezes inside a transaction must not hold its row locks forever.
    idle_in_transaction_session_timeout: STORE_LIMITS.postgresIdleTransactionMs,
    keepAlive: true,
  };
}

/** Wraps a pooled client so that outages become `UNAVAILABLE` and a broken connection is discarded. */
async function acquireClient(pool: pg.Pool, outages: OutageReporter): Promise<PostgresPoolClient> {
  const client = await pool.connect().catch((error: unknown) => {
    throw outages.report(pool.ending ? 'closed' : 'unreachable', error);
  });
  let broken: Failure | undefined;
  async function query(sql: string, parameters: readonly unknown[]): Promise<pg.QueryResult> {
    if (broken) throw broken;
    try {
      return await client.query(sql, parameters.map(withoutNul));
    } catch (error) {
      const cause = outageCause(error);
      if (!cause) throw error;
      throw (broken = outages.report(cause, error));
    }
  }
  return { query, release: () => client.release(broken) } as unknown as PostgresPoolClient;
}

/** Keyed by SQLSTATE code, or by its two-character class. */
const OUTAGE_CAUSES: Partial<Record<string, OutageCause>> = {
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

function outageCause(error: unknown): OutageCause | undefined {
  // An error that did not come from the server is a connection error.
  if (!(error instanceof pg.DatabaseError)) return 'cut_off';
  const { code = '' } = error;
  return OUTAGE_CAUSES[code] ?? OUTAGE_CAUSES[code.slice(0, 2)];
}

const CHANNEL = 'skillhost';

/** Signals that also reach the other replicas, through LISTEN and NOTIFY. */
class PostgresSignals extends LocalSignals {
  readonly #sender = randomUUID();
  readonly #config: pg.ClientConfig;
  readonly #notify: (payload: string) => Promise<void>;
  #client: pg.Client | undefined;
  #reconnectTimer: NodeJS.Timeout | undefined;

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

  /** Listens until closed, and reconnects whenever the connection drops. */
  async listen(): Promise<void> {
    const client = (this.#client = new pg.Client(this.#config));
    const reconnect = (): void => {
      if (this.#client !== client) return;
      void this.close();
      this.#reconnectTimer = setTimeout(() => void this.listen(), STORE_LIMITS.retryMs);
    };
    client.on('error', reconnect).on('notification', ({ payload = '' }) => {
      const [sender, topic = '', ...subject] = payload.split(' ');
      if (sender !== this.#sender) super.send(topic, subject.join(' '));
    });
    await client
      .connect()
      .then(() => client.query(`listen ${CHANNEL}`))
      .catch(reconnect);
  }

  async close(): Promise<void> {
    clearTimeout(this.#reconnectTimer);
    const client = this.#client;
    this.#client = undefined;
    await client?.end();
  }
}
