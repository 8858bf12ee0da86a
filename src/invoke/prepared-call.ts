import type { CatalogView } from '../catalog/view.ts';
import type { Arguments } from '../core/arguments.ts';
import type { Call } from '../core/call.ts';
import type { Failure } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import type { CallFile, Outcome, Repair } from '../core/outcome.ts';
import type { Skill } from '../skill/skill.ts';

export interface InvokeRequest {
  call: Call;
  /** A reference, or the very version to run (a test, a replay, a job that was accepted for it). */
  target: string | Skill;
  arguments: Arguments;
  files?: readonly CallFile[];
  /** An earlier call of this caller, whose kept files are put in place. */
  filesFrom?: string;
  /** Default: what the caller sees now. */
  catalog?: CatalogView;
}

/** A request that has been resolved, mended and validated. */
export interface PreparedCall {
  request: InvokeRequest;
  catalog: CatalogView;
  skill: Skill;
  input: JsonObject;
  repairs: Repair[];
}

/** Told of every outcome, of child calls and refused ones too. It must be quick and must not throw. */
export type Observer = (finished: {
  request: InvokeRequest;
  skill: Skill | undefined;
  outcome: Outcome;
  failure: Failure | undefined;
}) => void;
