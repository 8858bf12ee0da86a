import { MB } from '../core/units.ts';

export const MCP_LIMITS = {
  toolsPerPage: 1000,
  /** Each entry has a digest of every file, so a page is read from disk the first time. */
  skillsPerPage: 100,
  /** `resources/list` has no pages; `skills/list` has every skill. */
  listedResources: 1000,
  /** Messages in one JSON-RPC batch, which revision 2025-03-26 allows. */
  batch: 100,
  /** One line on standard input. */
  lineBytes: 10 * MB,
  /** The largest kept file that `resources/read` returns, and what one result carries inline. */
  resourceBytes: 16 * MB,
  inlineBytes: 4 * MB,
  /** A silent answer becomes a stream with a comment this often, so that no proxy or client gives up on it. */
  keepAliveMs: 15_000,
  taskPollMs: 1000,
} as const;
