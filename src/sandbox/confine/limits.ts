import { GB } from '../../core/units.ts';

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
