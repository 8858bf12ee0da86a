import { MB } from '../core/units.ts';

export const MCP_LIMITS = {
  toolsPerPage: 1000,
  /** Each entry includes a digest of every file, so the first request for a page reads those files from disk. */
  skillsPerPage: 100,
  /** `resources/list` is not paginated. Clients use `skills/list` to see every skill. */
  listedResources: 1000,
  /** Messages in one JSON-RPC batch. Revision 2025-03-26 allows batches. */
  batch: 100,
  /** One caller's open subscriptions. All callers share twice that, which is the SDK's own limit. */
  subscriptions: 512,
  /** One line on standard input. */
  lineBytes: 10 * MB,
  /** The largest output file that `resources/read` returns. */
  resourceBytes: 16 * MB,
  /** A slow response switches to SSE and sends a comment at this interval, so proxies and clients do not time out. */
  keepAliveMs: 15_000,
  taskPollMs: 1000,
} as const;
