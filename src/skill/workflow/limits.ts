export const WORKFLOW_LIMITS = {
  /** Steps in one workflow. Each step remembers those before it, so the cost is quadratic. */
  steps: 200,
  /** Items in one `for_each`. */
  items: 1000,
  /** Items of one `for_each` that run at a time, unless it sets `concurrency`. */
  defaultConcurrency: 4,
  concurrency: 64,
  /** What one `for_each` collects, as JSON text. The service holds all of it until the flow ends. */
  collectedCharacters: 32 * 1024 * 1024,
  /** Matching takes time in proportion to the pattern's size as well as the text's. */
  patternCharacters: 1000,
} as const;
