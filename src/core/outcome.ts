import type { ErrorBody } from './errors.ts';
import type { Json } from './json.ts';

/** The result of a call, as REST returns it. */
export type Outcome = Succeeded | Failed;

interface Finished {
  id: string;
  skill: string;
  /** Absent when the reference named no skill. */
  version?: string;
  /** Run time, without the wait in a queue. */
  execution_ms: number;
  repairs?: Repair[];
  steps?: StepReport[];
  attempts?: number;
}

export interface Succeeded extends Finished {
  success: true;
  data: Json;
  model_output?: Json;
  /** The URLs of other pages of the result, such as `next`. */
  links?: Record<string, string>;
  files?: OutputFile[];
}

export interface Failed extends Finished {
  success: false;
  error: ErrorBody;
}

export interface Repair {
  /** A JSON Pointer into the input; '' for the text as a whole. */
  path: string;
  message: string;
}

export interface StepReport {
  id: string;
  skill: string;
  version?: string;
  /** Only an unfinished job has steps that are `running` or `waiting`. */
  outcome: 'succeeded' | 'failed' | 'skipped' | 'cancelled' | 'running' | 'waiting';
  execution_ms: number;
  code?: string;
  /** The step that this one ran in place of. */
  fallback_for?: string;
  /** Which item of a `for_each`. */
  index?: number;
}

export interface OutputFile {
  path: string;
  size: number;
  sha256: string;
  url: string;
}

/** An input or output file of a call. `path` is relative, with forward slashes. */
export interface CallFile {
  path: string;
  content: Buffer;
}
