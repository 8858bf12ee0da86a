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

export interface ExecutionOptions {
  runner: Runner;
  /** Runs the skill's own validator and returns the problems that it found. */
  validator(run: RunContext, output: Json): Promise<string[]>;
  invoke(request: InvokeRequest): Promise<Outcome>;
}

/** One run of a prepared call: the context that its skill runs with, and the steps and files collected so far. */
export class Execution implements RunContext {
  readonly call: Call;
  readonly skill: Skill;
  readonly catalog: CatalogView;
  readonly input: JsonObject;
  readonly steps: StepReport[] = [];
  /** The output files of child calls. */
  readonly childFiles: OutputFile[] = [];
  files: readonly CallFile[];
  attempts = 0;
  readonly #options: ExecutionOptions;

  constructor({ skill, catalog, input, files }: PreparedCall, call: Call, options: ExecutionOptions) {
    this.call = call;
    this.skill = skill;
    this.catalog = catalog;
    this.input = input;
    this.files = files;
    this.#options = options;
  }

  /** Runs the skill and validates its output, retrying while that is safe. */
  async perform(): Promise<RunResult> {
    for (;;) {
      try {
        if (this.call.cancelled) throw this.call.cancelled;
        this.attempts++;
        const result = await this.#options.runner(this);
        const invalid = result.validated ? undefined : await this.validateOutput(result.data);
        if (invalid) throw invalid;
        return result;
      } catch (thrown) {
        const failure = Failure.from(thrown);
        const delayMs = retryDelayMs(this, failure, this.attempts);
        if (delayMs === undefined) throw markUnknownOutcome(this, failure);
        // Cancellation ends the delay early, and the next iteration throws it.
        await delay(delayMs, undefined, { signal: this.call.signal }).catch(() => undefined);
        this.steps.length = this.childFiles.length = 0;
      }
    }
  }

  async invoke(target: string | Skill, input: Json, call: Call = this.call.child()): Promise<Outcome> {
    // A delegating skill, such as a workflow, has no request folder, so its input files go to its steps.
    const files = this.skill.kind.delegates && this.files.length > 0 ? this.files : undefined;
    const received = { source: 'program', value: input } as const;
    const outcome = await this.#options.invoke({
      call,
      target,
      arguments: received,
      catalog: this.catalog,
      files,
    });
    if (outcome.success && outcome.files) this.childFiles.push(...outcome.files);
    return outcome;
  }

  /** Validates against the output schema, then with the skill's own validator. */
  async validateOutput(output: Json): Promise<Failure | undefined> {
    const issues = validateOutput(this.skill, output);
    if (issues.length > 0) return invalidOutput('its output schema', describeIssues(issues), issues);
    if (!this.skill.validator) return undefined;
    const problems = await this.#options.validator(this, output);
    if (problems.length === 0) return undefined;
    const toIssue = (problem: string): Issue => ({
      path: '',
      expected: 'a result that the validator accepts',
      received: problem,
    });
    return invalidOutput('its validator', problems.join('; '), problems.map(toIssue));
  }
}

/** The delay before the next attempt, or undefined if the call must not be retried. */
function retryDelayMs(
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

/** Sets `outcome_unknown` if the skill's effects may have happened, so that nothing retries the call. */
export function markUnknownOutcome({ call, skill, catalog }: RunContext, failure: Failure): Failure {
  if (call.startedAt === undefined || !call.effectsAllowed || skill.idempotent || !catalog.hasEffects(skill))
    return failure;
  // A delegating skill knows which of its steps started, and marks its own failures.
  const failedAfterEffects =
    !skill.kind.delegates && ['SUB_SKILL_FAILED', 'INVALID_OUTPUT'].includes(failure.code);
  const interrupted = failure.interrupted || failure.code === 'TIMEOUT' || call.cancelled !== undefined;
  return interrupted || failedAfterEffects
    ? failure.with({ outcome_unknown: true, action: 'tell_user' })
    : failure;
}

function invalidOutput(rejectedBy: string, reason: string, issues: Issue[]): Failure {
  const message = `The skill's result was rejected by ${rejectedBy}: ${reason}`;
  return new Failure('INVALID_OUTPUT', message, { issues });
}
