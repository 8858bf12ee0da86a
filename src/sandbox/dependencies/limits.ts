import { GB } from '../../core/units.ts';

export const INSTALL_LIMITS = {
  /** One run of pip or npm. */
  timeoutMs: 15 * 60_000,
  memoryBytes: 4 * GB,
  fileBytes: 4 * GB,
  /** The end of an installer's output, which is where it says what went wrong. */
  outputChars: 16_384,
  /** A lock that its holder has not refreshed for this long was left by a process that died. */
  staleLockMs: 20_000,
} as const;
