import type { CatalogView } from '../catalog/view.ts';
import type { Call } from '../core/call.ts';
import type { Failure } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { CallFile, Outcome, StepReport } from '../core/outcome.ts';
import type { TaskResult } from '../sandbox/task.ts';
import type { Skill } from '../skill/skill.ts';

/**
 * Does one kind of skill's work. It calls `call.start()` when the work begins, stops at once when the call
 * is cancelled, and fails by throwing a `Failure`.
 */
export type Runner = (run: RunContext) => Promise<RunResult>;

export interface RunContext {
  readonly call: Call;
  readonly skill: Skill;
  readonly catalog: CatalogView;
  /** Valid, with defaults applied. */
  readonly input: JsonObject;
  readonly files: readonly CallFile[];
  /** A runner adds to it as it goes, so that a failure shows its steps too. */
  readonly steps: StepReport[];
  /** Calls another skill through the whole pipeline. Pass a `call.child()` to be able to cancel it alone. */
  invoke(target: string | Skill, input: Json, child?: Call): Promise<Outcome>;
  /** The output schema, then the skill's validator: an `INVALID_OUTPUT` failure if either refuses. */
  validateOutput(output: Json): Promise<Failure | undefined>;
}

export interface RunResult extends TaskResult {
  /** The runner has already passed `data` through `check`. */
  validated?: true;
}
