export const INVOKE_LIMITS = {
  /** Running or waiting. Held for each skill, so that a flood of one leaves room for the others. */
  callsPerSkill: 1024,
  callsInAll: 8192,
  /** For a skill with `allow_parallel: false`. */
  waitingForTurn: 256,
  waitForTurnMs: 30_000,
  /** Skills that call skills. */
  depth: 8,
  filesPerCall: 1000,
  filePathBytes: 1024,
  fileNameBytes: 255,
  /** How much of an unknown reference is echoed in a result and the log. */
  echoedRefLength: 128,
} as const;
