import { setTimeout as sleep } from 'node:timers/promises';
import { createPostgresBackend, type Job, Queue, Worker } from 'bullmq';
import type { Telemetry } from '../core/telemetry.ts';
import { groupCommit } from '../db/group-commit.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { connectionConfig } from '../db/postgres.ts';
import { HEARTBEAT } from '../db/replica.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobRef } from './queries.ts';

const QUEUE = 'skillhost';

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
  // Debug level: the store already logs an outage, and BullMQ would repeat it several times a second.
  const logError = ({ message }: Error): void => log.debug({ detail: message }, 'the job queue failed');
  const connection = connectionConfig(databaseUrl);
  const queue = new Queue(
    QUEUE,
    { connection: { ...connection, max: 2, migrate: true } },
    createPostgresBackend,
  );
  queue.on('error', logError);
  await queue.waitUntilReady();

  const worker =
    deliver &&
    new Worker(
      QUEUE,
      ({ data }: Job<JobRef>) => deliver(data),
      {
        connection: { ...connection, max: JOB_LIMITS.workerConnections },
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
      const closed = Promise.all([worker?.close(), Promise.resolve(sent).then(() => queue.close())]);
      // The timeout is needed because closing blocks while the database is down.
      await Promise.race([closed, sleep(STORE_LIMITS.postgresConnectMs, undefined, { ref: false })]);
    },
  };
}
