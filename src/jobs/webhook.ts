import { createHmac, randomUUID } from 'node:crypto';
import type { Kysely } from 'kysely';
import { Counter } from 'prom-client';
import { keysIn } from '../auth/keys.ts';
import { messageOf } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { inGroups } from '../db/group-commit.ts';
import type { Store } from '../db/store.ts';
import { WEBHOOK_LIMITS } from './limits.ts';
import type { JobTables, WebhookRow } from './tables.ts';

const URL_VARIABLE = 'SKILLHOST_WEBHOOK_URL';
const SECRET_VARIABLE = 'SKILLHOST_WEBHOOK_SECRET';

/**
 * Announces events to the operator's URL, in the Standard Webhooks format. An event is stored in the transaction
 * that causes it, and any replica delivers it, at least once.
 */
export class Webhook {
  readonly #db: Kysely<JobTables>;
  readonly #env: NodeJS.ProcessEnv;
  readonly #log: Telemetry['log'];
  readonly #deliveries: Counter<'result'>;

  /** Throws if the variables are set wrongly. */
  constructor(store: Store, env: NodeJS.ProcessEnv, { log, metrics }: Telemetry) {
    checkVariables(env);
    this.#db = store.tables();
    this.#env = env;
    this.#log = log;
    this.#deliveries = new Counter({
      name: 'skillhost_webhook_deliveries_total',
      help: 'Attempts to deliver a webhook event.',
      labelNames: ['result'],
      registers: [metrics],
    });
  }

  async add(trx: Kysely<JobTables>, events: { type: string; data: object }[]): Promise<void> {
    if (!this.#env[URL_VARIABLE]) return;
    const now = new Date();
    const rows = events.map(({ type, data }) => ({
      id: `msg_${randomUUID()}`,
      body: stringifyJson({ type, timestamp: now.toISOString(), data }),
      attempts: 0,
      due_at: now.getTime(),
    }));
    for (const group of inGroups(rows)) await trx.insertInto('webhook_events').values(group).execute();
  }

  /** Sends the events that are due. A failure ends the round, to spare a receiver that is down. */
  async deliver(): Promise<void> {
    while (this.#env[URL_VARIABLE]) {
      const delivered = await Promise.all((await this.#claim()).map((event) => this.#attempt(event)));
      if (delivered.length === 0 || delivered.includes(false)) return;
    }
  }

  /** Postpones the events, so that another replica sends them only if this one dies meanwhile. */
  async #claim(): Promise<WebhookRow[]> {
    const now = Date.now();
    const due = await this.#db
      .selectFrom('webhook_events')
      .select('id')
      .where('due_at', '<=', now)
      .orderBy('due_at')
      .limit(WEBHOOK_LIMITS.concurrency)
      .execute();
    if (due.length === 0) return [];
    return this.#db
      .updateTable('webhook_events')
      .set({ due_at: now + 2 * WEBHOOK_LIMITS.timeoutMs })
      .where(
        'id',
        'in',
        due.map(({ id }) => id),
      )
      .where('due_at', '<=', now)
      .returningAll()
      .execute();
  }

  async #attempt(event: WebhookRow): Promise<boolean> {
    const { id } = event;
    const attempts = event.attempts + 1;
    const reason = await this.#send(event).catch((error: Error) => messageOf(error.cause ?? error));
    const result = !reason ? 'delivered' : attempts < WEBHOOK_LIMITS.attempts ? 'failed' : 'dropped';
    this.#deliveries.inc({ result });
    if (reason) this.#log.warn({ id, attempts, reason }, `webhook event ${result}`);
    if (result === 'failed') {
      const delayMs = Math.min(
        WEBHOOK_LIMITS.firstRetryMs * 2 ** event.attempts,
        WEBHOOK_LIMITS.longestRetryMs,
      );
      const retry = this.#db.updateTable('webhook_events').set({ attempts, due_at: Date.now() + delayMs });
      await retry.where('id', '=', id).execute();
    } else await this.#db.deleteFrom('webhook_events').where('id', '=', id).execute();
    return !reason;
  }

  /** Returns the reason if the receiver did not accept the event. */
  async #send({ id, body }: WebhookRow): Promise<string | undefined> {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const signatures = keysIn(this.#env, SECRET_VARIABLE).map((secret) => {
      const key = secret.startsWith('whsec_') ? Buffer.from(secret.slice('whsec_'.length), 'base64') : secret;
      return `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`;
    });
    const response = await fetch(this.#env[URL_VARIABLE]!, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        'webhook-id': id,
        'webhook-timestamp': timestamp,
        'webhook-signature': signatures.join(' '),
      },
      body,
      redirect: 'manual',
      signal: AbortSignal.timeout(WEBHOOK_LIMITS.timeoutMs),
    });
    await response.body?.cancel();
    return response.ok ? undefined : `status ${response.status}`;
  }
}

function checkVariables(env: NodeJS.ProcessEnv): void {
  const url = env[URL_VARIABLE];
  if (!url) return;
  if (!/^https?:\/\/[^/@]+(?:\/|$)/.test(url) || !URL.canParse(url))
    throw new Error(`${URL_VARIABLE} must be an http or https URL without a user name.`);
  if (keysIn(env, SECRET_VARIABLE).length === 0)
    throw new Error(`${URL_VARIABLE} needs ${SECRET_VARIABLE}, which signs each request.`);
}
