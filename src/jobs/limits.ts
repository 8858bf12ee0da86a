import { DAY_MS, HOUR_MS, MB } from '../core/units.ts';

export const JOB_LIMITS = {
  /** One caller's queued and waiting jobs across all replicas, and the stored size of their inputs and files. */
  backlog: 10_000,
  backlogBytes: 512 * MB,
  /** Workers that jobs may occupy in one process. The rest of the pool stays free for synchronous calls. */
  concurrency: 16,
  /** The fraction of those workers reserved for a caller's first job of a skill, so long jobs cannot starve it. */
  reservedShare: 1 / 4,
  /** The most jobs that count as sharing one worker. */
  jobsPerWorker: 64,
  /** Jobs faster than this are pipelined to a worker, `fastJobsPerWorker` at a time. */
  fastJobMs: 5,
  fastJobsPerWorker: 4,
  /** Interrupted runs in a row in which no step finished. The job itself may be causing the crashes. */
  runs: 5,
  /** The results of one job's steps, as JSON text. */
  stepCharacters: 256 * MB,
  /** A page of approvals ends early once their inputs reach this size. */
  approvalPageBytes: 8 * MB,
  approvalCommentLength: 2000,
  /** Each run goes through all of a job's steps. With more approvals pending, one run a poll serves many decisions. */
  pendingForImmediateRun: 16,
  idempotencyKeyLength: 255,
  /** An idempotency key is remembered this long, even if its result was evicted. */
  keysMs: DAY_MS,
  /** Finished jobs and their events. Above the size, the oldest of the callers that hold the most are deleted. */
  resultsMs: 7 * DAY_MS,
  resultsBytes: 1024 * MB,
  /** Results of `record: false` skills, which are kept in memory only. */
  unrecordedResultsMs: HOUR_MS,
  unrecordedResultsBytes: 64 * MB,
  /** How often a shutdown checks whether those results have been fetched. */
  unreadCheckMs: 50,
  /** Per run. Beyond it, log lines are dropped and progress is stored once every `throttledProgressMs`. */
  eventsPerType: 1000,
  throttledProgressMs: 1000,
  /** A longer log line or progress message is truncated. */
  eventMessageLength: 2000,
  eventsPerRead: 200,
  /** One caller's open event streams in one process. Further requests get `OVERLOADED`. */
  eventStreams: 1000,
  /** The cap on `?wait=`. */
  longestWaitMs: 60_000,
  /** How long a cancel request waits for the job to stop before it responds. */
  cancelWaitMs: 5000,
  /** The interval between keep-alive comments on an event stream. */
  heartbeatMs: 10_000,
  /** How often the database is polled, in case a notification was missed. */
  pollMs: 1000,
  /** Every this many polls, old results are deleted and a replica rereads the queues that it has jobs from. */
  pollsPerSweep: 30,
  jobsPerPoll: 2000,
  /** A job still queued after this long is taken from the database, without waiting for BullMQ. */
  redeliverAfterMs: 3000,
  /** Jobs that a replica takes from BullMQ before it has capacity to run them. */
  prefetch: 16,
  /** BullMQ's PostgreSQL connections. With the store's, they fill PgBouncer's default pool of 20. */
  brokerConnections: 9,
} as const;

export const WEBHOOK_LIMITS = {
  timeoutMs: 10_000,
  concurrency: 8,
  /** The delay doubles after each attempt, so these cover about a day. */
  attempts: 36,
  firstRetryMs: 1000,
  longestRetryMs: HOUR_MS,
} as const;
