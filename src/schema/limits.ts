export const SCHEMA_LIMITS = {
  /** Wrong fields listed for one value. */
  issues: 50,
  /** Repairs listed for one call. */
  repairs: 50,
  /** How much of a received value or a key an issue quotes. */
  quotedChars: 80,
  expectedChars: 400,
  messageChars: 4000,
  /** Ways to satisfy one schema's `anyOf` and `oneOf` that mending and defaults look into. */
  branches: 64,
  /** For a check that may not be linear: a recursive schema, or a pattern that needs backtracking. */
  checkMs: 100,
  /** It grows with the value, by a millisecond for this many members. */
  membersPerMs: 2000,
  /** For mending an invalid value. */
  mendMs: 250,
  /** For listing all its faults; then only the first is named. */
  explainMs: 100,
} as const;

export const TRIM_LIMITS = {
  /** A result whose JSON is longer than this is trimmed for a model. */
  resultChars: 16_000,
  /** What it is trimmed to, so that one long result leaves room in the context for the next. */
  valueChars: 8000,
} as const;
