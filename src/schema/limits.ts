export const SCHEMA_LIMITS = {
  /** Issues reported for one value. */
  issues: 50,
  /** Repairs reported for one call. */
  repairs: 50,
  /** Characters of a received value or key that an issue quotes. */
  quotedChars: 80,
  expectedChars: 400,
  messageChars: 4000,
  /** Combinations of a schema's `anyOf` and `oneOf` options that repair and defaults consider. */
  branches: 64,
  /** Time limit for validation that may be non-linear: a recursive schema, or a backtracking pattern. */
  checkMs: 100,
  /** That limit grows by one millisecond for this many members of the value. */
  membersPerMs: 2000,
  /** Time limit for repairing an invalid value. */
  repairMs: 250,
  /** Time limit for listing all errors. After it, only the first error is reported. */
  explainMs: 100,
} as const;

export const TRIM_LIMITS = {
  /** A result whose JSON is longer than this is trimmed for a model. */
  resultChars: 16_000,
  /** What it is trimmed to, so that one long result leaves room in the context for the next. */
  valueChars: 8000,
} as const;
