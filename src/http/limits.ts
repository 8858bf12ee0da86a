import { KB, MB } from '../core/units.ts';

export const HTTP_LIMITS = {
  bodyBytes: 10 * MB,
  /** Bodies of at least this size count toward the total below. The limit on concurrent calls bounds smaller ones. */
  largeBodyBytes: 64 * KB,
  /** The total size of the large bodies of one caller's requests in progress. All callers share twice that. */
  largeBodiesTotalBytes: 256 * MB,
  /** The size assumed for a chunked body. Most are small, and some clients send every request chunked. */
  assumedChunkedBytes: 512 * KB,
  pathParameterLength: 512,
  connections: 10_000,
  /** The time that a client has to send its complete request. */
  receiveMs: 60_000,
  /** How long a connection may stay idle while a response is waiting to be read. */
  stalledReplyMs: 60_000,
  /** How many refused keys are logged in each period. The rest are counted. */
  loggedRefusals: { lines: 10, periodMs: 60_000 },
  /** Skills that get their own operation in the OpenAPI document. */
  documentedSkills: 200,
} as const;
