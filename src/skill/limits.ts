import { MB } from '../core/units.ts';

export const SKILL_LIMITS = {
  /** Files in one skill's folder. */
  files: 10_000,
  /** Symlinks inside the folder, which are treated as copies. */
  links: 100,
  /** Folders in a manifest's `include`. Their files count toward the skill's limits. */
  includes: 32,
  /** The total size of a skill's files. They are all read into memory to create a snapshot. */
  folderBytes: 128 * MB,
  /** One manifest, SKILL.md, prompt, workflow, config.json or test case file. Parsing blocks the event loop. */
  textBytes: 2 * MB,
  /** Values in one YAML document after its aliases are expanded. */
  yamlValues: 200_000,
  /** Problems reported for one skill. Any others are only counted. */
  problems: 50,
  /** For Python to check the syntax of the files that changed. After that they count as correct. */
  parseTimeoutMs: 30_000,
  /** One day. */
  timeoutMs: 86_400_000,
  /** Neither Node nor Python can start with less. */
  minMemoryBytes: 16 * MB,
  concurrency: 10_000,
  retryAttempts: 10,
} as const;
