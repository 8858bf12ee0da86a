import { MB } from '../../core/units.ts';

/** For the journal, shadow runs and the audit log. */
export const LOG_LIMITS = {
  /** The pause between writes. With the next two, it caps the rate at which a flood reaches the disk. */
  flushMs: 200,
  /** For one subject. All together hold twice as much, so that one's flood leaves room for the others. */
  rows: 500,
  bytes: 4 * MB,
  /** Pruning reads a whole index, so it waits until this share of the log's size has been written, or a minute. */
  pruneShare: 0.02,
  pruneMs: 60_000,
  /** A page of entries ends early once it holds this much. */
  pageBytes: 8 * MB,
} as const;
