import { MB } from '../../core/units.ts';

export const OPENAPI_LIMITS = {
  /** A document together with the files that it refers to. */
  bytes: 256 * MB,
  files: 5000,
  downloadMs: 60_000,
  /** Nested schemas of one skill. Those furthest from the root keep only their own keywords. */
  inputSchemas: 1000,
  outputSchemas: 100,
  /** The description of a skill, or of an argument. */
  descriptionChars: 1000,
  outputDescriptionChars: 200,
} as const;
