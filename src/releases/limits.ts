import { DAY_MS, HOUR_MS, KB, MB } from '../core/units.ts';
import { SKILL_LIMITS } from '../skill/limits.ts';

export const ARCHIVE_LIMITS = {
  /** The request body of a publish. */
  packedBytes: 25 * MB,
  /** As for one skill's folder, so that whatever loads can be stored. An archive is unpacked in memory first. */
  unpackedBytes: SKILL_LIMITS.folderBytes,
  /** Files, and as many folders. */
  files: SKILL_LIMITS.files,
} as const;

export const RELEASE_LIMITS = {
  /** Each replica asks this often whether anything has changed. */
  pollMs: 400,
  /** Tries of an admin write that other replicas' writes keep overtaking. */
  writeAttempts: 50,
  /** One runs at a time; more than this many waiting are refused. */
  waitingPublishes: 16,
  /** How far back rollbacks can go. */
  previousStables: 20,
  /** Stored bytes that nothing names are kept this long, since a write that names them may be under way. */
  unnamedBytesMs: HOUR_MS,
  /** How often they are looked for. */
  collectEveryMs: HOUR_MS / 4,
  /** Definitions and catalogs kept in memory for jobs. */
  restoredVersions: 500,
} as const;

export const JOURNAL_LIMITS = {
  /** Arguments and files of one call. A larger call is journalled without them. */
  inputBytes: 256 * KB,
  /** Past any of these, the oldest entries go. */
  retention: { ageMs: 14 * DAY_MS, rowsPerSkill: 1000, bytesPerSkill: 16 * MB, bytes: 64 * MB },
  /** Calls of one replay that run at once. */
  replayConcurrency: 4,
} as const;

export const SHADOW_LIMITS = {
  /** Runs at once, on one replica. */
  concurrency: 2,
  /** Samples that wait for a run, and the size of their inputs and results. More are dropped. */
  waiting: 256,
  waitingBytes: 16 * MB,
  /** With more calls than this in flight, no run starts. */
  callsInFlight: 24,
  /** A sample outwaits a burst for this long, and is then dropped. */
  patienceMs: 2000,
  /** The pause before a run, in which the caller's answer leaves, and between looks at the load. */
  pauseMs: 10,
  /** Differing fields that are noted of one call, and listed in a report. */
  fieldsPerCall: 20,
  fieldsPerReport: 100,
  samplesPerField: 3,
  /** Characters kept of a sampled input or value, and of one key in a field's path. */
  sampleLength: 500,
  keyLength: 64,
  /** Past any of these, the oldest runs go. */
  retention: { ageMs: 14 * DAY_MS, rowsPerSkill: 2000, bytesPerSkill: 8 * MB, bytes: 32 * MB },
} as const;
