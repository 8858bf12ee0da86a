import { MB } from '../core/units.ts';

export const TOOL_LIMITS = {
  /** Calls in one turn of `POST /v1/tool-calls`. */
  callsPerTurn: 128,
  /** Tools offered for a query, unless the request says how many. */
  matches: 10,
  /** Skills named in the prompt's index, and on one page of `list_skills`. */
  indexedSkills: 100,
  /** Examples are added to a description while it stays within this. */
  descriptionChars: 4000,
  /** Kept files named in one result. */
  listedFiles: 50,
  /** How long `get_result` waits for a job before it says that the job is still running. */
  resultWaitMs: 10_000,
  /** A skill's own file is given to a model whole up to this length. */
  resourceChars: 100_000,
  /** The largest file that a model may read as text. */
  readFileBytes: 10 * MB,
} as const;

/** What Anthropic compiles for one request. Tools beyond it are offered without `strict`. */
export const ANTHROPIC_STRICT = { tools: 20, optional: 24, unions: 16 } as const;
