export const SEARCH_LIMITS = {
  /** A longer request is refused: it is a document, not a request. */
  queryChars: 16_384,
  /** Only the first words of a request are ranked; keywords are looked for in all of it. */
  queryWords: 400,
  matches: 100,
  /** Of one part of a skill, such as its `SKILL.md` body. */
  fieldChars: 40_000,
  /** Example requests that are each compared with a request as a whole; later ones count by their words. */
  comparedExamples: 100,
  /** Levels of an input schema whose text is read. */
  schemaDepth: 8,
  /** Words whose stems are remembered. */
  cachedWords: 50_000,
  /** V8 keeps a longer word as a view into its text, so remembering it would keep a whole request alive. */
  cachedWordChars: 12,
} as const;

export const EMBEDDING_LIMITS = {
  /** Of a skill's text or a request: within the window of small embedding models. */
  textChars: 1500,
  /** Texts in one request to the endpoint. */
  batch: 32,
  batchTimeoutMs: 60_000,
  /** How long a request waits for vectors before it is ranked by words alone. */
  waitMs: 3000,
  /** How long an endpoint that did not answer in time is left alone. */
  pauseMs: 10_000,
} as const;
