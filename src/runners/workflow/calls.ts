import type { Call } from '../../core/call.ts';
import { Failure, type ErrorBody } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import type { StepReport } from '../../core/outcome.ts';
import { idOf } from '../../core/ref.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Step } from '../../skill/workflow/definition.ts';
import type { Run } from '../runner.ts';

/** One step, or one item of it. */
export interface Position {
  id: string;
  index?: number;
}

/** The calls that one run of a workflow makes, and the failure that ends them. */
export class FlowCalls {
  readonly #running = new Set<Call>();
  readonly #unrepeatable: { position: Position; call: Call }[] = [];
  #failed: { position: Position; failure: Failure } | undefined;

  constructor(private readonly run: Run) {}

  get stopped(): boolean {
    return this.#failed !== undefined || this.run.call.cancelled !== undefined;
  }

  /** Calls a skill and reports it in `steps`. Returns the skill's failure; throws that of `inputFor`. */
  async invoke(
    position: Position,
    ref: string,
    inputFor: (skill: Skill) => Json,
    asFallback = false,
  ): Promise<Json | Failure> {
    const { skill, report } = this.#begin(position, ref, 'failed');
    if (asFallback) Object.assign(report, { id: report.skill, fallback_for: position.id });
    const result =
      skill instanceof Failure ? skill : await this.#call(position, skill, inputFor(skill), report);
    if (!(result instanceof Failure)) report.outcome = 'succeeded';
    else if (this.stopped) report.outcome = 'cancelled';
    else report.code = result.code;
    return result;
  }

  /** Reports a step that called nothing. */
  note({ id, target }: Step, outcome: 'skipped' | 'succeeded'): void {
    this.#begin({ id }, target.ref, outcome);
  }

  /** The first failure is the flow's, and stops whatever else runs. */
  fail(position: Position, { body: cause, detail }: Failure): void {
    if (this.stopped) return;
    const failure = new Failure('SUB_SKILL_FAILED', describe(position, cause), {
      action: cause.action,
      step: position.id,
      cause,
      detail,
      outcome_unknown: cause.outcome_unknown,
      retry_after: cause.retry_after,
    });
    this.#failed = { position, failure };
    const reason = new Failure('CANCELLED', `Step "${position.id}" failed.`);
    for (const call of this.#running) call.cancel(reason);
  }

  throwIfStopped(): void {
    const failure = this.#failed?.failure ?? this.run.call.cancelled;
    if (failure) throw this.withEffects(failure);
  }

  /** Warns when running the flow again could do something twice. A step's own failure speaks for itself. */
  withEffects(failure: Failure): Failure {
    const mayHaveActed = this.#unrepeatable.some(
      ({ position, call }) => call.startedAt !== undefined && position !== this.#failed?.position,
    );
    return mayHaveActed ? failure.with({ outcome_unknown: true, action: 'tell_user' }) : failure;
  }

  #begin(
    position: Position,
    ref: string,
    outcome: StepReport['outcome'],
  ): { skill: Skill | Failure; report: StepReport } {
    const report: StepReport = { ...position, skill: idOf(ref), outcome, execution_ms: 0 };
    this.run.steps.push(report);
    try {
      const skill = this.run.catalog.resolveDependency(ref, this.run.call.sessionId);
      report.version = skill.version;
      return { skill, report };
    } catch (error) {
      return { skill: Failure.from(error), report };
    }
  }

  async #call(position: Position, skill: Skill, input: Json, report: StepReport): Promise<Json | Failure> {
    const call = this.run.call.child();
    if (!skill.idempotent && this.run.catalog.hasEffects(skill)) this.#unrepeatable.push({ position, call });
    this.#running.add(call);
    const outcome = await this.run.invoke(skill, input, call);
    this.#running.delete(call);
    report.execution_ms = outcome.execution_ms;
    return outcome.success ? outcome.data : Failure.fromBody(outcome.error);
  }
}

function describe({ id, index }: Position, cause: ErrorBody): string {
  return `Step "${id}"${index === undefined ? '' : ` (item ${index})`} failed: ${cause.message}`;
}
