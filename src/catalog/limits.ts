import { MB } from '../core/units.ts';

/** References remembered by one view. Callers choose the text, so the memory must be bounded. */
export const REMEMBERED_REFERENCES = 20_000;

/** An id and a range. Parsing a range costs more than its length, and no real one comes near this. */
export const MAX_REFERENCE_LENGTH = 320;

/** How many ids or versions a "not found" message names. */
export const MAX_SUGGESTIONS = 5;

/** A larger catalog suggests no ids: comparing them all would let a flood of wrong ones hold the event loop. */
export const SUGGEST_AMONG = 1000;

/** Linked forms kept of one workflow: one for each set of step versions that some caller sees. */
export const LINKS_PER_WORKFLOW = 16;

export const FOLDER_LIMITS = {
  /** Folders below a root in which skills are still found. */
  depth: 64,
  /** Bytes of skills that wait in memory for their first call; further skills get their snapshot at once. */
  heldBytes: 32 * MB,
  /** The same for one skill. */
  heldBytesEach: MB,
  /** The system's watches are shared with the user's other programs. Further folders are only polled. */
  watches: 32_768,
  /** A change is loaded once the files have been still this long, */
  settleMs: 120,
  /** or after this many looks, if they never are. */
  settleLooks: 16,
  /** A skill is removed once this many looks in a row have not found it. */
  removalLooks: 5,
  /** The shortest wait between two polls, which find what no watch reports. */
  pollMs: 1000,
  /** In a large catalog the wait grows, so that polling takes about a hundredth of a core. */
  pollMsPerFolder: 3,
  /** How often a process marks the snapshots that it uses, and deletes the abandoned ones. */
  snapshotSweepMs: 60_000,
  /** A snapshot that no process has marked for this long is abandoned. */
  snapshotGraceMs: 600_000,
  registryBytes: 16 * MB,
} as const;
