export const MCP_SERVER_LIMITS = {
  /** Tools in one folder. */
  tools: 1000,
  /** The default time limit of a call. The first call's includes the start of the server. */
  timeoutMs: 60_000,
  /** The default number of calls that one stdio server is sent at a time. */
  concurrency: 32,
  /** A session, and with it a stdio server, ends after this long without a call. */
  idleMs: 3_600_000,
  /** The same for a session that no live call uses, or that another version has followed. */
  shortIdleMs: 60_000,
  /** One caller's open sessions. All callers share twice that. */
  sessions: 5000,
  /** After a cancelled call, a server that answers nothing for this long is taken to be stuck. */
  responsiveMs: 10_000,
  /** For an HTTP server to end a session. */
  closeMs: 2000,
} as const;
