import { MB } from '../core/units.ts';

export const TOOL_LIMITS = {
  /** Calls in one `POST /v1/tool-calls` request. */
  callsPerRequest: 128,
  /** The default number of tools returned for a query. */
  matches: 10,
  /** Skills listed in the system prompt, and on one page of `list_skills`. */
  indexedSkills: 100,
  /** A skill's summary in the system prompt. */
  summaryChars: 160,
  /** The type of a skill's input, or of its output, in a signature. */
  typeChars: 600,
  /** One page of `view_file`. */
  pageChars: 16_000,
  /** Examples are appended to a tool description only while it stays within this length. */
  descriptionChars: 4000,
  /** Output files listed in one result. */
  listedFiles: 50,
  /** The total size of the files attached to one result, and their number. */
  attachedBytes: 4 * MB,
  attachedFiles: 20,
  /** Anthropic's limits for one image: 5 MB as Base64, and 8,000 pixels a side. */
  imageBytes: 3.75 * MB,
  imageSide: 8000,
  /** How long `get_result` waits for a job before reporting that it is still running. */
  resultWaitMs: 10_000,
  /** A skill's own file is returned to a model untrimmed up to this length. */
  resourceChars: 100_000,
  /** The largest file that a model can read as text. */
  readFileBytes: 10 * MB,
} as const;
