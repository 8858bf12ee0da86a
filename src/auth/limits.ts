export const AUTH_LIMITS = {
  sessionMs: 8 * 3_600_000,
  signInLinkMs: 15 * 60_000,
  /** Sessions, and unused links, of one caller. A new one ends the oldest. */
  sessionsPerCaller: 20,
  /** The time that a person has to sign in at the identity provider. */
  authorizationMs: 10 * 60_000,
  providerTimeoutMs: 5000,
  /** How long a signing key is trusted after the provider withdraws it. */
  signingKeysMs: 10 * 60_000,
  /** The least time between two fetches that unknown key ids cause. */
  signingKeysCooldownMs: 1000,
  clockToleranceSeconds: 5,
  verifiedTokens: { max: 1000, ttlMs: 60_000 },
  subjectLength: 255,
  rateLimitedCallers: 10_000,
} as const;
