import { setTimeout as sleep } from 'node:timers/promises';
import {
  createPostgresBackend,
  DEFAULT_SCHEMA,
  type Job,
  type PgPool,
  Queue,
  runMigrations,
  Worker,
} from 'bullmq';
import type { Telemetry } from '../core/telemetry.ts';
import { groupCommit } from '../db/group-commit.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { PostgresPool } from '../db/postgres-pool.ts';
import { HEARTBEAT } from '../db/replica.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobRef } from './queries.ts';

/** Delivers jobs to the replicas that run them. It may lose or duplicate a message; the job's row is what counts. */
export interface Broker {
  send(job: JobRef): void;
  close(): Promise<void>;
}

/**
 * BullMQ on PostgreSQL. A BullMQ job completes as soon as a replica's scheduler takes it, so BullMQ's locks are
 * short however long the skill runs, and its stall handling can only redeliver a message, never fail a job.
 */
export async function openBullMq(
  databaseUrl: string,
  deliver: ((job: JobRef) => Promise<void>) | undefined,
  log: Telemetry['log'],
): Promise<Broker> {
  let nextLogAt = 0;
  // During an outage, BullMQ fails several times a second.
  const logError = ({ message }: Error): void => {
    if (performance.now() < nextLogAt) return;
    nextLogAt = performance.now() + STORE_LIMITS.outageLogIntervalMs;
    log.error({ detail: message }, 'the job queue failed');
  };
  const name = await prepareQueue(databaseUrl);
  // BullMQ's own pool would set the schema in the startup message, which PgBouncer refuses.
  const connection: PgPool = new PostgresPool(databaseUrl, {
    max: JOB_LIMITS.brokerConnections,
    schema: DEFAULT_SCHEMA,
  });
  const queue = new Queue(name, { connection }, createPostgresBackend);
  queue.on('error', logError);
  await queue.waitUntilReady();

  const worker =
    deliver &&
    new Worker(
      name,
      ({ data }: Job<JobRef>) => deliver(data),
      {
        connection,
        concurrency: JOB_LIMITS.prefetch,
        lockDuration: HEARTBEAT.intervalMs * HEARTBEAT.maxMissed,
        stalledInterval: HEARTBEAT.intervalMs * 2,
        // BullMQ marks this as internal, but its default leaves jobs waiting for 15 s after an outage.
        runRetryDelay: STORE_LIMITS.retryMs,
      },
      createPostgresBackend,
    ).on('error', logError);
  await worker?.waitUntilReady();

  const add = groupCommit(async (jobs: JobRef[]) => {
    const opts = { removeOnComplete: true, removeOnFail: true };
    await queue.addBulk(jobs.map((data) => ({ name: 'job', data, opts: { ...opts, jobId: data.id } })));
  });
  let sent: Promise<void> | undefined;
  let open = true;
  return {
    send: (job) => void (open && (sent = add(job).catch(logError))),
    async close() {
      open = false;
      const closed = Promise.all([worker?.close(), Promise.resolve(sent).then(() => queue.close())]).then(
        () => connection.end(),
      );
      // The timeout is needed because closing blocks while the database is down.
      await Promise.race([closed, sleep(STORE_LIMITS.postgresConnectMs, undefined, { ref: false })]);
    },
  };
}

/** Creates BullMQ's tables, and returns the queue's name. Services in different schemas get different queues. */
async function prepareQueue(databaseUrl: string): Promise<string> {
  const pool = new PostgresPool(databaseUrl, { max: 1 });
  const client = await pool.connect();
  try {
    await runMigrations(client, DEFAULT_SCHEMA);
    const { rows } = await client.query<{ schema: string }>('select current_schema() as schema');
    return `skillhost-${encodeURIComponent(rows[0]!.schema)}`;
  } finally {
    client.release();
    await pool.end();
  }
}
