import { totalmem } from 'node:os';
import { GB, MB } from '../../core/units.ts';

/**
 * Kernel resource limits (rlimits), set above a worker's own limits. They stop a process that grows faster
 * than the monitor polls.
 */
export const BACKSTOP = {
  factor: 2,
  /** `RLIMIT_DATA` also counts reserved, unused memory: thread stacks, V8's code range and BLAS buffers. */
  reservedBytes: 2 * GB,
  /** OpenBLAS starts one thread per core by default, and reserves 136 MB for each when numpy is imported. */
  blasThreads: 4,
} as const;

export const TEMPLATE_LIMITS = {
  /** Time for a template to do its imports, and then for each fork. */
  startMs: 60_000,
  forkMs: 10_000,
  /** The longest that a launch waits for a skill's template. */
  waitMs: 10_000,
  /** A skill's template ends after this long without a fork. At the cap, `evictableMs` is enough. */
  idleMs: 300_000,
  evictableMs: 10_000,
  /** A template keeps one spare fork. If launches come less than `busyMs` apart, it makes a batch at a time. */
  spareBatch: 8,
  busyMs: 50,
  /** After this long without a launch, the rest of a batch is ended. */
  spareBatchMs: 1000,
  /** How often the memory and processes of a skill's template are checked. */
  pollImportingMs: 50,
  pollIdleMs: 1000,
  /** Imports that take less time are not worth a template: if every call forks, and if only new workers do. */
  minImportMs: { eager: 3, lazy: 30 },
  /** How many programs' decisions are remembered, and for how long a failed template is not tried again. */
  remembered: 4096,
  retryMs: 300_000,
} as const;

/** One template for a skill per 512 MB of memory: at least 2, and at most 64. */
export function maxSkillTemplates(): number {
  const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return Math.max(2, Math.min(64, Math.floor(memoryBytes / (512 * MB))));
}
