import { GB } from '../../core/units.ts';

/** How far above a worker's limits the kernel stops what outruns the monitor. */
export const BACKSTOP = {
  factor: 2,
  /** `RLIMIT_DATA` also counts what is reserved and never touched: thread stacks, V8's code range, BLAS buffers. */
  reservedBytes: 2 * GB,
  /** OpenBLAS reserves 136 MB for each thread when numpy is imported, and would start one for each core. */
  blasThreads: 4,
} as const;
