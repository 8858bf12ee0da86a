import { MB } from '../core/units.ts';

export const STORE_LIMITS = {
  /** How long a write waits for another process that shares the data folder. */
  sqliteBusyMs: 10_000,
  /** The write-ahead log is truncated to this size after a large write. */
  sqliteLogBytes: 16 * MB,
  /** Free pages are given back when they exceed this size and this share of the file, in steps of that size. */
  sqliteFreeBytes: 4 * MB,
  sqliteFreeShare: 0.1,
  /** Prepared statements that the SQLite thread caches. */
  sqliteStatements: 200,
  /** Pool size per replica, not counting the LISTEN connection and BullMQ's connections. */
  postgresConnections: 10,
  postgresConnectMs: 3000,
  /** A database that does not respond within this time is treated as down. */
  postgresQueryMs: 10_000,
  postgresIdleTransactionMs: 60_000,
  /** Delay between retries during an outage. */
  retryMs: 250,
  /** An outage is logged at most this often, not once per statement. */
  outageLogIntervalMs: 10_000,
  /** Rows per statement. Both databases limit a statement to about 32,000 parameters. */
  groupRows: 500,
  groupBytes: 4 * MB,
  /** Blobs are written and read in chunks, so that no statement blocks the event loop for long. */
  blobChunkBytes: MB,
  /** Added to the size of each stored file or result, so that size limits also bound the number of empty ones. */
  rowOverheadBytes: 512,
} as const;
