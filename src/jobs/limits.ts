import { DAY_MS, HOUR_MS, MB } from '../core/units.ts';

export const JOB_LIMITS = {
  /** Jobs that wait, on all replicas together, and the size of their inputs and files. */
  backlog: 10_000,
  backlogBytes: 512 * MB,
  /** Workers that jobs may occupy in one process. The rest of the pool stays free for synchronous calls. */
  concurrency: 16,
  /** This part of them is kept for skills with no job running, so that long jobs cannot shut those out. */
  reservedShare: 1 / 4,
  /** The most jobs that count as sharing one worker. */
  sharing: 64,
  /** Jobs quicker than this are lined up in a worker, a few at a time. */
  quickMs: 5,
  quickSharing: 4,
  /** An idempotent job that keeps being interrupted may be the cause. */
  runs: 5,
  idempotencyKeyLength: 255,
  /** A key is honoured this long, even if its result had to make room. */
  keysMs: DAY_MS,
  /** Finished jobs with their events. Past either limit, the oldest are deleted. */
  resultsMs: 7 * DAY_MS,
  resultsBytes: 1024 * MB,
  /** Results of `record: false` skills, which stay in memory. */
  unrecordedResultsMs: HOUR_MS,
  unrecordedResultsBytes: 64 * MB,
  /** For each run. Past it, log lines are dropped and progress is kept once in a while. */
  eventsOfAType: 1000,
  lateProgressMs: 1000,
  /** A longer log line or progress message is cut. */
  eventMessageLength: 2000,
  eventsPerRead: 200,
  /** Open event streams in one process; then `OVERLOADED`. */
  followers: 1000,
  /** A longer `?wait=` counts as this. */
  longestWaitMs: 60_000,
  /** How long a cancellation waits to report that the job has stopped. */
  cancelWaitMs: 5000,
  /** Between comments on a quiet event stream. */
  heartbeatMs: 10_000,
  /** How often the store is asked for what no signal announced. */
  pollMs: 1000,
  /** In polls: a busy replica still looks for overlooked jobs, and old results are deleted. */
  pollsPerSweep: 30,
  offeredPerPoll: 2000,
  /** A job that is still queued after this long is taken by a replica with room, or sent to BullMQ again. */
  redeliverAfterMs: 3000,
  /** Jobs that a replica takes from BullMQ ahead of having room for them. */
  prefetch: 16,
  /** Of BullMQ's worker to PostgreSQL. */
  workerConnections: 8,
} as const;
