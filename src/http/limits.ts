export const HTTP_LIMITS = {
  bodyBytes: 10 * 1024 * 1024,
  /** Large bodies held at one time, all requests together. Smaller ones are bounded by the calls in flight. */
  largeBodyBytes: 64 * 1024,
  largeBodiesTotalBytes: 256 * 1024 * 1024,
  contextBytes: 8 * 1024,
  pathParameterLength: 512,
  connections: 10_000,
  /** For a slow client to send its whole request. */
  receiveMs: 60_000,
  /** For a client that neither sends nor reads, once its answer is ready. */
  stalledReplyMs: 60_000,
  /** Skills with an operation of their own in the OpenAPI document. */
  documentedSkills: 200,
} as const;
