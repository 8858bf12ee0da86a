import { hash } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import type { CatalogView } from '../catalog/view.ts';
import type { Call } from '../core/call.ts';
import { EffectLog, type EffectRecord } from '../core/effects.ts';
import { Failure, type Issue } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { CallFile, Outcome, OutputFile, StepReport } from '../core/outcome.ts';
import type { RunContext, Runner, RunResult, StepId } from '../kinds/kind.ts';
import { describeIssues, validateOutput } from '../schema/validate.ts';
import { canonicalJson } from '../schema/values.ts';
import { DEFAULT_RETRY, type Skill } from '../skill/skill.ts';
import type { Checkpoint } from './checkpoints.ts';
import type { InvokeRequest, PreparedCall } from './prepared-call.ts';

/** As long as a UUID, which every API that takes a key accepts. */
export const IDEMPOTENCY_KEY_LENGTH = 36;

export interface ExecutionOptions {
  runner: Runner;
  /** Runs the skill's own validator and returns the problems that it found. */
  validator(run: RunContext, output: Json): Promise<string[]>;
  invoke(request: InvokeRequest, checkpoint?: Checkpoint): Promise<Outcome>;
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
  /** The unfinished child calls, if this call can have effects. */
  #running: Map<Call, Promise<Outcome>> | undefined;
  readonly #checkpoint: Checkpoint | undefined;
  /** How often this attempt's code has made each child call. */
  #childCounts: Map<string, number> | undefined;

  constructor(
    { skill, catalog, input, files }: PreparedCall,
    call: Call,
    options: ExecutionOptions,
    checkpoint?: Checkpoint,
  ) {
    this.#checkpoint = checkpoint;
    this.call = call;
    this.skill = skill;
    this.catalog = catalog;
    this.input = input;
    this.files = files;
    this.#options = options;
  }

  /** Runs the skill and validates its output, retrying while that is safe. */
  async perform(): Promise<RunResult> {
    const { call, skill, catalog } = this;
    if (call.effectsAllowed && catalog.hasEffects(skill)) call.effects = new EffectLog(skill, call);
    for (;;) {
      try {
        if (call.cancelled) throw call.cancelled;
        this.attempts++;
        const result = await this.#options.runner(this);
        if (call.effects) await this.#endAttempt(call.effects);
        const invalid = result.validated ? undefined : await this.validateOutput(result.data);
        if (invalid) throw invalid;
        return result;
      } catch (thrown) {
        const failure = Failure.from(thrown);
        if (call.effects) await this.#endAttempt(call.effects, failure);
        const delayMs = retryDelayMs(this, failure, this.attempts);
        if (delayMs === undefined) throw failure;
        // Cancellation ends the delay early, and the next iteration throws it.
        await delay(delayMs, undefined, { signal: call.signal }).catch(() => undefined);
        this.steps.length = this.childFiles.length = 0;
        this.#childCounts = undefined;
      }
    }
  }

  async invoke(
    target: string | Skill,
    input: Json,
    call: Call = this.call.child(),
    step?: StepId,
  ): Promise<Outcome> {
    const checkpoint = step && this.#checkpoint?.step(step.key, step.report);
    const known = checkpoint?.resultWithoutRunning(call);
    if (known) {
      call.finish();
      this.#include(known.outcome, known.effects);
      return known.outcome;
    }
    call.idempotencyKey = this.#idempotencyKeyOf(target, input, step);
    // A delegating skill, such as a workflow, has no request folder, so its input files go to its steps.
    const files = this.skill.kind.delegates && this.files.length > 0 ? this.files : undefined;
    const received = { source: 'program', value: input } as const;
    const request = { call, target, arguments: received, catalog: this.catalog, files };
    const running = this.#options.invoke(request, checkpoint);
    if (this.call.effects) (this.#running ??= new Map()).set(call, running);
    const outcome = await running;
    this.#running?.delete(call);
    this.#include(outcome, call.effects?.record);
    if (checkpoint) await checkpoint.end(call, outcome);
    return outcome;
  }

  #include(outcome: Outcome, effects: EffectRecord | undefined): void {
    if (effects) this.call.effects?.include(effects, outcome.success);
    if (outcome.success && outcome.files) this.childFiles.push(...outcome.files);
  }

  /** Code may make its calls in another order on the next attempt, so they are told apart by their arguments. */
  #idempotencyKeyOf(target: string | Skill, input: Json, step: StepId | undefined): string | undefined {
    const { idempotencyKey, id, effects } = this.call;
    let place = step?.key;
    if (place === undefined) {
      if (!effects) return undefined;
      const child = hash('sha256', canonicalJson([typeof target === 'string' ? target : target.id, input]));
      const count = (this.#childCounts ??= new Map<string, number>()).get(child) ?? 0;
      this.#childCounts.set(child, count + 1);
      place = `${child}:${count}`;
    }
    return hash('sha256', `${idempotencyKey ?? id}/${place}`).slice(0, IDEMPOTENCY_KEY_LENGTH);
  }

  /** Validates against the output schema, then with the skill's own validator. */
  async validateOutput(output: Json): Promise<Failure | undefined> {
    const issues = this.skill.implementation.outputSchemaIsAdvisory ? [] : validateOutput(this.skill, output);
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

  /** Stops the child calls that a handler left running, and waits for them, so that the log is complete. */
  async #endAttempt(effects: EffectLog, failure?: Failure): Promise<void> {
    effects.endAttempt({ verdict: failure?.origin === 'verdict' });
    if (!this.#running?.size) return;
    for (const child of this.#running.keys()) child.cancel();
    await Promise.all(this.#running.values());
  }
}

/** The delay before the next attempt, or undefined if the call must not be retried. */
function retryDelayMs({ call, skill }: RunContext, failure: Failure, attempts: number): number | undefined {
  if (!failure.transient || failure.code === 'INVALID_PARAMS' || call.cancelled) return undefined;
  if (call.effects && !call.effects.mayRetry) return undefined;
  const policy = skill.retry ?? DEFAULT_RETRY;
  if (attempts >= policy.attempts) return undefined;
  const delayMs = policy.backoffMs * 2 ** (attempts - 1);
  return delayMs < call.remainingMs() ? delayMs : undefined;
}

function invalidOutput(rejectedBy: string, reason: string, issues: Issue[]): Failure {
  const message = `The skill's result was rejected by ${rejectedBy}: ${reason}`;
  return new Failure('INVALID_OUTPUT', message, { issues });
}
