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
  /** Characters parsed in the search for one missing quote: the text's length times the places to try. */
  quoteSearchChars: 500_000,
  /** Time limit for repairing an invalid value. */
  repairMs: 250,
  /** Time limit for listing all errors. After it, only the first error is reported. */
  explainMs: 100,
} as const;
