import { setTimeout as delay } from 'node:timers/promises';
import type { CatalogView } from '../catalog/view.ts';
import type { Call } from '../core/call.ts';
import { Failure, type Issue } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { CallFile, Outcome, OutputFile, StepReport } from '../core/outcome.ts';
import type { RunContext, Runner, RunResult } from '../kinds/kind.ts';
import { describeIssues, validateOutput } from '../schema/validate.ts';
import { DEFAULT_RETRY, type Skill } from '../skill/skill.ts';
import type { InvokeRequest, PreparedCall } from './prepared-call.ts';

export interface ExecutionParts {
  runners: Record<Skill['implementation']['kind'], Runner>;
  validator: Validator;
  invoke(request: InvokeRequest): Promise<Outcome>;
}

/** One prepared call as it runs: what its runner is handed, and what it has gathered so far. */
export class Execution implements RunContext {
  readonly call: Call;
  readonly skill: Skill;
  readonly catalog: CatalogView;
  readonly input: JsonObject;
  readonly steps: StepReport[] = [];
  /** What the skills that it called have kept. */
  readonly childFiles: OutputFile[] = [];
  files: readonly CallFile[];
  attempts = 0;
  readonly #parts: ExecutionParts;

  constructor({ request, skill, catalog, input }: PreparedCall, parts: ExecutionParts) {
    this.call = request.call;
    this.skill = skill;
    this.catalog = catalog;
    this.input = input;
    this.files = request.files ?? [];
    this.#parts = parts;
  }

  /** Runs and checks, and does so again for as long as a retry is safe. */
  async perform(): Promise<RunResult> {
    for (;;) {
      try {
        if (this.call.cancelled) throw this.call.cancelled;
        this.attempts++;
        const result = await this.#parts.runners[this.skill.implementation.kind](this);
        const refusal = result.validated ? undefined : await this.validateOutput(result.data);
        if (refusal) throw refusal;
        return result;
      } catch (thrown) {
        const failure = Failure.from(thrown);
        const delayMs = retryDelayMs(this, failure, this.attempts);
        if (delayMs === undefined) throw markUnknownOutcome(this, failure);
        // A cancellation ends the wait, and the next round reports it.
        await delay(delayMs, undefined, { signal: this.call.signal }).catch(() => undefined);
        this.steps.length = this.childFiles.length = 0;
      }
    }
  }

  async invoke(target: string | Skill, input: Json, call: Call = this.call.child()): Promise<Outcome> {
    // A workflow has no folder of its own, so the files that it was sent go to its steps.
    const files =
      this.skill.implementation.kind === 'workflow' && this.files.length > 0 ? this.files : undefined;
    const received = { source: 'program', value: input } as const;
    const outcome = await this.#parts.invoke({
      call,
      target,
      arguments: received,
      catalog: this.catalog,
      files,
    });
    if (outcome.success && outcome.files) this.childFiles.push(...outcome.files);
    return outcome;
  }

  validateOutput(output: Json): Promise<Failure | undefined> {
    return checkResult(this, output, this.#parts.validator);
  }
}

/** How long to wait before the next attempt, or `undefined` if there must be none. */
export function retryDelayMs(
  { call, skill, catalog }: RunContext,
  failure: Failure,
  attempts: number,
): number | undefined {
  if (!failure.transient || call.cancelled || failure.body.outcome_unknown) return undefined;
  if (failure.code === 'INVALID_PARAMS') return undefined;
  const safe =
    failure.transient === 'retryable' || skill.retry || skill.idempotent || !catalog.hasEffects(skill);
  const policy = skill.retry ?? DEFAULT_RETRY;
  if (!safe || attempts >= policy.attempts) return undefined;
  const delayMs = policy.backoffMs * 2 ** (attempts - 1);
  return delayMs < call.remainingMs() ? delayMs : undefined;
}

/** Marks a failure after which nobody can tell whether the effects happened, so that none is repeated. */
export function markUnknownOutcome({ call, skill, catalog }: RunContext, failure: Failure): Failure {
  if (call.startedAt === undefined || !call.effectsAllowed || skill.idempotent || !catalog.hasEffects(skill))
    return failure;
  // A workflow knows which of its steps started, and marks its own failures.
  const failedAfterActing =
    skill.implementation.kind !== 'workflow' && ['SUB_SKILL_FAILED', 'INVALID_OUTPUT'].includes(failure.code);
  const cutShort = failure.interrupted || failure.code === 'TIMEOUT' || call.cancelled !== undefined;
  return cutShort || failedAfterActing
    ? failure.with({ outcome_unknown: true, action: 'tell_user' })
    : failure;
}

/** Runs a skill's own validator, and gives the problems that it found. */
export type Validator = (run: RunContext, output: Json) => Promise<string[]>;

/** The output schema, then the skill's validator. */
export async function checkResult(
  run: RunContext,
  output: Json,
  validator: Validator,
): Promise<Failure | undefined> {
  const issues = validateOutput(run.skill, output);
  if (issues.length > 0) return refusal('its output schema', describeIssues(issues), issues);
  if (!run.skill.validator) return undefined;
  const problems = await validator(run, output);
  if (problems.length === 0) return undefined;
  const asIssue = (problem: string): Issue => ({
    path: '',
    expected: 'a result that the validator accepts',
    received: problem,
  });
  return refusal('its validator', problems.join('; '), problems.map(asIssue));
}

function refusal(judge: string, reason: string, issues: Issue[]): Failure {
  return new Failure('INVALID_OUTPUT', `The skill's result was refused by ${judge}: ${reason}`, { issues });
}
