import { DAY_MS, MB } from '../core/units.ts';

export const STORE_LIMITS = {
  /** How long a write waits for another process that shares the data folder. */
  sqliteBusyMs: 10_000,
  /** What the write-ahead log shrinks to after a large write. */
  sqliteLogBytes: 16 * MB,
  /** Prepared statements that the SQLite thread holds on to. */
  sqliteStatements: 200,
  /** Of one replica, besides one that listens and BullMQ's. */
  postgresConnections: 10,
  postgresConnectMs: 3000,
  /** A database that has gone silent counts as down after this long. */
  postgresQueryMs: 10_000,
  postgresIdleTransactionMs: 60_000,
  /** Between tries, for what must outlast an outage. */
  retryMs: 250,
  /** An outage is logged this often, not once for each statement. */
  faultLogIntervalMs: 10_000,
  /** Rows in one statement: both databases cap a statement's parameters at some 32,000. */
  groupRows: 500,
  groupBytes: 4 * MB,
  /** A file is stored and read in parts, so that no statement holds the event loop for long. */
  filePartBytes: MB,
  /** Then a kept file is `NOT_FOUND`. */
  keptFilesMs: 7 * DAY_MS,
  /** Of all callers together. Past it, the oldest go first. */
  keptFilesBytes: 2048 * MB,
  /** What `files_from` may bring into memory at once: a workflow's steps may have kept far more. */
  loadedFilesBytes: 256 * MB,
  /** What a stored file or result counts for besides its content, so that empty ones are bounded too. */
  rowOverheadBytes: 512,
  /** A process that holds work shows this often that it lives, and counts as dead after so many silent beats. */
  beatMs: 1000,
  silentBeats: 10,
  /** How often a process that waits for a skill's lock asks again. */
  lockPollMs: 50,
  /** For a synchronous call. */
  lockWaitMs: 30_000,
} as const;
