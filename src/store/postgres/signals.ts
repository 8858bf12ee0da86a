import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { inGroups } from '../group-commit.ts';
import { STORE_LIMITS } from '../limits.ts';
import { LocalSignals } from '../signals.ts';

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
    this.#notify = inGroups(async (payloads: string[]) => {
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
