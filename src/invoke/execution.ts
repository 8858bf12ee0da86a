import { setTimeout as delay } from 'node:timers/promises';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { CallFile, KeptFile, Outcome, StepReport } from '../core/outcome.ts';
import type { CatalogView } from '../registry/view.ts';
import type { Run, Runner, RunResult } from '../runners/runner.ts';
import type { Skill } from '../skill/definition.ts';
import { checkResult, type Validator } from './output.ts';
import type { InvokeRequest, Prepared } from './request.ts';
import { markUnknownOutcome, retryDelayMs } from './retry.ts';

export interface ExecutionParts {
  runners: Record<Skill['implementation']['kind'], Runner>;
  validator: Validator;
  invoke(request: InvokeRequest): Promise<Outcome>;
}

/** One prepared call as it runs: what its runner is handed, and what it has gathered so far. */
export class Execution implements Run {
  readonly call: Call;
  readonly skill: Skill;
  readonly catalog: CatalogView;
  readonly input: JsonObject;
  readonly steps: StepReport[] = [];
  /** What the skills that it called have kept. */
  readonly childFiles: KeptFile[] = [];
  files: readonly CallFile[];
  attempts = 0;
  readonly #parts: ExecutionParts;

  constructor({ request, skill, catalog, input }: Prepared, parts: ExecutionParts) {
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
        const refusal = result.checked ? undefined : await this.check(result.data);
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

  check(output: Json): Promise<Failure | undefined> {
    return checkResult(this, output, this.#parts.validator);
  }
}
