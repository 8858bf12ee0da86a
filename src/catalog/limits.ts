import { HOUR_MS, MB } from '../core/units.ts';
import { SKILL_LIMITS } from '../skill/limits.ts';

export const FOLDER_LIMITS = {
  /** How many levels below a root are searched for skills. */
  depth: 64,
  registryFileBytes: 16 * MB,
  /** The system's watches are shared with the user's other programs. Further folders are only polled. */
  watches: 32_768,
  /** A change is loaded once the files have stayed the same for this long. */
  settleMs: 120,
  /** If the files keep changing, they are loaded after this many scans. */
  settleScans: 16,
  /** A skill is removed once this many scans in a row have not found it. */
  removalScans: 5,
  /** The minimum interval between polls. */
  pollMs: 1000,
  /** In a large catalog the interval grows, so that polling uses about 1% of a core. */
  pollMsPerFolder: 3,
  /** The code that the first load skipped is parsed this long after it, or when the problems are first listed. */
  codeCheckDelayMs: 60_000,
  /** How long that list waits for it. */
  codeCheckWaitMs: 5000,
  skillsPerCodeCheck: 100,
  /** The size of the parsed YAML files that are cached between starts. Further files are parsed each time. */
  yamlCacheBytes: 64 * MB,
} as const;

export const VERSION_LIMITS = {
  /** Skill files buffered in memory until their first use. Further skills are written to disk at once. */
  bufferedBytes: 32 * MB,
  bufferedBytesPerSkill: MB,
  /** How often a process touches the snapshots that it uses, and deletes the unused ones. */
  sweepMs: 60_000,
  /** A snapshot that no process has touched for this long is unused. */
  unusedSnapshotMs: 600_000,
  /** An unreferenced archive is kept this long, because a write that refers to it may be in progress. */
  unreferencedArchiveMs: HOUR_MS,
  /** Stored versions, and catalog views for jobs, that are cached in memory. */
  cachedVersions: 500,
} as const;

export const ARCHIVE_LIMITS = {
  /** The request body of a publish. */
  packedBytes: 25 * MB,
  /** The same as for a skill's folder, so that any skill that loads can be stored. Archives are unpacked in memory. */
  unpackedBytes: SKILL_LIMITS.folderBytes,
  /** Applies to files and to folders separately. */
  files: SKILL_LIMITS.files,
} as const;
