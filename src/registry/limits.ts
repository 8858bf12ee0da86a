/** References remembered by one view. Callers choose the text, so the memory must be bounded. */
export const REMEMBERED_REFERENCES = 20_000;

/** An id and a range. Parsing a range costs more than its length, and no real one comes near this. */
export const MAX_REFERENCE_LENGTH = 320;

/** How many ids or versions a "not found" message names. */
export const MAX_SUGGESTIONS = 5;

/** A larger catalog suggests no ids: comparing them all would let a flood of wrong ones hold the event loop. */
export const SUGGEST_AMONG = 1000;

/** Linked forms kept of one workflow: one for each set of step versions that some caller sees. */
export const LINKS_PER_WORKFLOW = 16;
