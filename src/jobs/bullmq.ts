import { setTimeout as sleep } from 'node:timers/promises';
import { createPostgresBackend, type Job, Queue, Worker } from 'bullmq';
import type { Telemetry } from '../core/telemetry.ts';
import { groupCommit } from '../db/group-commit.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { connectionConfig } from '../db/postgres.ts';
import { JOB_LIMITS } from './limits.ts';
import type { Ticket } from './queries.ts';
import type { Carrier } from './queue.ts';

const QUEUE = 'skillhost';

/**
 * BullMQ on PostgreSQL. Its part ends when a replica takes the ticket, so its locks are short however long a
 * job runs, and its handling of stalls can only repeat a ticket, never fail a job.
 */
export async function openBullCarrier(
  databaseUrl: string,
  deliver: ((ticket: Ticket) => Promise<void>) | undefined,
  log: Telemetry['log'],
): Promise<Carrier> {
  // The store reports an outage; BullMQ would repeat that several times a second.
  const report = ({ message }: Error): void => log.debug({ detail: message }, 'the job queue failed');
  const connection = connectionConfig(databaseUrl);
  const queue = new Queue(
    QUEUE,
    { connection: { ...connection, max: 2, migrate: true } },
    createPostgresBackend,
  );
  queue.on('error', report);
  await queue.waitUntilReady();

  const worker =
    deliver &&
    new Worker(
      QUEUE,
      ({ data }: Job<Ticket>) => deliver(data),
      {
        connection: { ...connection, max: JOB_LIMITS.workerConnections },
        concurrency: JOB_LIMITS.prefetch,
        lockDuration: STORE_LIMITS.beatMs * STORE_LIMITS.silentBeats,
        stalledInterval: STORE_LIMITS.beatMs * 2,
        // BullMQ marks this as internal, but its default leaves jobs waiting for 15 s after an outage.
        runRetryDelay: STORE_LIMITS.retryMs,
      },
      createPostgresBackend,
    ).on('error', report);
  await worker?.waitUntilReady();

  const add = groupCommit(async (tickets: Ticket[]) => {
    const opts = { removeOnComplete: true, removeOnFail: true };
    await queue.addBulk(tickets.map((data) => ({ name: 'job', data, opts: { ...opts, jobId: data.id } })));
  });
  let sent: Promise<void> | undefined;
  let open = true;
  return {
    send: (ticket) => void (open && (sent = add(ticket).catch(report))),
    async close() {
      open = false;
      const closed = Promise.all([worker?.close(), Promise.resolve(sent).then(() => queue.close())]);
      // With the database down, closing would wait for it to come back.
      await Promise.race([closed, sleep(STORE_LIMITS.postgresConnectMs, undefined, { ref: false })]);
    },
  };
}
