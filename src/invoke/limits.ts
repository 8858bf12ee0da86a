export const INVOKE_LIMITS = {
  /** Calls that are running or waiting. The per-skill limit keeps one busy skill from starving the others. */
  callsPerSkill: 1024,
  totalCalls: 8192,
  /** For a skill with `allow_parallel: false`: how many of one caller's synchronous calls may wait for its lock, and how long. */
  lockWaiters: 256,
  lockWaitMs: 30_000,
  /** How often to retry a lock that another process holds. */
  lockPollMs: 50,
  /** A lock that was confirmed this recently is still held: declaring a replica dead takes twice as long. */
  lockTrustedMs: 5000,
  /** A job lists a step as `running` once it has run this long. */
  showStepAfterMs: 100,
  /** Nesting depth of skills that call skills. */
  depth: 8,
  filesPerCall: 1000,
  filePathBytes: 1024,
  fileNameBytes: 255,
  /** How much of an unknown skill reference is echoed in the result and the log. */
  echoedRefLength: 128,
} as const;
