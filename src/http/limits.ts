import { KB, MB } from '../core/units.ts';

export const HTTP_LIMITS = {
  bodyBytes: 10 * MB,
  /** Large bodies held at one time, all requests together. Smaller ones are bounded by the calls in flight. */
  largeBodyBytes: 64 * KB,
  largeBodiesTotalBytes: 256 * MB,
  pathParameterLength: 512,
  connections: 10_000,
  /** For a slow client to send its whole request. */
  receiveMs: 60_000,
  /** For a client that neither sends nor reads, once its answer is ready. */
  stalledReplyMs: 60_000,
  /** Skills with an operation of their own in the OpenAPI document. */
  documentedSkills: 200,
} as const;
