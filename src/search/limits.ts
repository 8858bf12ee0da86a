export const SEARCH_LIMITS = {
  /** Longer queries are rejected. */
  queryChars: 16_384,
  /** Words of a query that are used for ranking. Keywords are matched against the whole query. */
  queryWords: 400,
  matches: 100,
  /** The best matches that dispatch tries, and that the model chooses among. */
  candidates: 3,
  /** How long the model may take to choose, and how much of each description it reads. */
  modelWaitMs: 3000,
  modelDescriptionChars: 1000,
  /** Characters at the start of a text that are searched for verbs, and for the boundaries of Chinese words. */
  grammarChars: 2000,
  /** Characters at the start of a description that are taken for its headline. */
  headlineChars: 60,
  /** Characters at the start of a description that are searched for its first clause. */
  purposeChars: 300,
  /** Characters indexed per field of a skill, such as its `SKILL.md` body. */
  fieldChars: 40_000,
  /** Example requests that are compared individually with the query. Later ones are only indexed as text. */
  comparedExamples: 100,
  /** Nesting levels of an input schema that are indexed. */
  schemaDepth: 8,
  /** Entries in the stem cache. */
  cachedWords: 50_000,
  /** V8 stores a longer substring as a slice of its parent, so caching it would retain the whole query. */
  cachedWordChars: 12,
} as const;

export const EMBEDDING_LIMITS = {
  /** Characters embedded per skill or query. This fits the context window of small embedding models. */
  textChars: 1500,
  /** Texts in one request to the endpoint. */
  batch: 32,
  batchTimeoutMs: 60_000,
  /** How long a query waits for embeddings before it falls back to text matching. */
  waitMs: 3000,
  /** How long the endpoint is skipped after a timeout. */
  pauseMs: 10_000,
} as const;
