export const MODEL_LIMITS = {
  /** Requests that wait on the endpoint at one time. */
  inFlight: 512,
  /** Tries of one request while the endpoint answers 429. */
  rateLimitTries: 3,
  /** The wait after a 429 that names none. */
  rateLimitWaitMs: 1000,
  /** For a request that belongs to no call, such as an extraction. */
  timeoutMs: 60_000,
  /** A user's words, in an extraction. */
  extractCharacters: 100_000,
} as const;
