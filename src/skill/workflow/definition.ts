export interface Workflow {
  /** Every skill reference that it can call: steps, fallbacks and the trigger. */
  readonly refs: readonly string[];
}
