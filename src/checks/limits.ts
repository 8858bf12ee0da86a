export const CHECK_LIMITS = {
  /** Differences shown for one case, and breaking changes named for one version. */
  differences: 20,
  /** Of one value in a difference. */
  shownChars: 400,
  /** Lines that a failed case's skill printed, counted from the end. */
  logLines: 20,
  /** Tools offered to the model by `--selection`; OpenAI refuses more. */
  tools: 128,
  selectionTimeoutMs: 60_000,
  /** For Python to parse one file. */
  parseTimeoutMs: 30_000,
} as const;

/** Beyond these, lint warns. */
export const CHECKLIST = {
  mostParameters: 5,
  fewestCases: 3,
  mostExamples: 8,
  /** The share of their words that two descriptions may have in common. */
  overlap: 0.7,
} as const;
