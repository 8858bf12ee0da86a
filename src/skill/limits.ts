import { MB } from '../core/units.ts';

export const SKILL_LIMITS = {
  /** Files in one skill's folder. */
  files: 10_000,
  /** Links within the folder that become copies. */
  links: 100,
  /** All of them together. They pass through memory on their way to a snapshot. */
  folderBytes: 128 * MB,
  /** One manifest, SKILL.md, prompt, workflow, config.json or file of cases: parsing holds the event loop. */
  textBytes: 2 * MB,
  /** Values in one YAML document once its aliases are expanded. */
  yamlValues: 200_000,
  /** Problems listed for one skill; the rest are counted. */
  problems: 50,
  /** A day. */
  timeoutMs: 86_400_000,
  /** Neither runtime starts in less. */
  minMemoryBytes: 16 * MB,
  concurrency: 10_000,
  retryAttempts: 10,
} as const;
