export const CHECK_LIMITS = {
  /** Differences shown for one case, and breaking changes reported for one version. */
  differences: 20,
  /** Characters shown of each value in a difference. */
  shownChars: 400,
  /** The last lines of a skill's output that are shown for a failed case. */
  logLines: 20,
  /** Tools offered to the model by `--selection`. OpenAI rejects more. */
  tools: 128,
  selectionTimeoutMs: 60_000,
  /** For a module to be imported and described, by `lint` or `import functions`. */
  signatureMs: 60_000,
} as const;

/** Lint warns when these are crossed. */
export const LINT_THRESHOLDS = {
  maxParameters: 5,
  minCases: 3,
  maxExamples: 8,
  /** The fraction of significant words that two descriptions may have in common. */
  overlap: 0.7,
} as const;
