import { MB } from '../../core/units.ts';

export const FETCH_LIMITS = {
  /** After decompression. It passes through the server's memory, and to the worker as base64. */
  responseBytes: 16 * MB,
  requestBytes: 16 * MB,
  /** As in the fetch standard. */
  redirects: 20,
  /** Under way for one call; more wait their turn. With the sizes, this bounds the memory that a call holds. */
  parallelPerCall: 16,
} as const;
