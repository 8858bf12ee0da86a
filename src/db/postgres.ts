import { randomUUID } from 'node:crypto';
import { Kysely, PostgresDialect, type PostgresPoolClient } from 'kysely';
import pg from 'pg';
import { Failure } from '../core/errors.ts';
import { LocalSignals, withoutNul, type Database } from './database.ts';
import { groupCommit } from './group-commit.ts';
import { STORE_LIMITS } from './limits.ts';
import { MIGRATION_LOCK } from './migrate.ts';
import type { OutageCause, OutageReporter } from './outages.ts';
import { PostgresPool } from './postgres-pool.ts';

export async function openPostgres(databaseUrl: string, outages: OutageReporter): Promise<Database> {
  const schema = await chooseSchema(databaseUrl).catch(({ message, code }: NodeJS.ErrnoException) => {
    throw new Failure('UNAVAILABLE', `The PostgreSQL database cannot be opened: ${message || code}.`);
  });
  const types = new pg.TypeOverrides();
  // Return counts, sums and timestamps as numbers, as SQLite does.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  types.setTypeParser(pg.types.builtins.NUMERIC, Number);
  const pool = new PostgresPool(databaseUrl, { max: STORE_LIMITS.postgresConnections, schema, types });

  const db = new Kysely<unknown>({
    dialect: new PostgresDialect({
      pool: { connect: () => acquireClient(pool, outages), end: () => pool.end() },
    }),
  });
  const signals = new PostgresSignals(new PostgresPool(databaseUrl, { max: 1 }), pool);
  await signals.listen();
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => (closed ??= signals.close().then(() => pool.end()));
  return { kind: 'postgres', label: 'The PostgreSQL database', db, signals, close };
}

/**
 * The service's tables go in the session's schema, unless another program's tables were there first. Names such as
 * `migrations` and `jobs` could clash with those, so the service then uses a schema of its own.
 */
async function chooseSchema(databaseUrl: string): Promise<string | undefined> {
  const pool = new PostgresPool(databaseUrl, { max: 1 });
  try {
    const { rows } = await pool.query<{ current: string | null; tables: string[]; schemas: string[] }>(`
      select current_schema() as current,
        array(select tablename::text from pg_tables where schemaname = current_schema()) as tables,
        array(select nspname::text from pg_namespace) as schemas`);
    const { current, tables, schemas } = rows[0]!;
    if (current === null) throw new Error('no schema in its search_path exists');
    if (tables.includes('migrations') && tables.includes('kept_files')) return undefined;
    // Not `skillhost`: a schema with the user's name would become the other program's default.
    const own = `skillhost_${current}`;
    if (schemas.includes(own)) return own;
    if (tables.length === 0) return undefined;
    await pool.query(
      `select pg_advisory_xact_lock(${MIGRATION_LOCK}); create schema if not exists ${pg.escapeIdentifier(own)}`,
    );
    return own;
  } finally {
    await pool.end();
  }
}

/** Wraps a pooled client so that outages become `UNAVAILABLE` and a broken connection is discarded. */
async function acquireClient(pool: PostgresPool, outages: OutageReporter): Promise<PostgresPoolClient> {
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
  readonly #listeners: PostgresPool;
  readonly #notify: (payload: string) => Promise<void>;
  #client: pg.PoolClient | undefined;
  #reconnectTimer: NodeJS.Timeout | undefined;

  constructor(listeners: PostgresPool, pool: PostgresPool) {
    super();
    this.#listeners = listeners;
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
    const client = (this.#client = await this.#listeners.connect().catch(() => undefined));
    const reconnect = (): void => {
      if (this.#client !== client) return;
      this.#disconnect();
      if (this.#listeners.ending) return;
      this.#reconnectTimer = setTimeout(() => void this.listen(), STORE_LIMITS.retryMs);
    };
    if (!client || this.#listeners.ending) return reconnect();
    client.on('error', reconnect).on('notification', ({ payload = '' }) => {
      const [sender, topic = '', ...subject] = payload.split(' ');
      if (sender !== this.#sender) super.send(topic, subject.join(' '));
    });
    await client.query(`listen ${CHANNEL}`).catch(reconnect);
  }

  close(): Promise<void> {
    clearTimeout(this.#reconnectTimer);
    this.#disconnect();
    return this.#listeners.end();
  }

  #disconnect(): void {
    this.#client?.release(true);
    this.#client = undefined;
  }
}
