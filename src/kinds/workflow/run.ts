import type { Call } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import { type Json, type JsonObject, stringifyJson } from '../../core/json.ts';
import type { StepReport } from '../../core/outcome.ts';
import { idOf } from '../../core/ref.ts';
import { requiredNames } from '../../schema/shape.ts';
import { canonicalJson, memberOf } from '../../schema/values.ts';
import { conditionsMatch, render, renderInputs, type TemplateScope } from '../../skill/render.ts';
import type { Skill } from '../../skill/skill.ts';
import type { Reference } from '../../skill/template.ts';
import { SUSPENDED, isSuspended, type RunContext, type StepId } from '../kind.ts';
import {
  type Loop,
  type Node,
  type Step,
  stepsOf,
  type Target,
  type Workflow,
  WORKFLOW_LIMITS,
} from './definition.ts';
import { hasDefault, lookUpField, stepOutputType } from './field-lookup.ts';

/** Identifies a step, or one item of a `for_each` step. */
interface StepPosition {
  id: string;
  index?: number;
}

type Role = 'step' | 'trigger' | 'fallback';

/**
 * One execution of a workflow. It finishes only after every call that it made has finished. A step that waits for
 * approval holds back only the steps that come after it, and the run then ends with `SUSPENDED`.
 */
export class WorkflowRun {
  readonly #calls: StepCalls;
  readonly #outputs = new Map<string, Json>();
  #scope: TemplateScope;

  constructor(
    private readonly run: RunContext,
    private readonly workflow: Workflow,
    private readonly onFallback: (step: Step) => void,
  ) {
    this.#calls = new StepCalls(run);
    this.#scope = { request: run.input, context: run.call.context, outputs: this.#outputs };
  }

  async execute(): Promise<Json> {
    const { trigger, flow, steps, output } = this.workflow;
    try {
      if (trigger) await this.#runTrigger(trigger);
      for (const node of flow) await this.#runNode(node);
    } catch (waiting) {
      this.#calls.throwIfStopped();
      throw waiting;
    }
    let data: Json = null;
    await this.#runGuarded({ id: 'output' }, () => {
      const last = steps.findLast(({ id }) => this.#outputs.has(id));
      data = output ? render(output, this.#scope) : ((last && this.#outputs.get(last.id)) ?? null);
    });
    this.#calls.throwIfStopped();
    return data;
  }

  /** Runs `work` unless the workflow has stopped, and attributes any error to `position`. Rejects only to wait. */
  async #runGuarded(
    position: StepPosition,
    work: (position: StepPosition) => Promise<void> | void,
  ): Promise<void> {
    try {
      if (!this.#calls.stopped) await work(position);
    } catch (error) {
      if (error === SUSPENDED) throw error;
      this.#calls.fail(position, Failure.from(error));
    }
  }

  #runTrigger({ ref }: Target): Promise<void> {
    return this.#runGuarded({ id: idOf(ref) }, async (position) => {
      const result = await this.#calls.invoke(position, ref, () => this.run.input, 'trigger');
      this.#scope = { ...this.#scope, request: unwrap(result) };
    });
  }

  #runNode(node: Node): Promise<void> {
    const steps = stepsOf(node);
    return this.#runGuarded({ id: (steps[0] as Step).id }, async (position) => {
      if (!conditionsMatch(node.when, this.#scope))
        steps.forEach((step) => this.#calls.reportWithoutCall(step, 'skipped'));
      else if (node.kind === 'step') {
        const output = node.forEach
          ? this.#runLoop(node, node.forEach)
          : this.#runStep(node, position, this.#scope);
        this.#outputs.set(node.id, await output);
      } else if (node.kind === 'parallel')
        await allBranches(node.nodes.map((branch) => this.#runNode(branch)));
      else for (const next of node.nodes) await this.#runNode(next);
    });
  }

  async #runLoop(step: Step, loop: Loop): Promise<Json[]> {
    const scopes = renderItems(loop, this.#scope)
      .map((item, index) => ({ ...this.#scope, item, index }))
      .filter((scope) => conditionsMatch(loop.filter, scope));
    if (scopes.length === 0) this.#calls.reportWithoutCall(step, 'succeeded');
    const outputs: Json[] = [];
    let characters = 0;
    let isWaiting = false;
    // The consumers share one iterator, so each item is processed once.
    const queue = scopes.entries();
    const consume = async (): Promise<void> => {
      for (const [slot, scope] of queue) {
        // With `concurrency: 1` the items run in order, so none may overtake one that waits.
        if (isWaiting && loop.concurrency === 1) return;
        await this.#runGuarded({ id: step.id, index: scope.index }, async (position) => {
          outputs[slot] = await this.#runStep(step, position, scope);
          characters += stringifyJson(outputs[slot]).length;
          if (characters > WORKFLOW_LIMITS.collectedCharacters)
            throw new Failure(
              'RESOURCE_EXCEEDED',
              `for_each may collect at most ${WORKFLOW_LIMITS.collectedCharacters} characters.`,
            );
        }).catch(() => {
          isWaiting = true;
        });
      }
    };
    await Promise.all(Array.from({ length: loop.concurrency }, consume));
    if (isWaiting) throw SUSPENDED;
    return outputs;
  }

  async #runStep(step: Step, position: StepPosition, scope: TemplateScope): Promise<Json> {
    const attempt = ({ ref, inputs }: Target, role: Role): Promise<Json | Failure> => {
      const inputFor = ({ inputSchema }: Skill): Json =>
        inputs ? renderInputs(inputs, scope, this.#isOptional) : fillByName(inputSchema, step.earlier, scope);
      return this.#calls.invoke(position, ref, inputFor, role);
    };
    let result = await attempt(step.target, 'step');
    if (step.fallback && result instanceof Failure && allowsFallback(result) && !this.#calls.stopped) {
      this.onFallback(step);
      result = await attempt(step.fallback, 'fallback');
    }
    return unwrap(result);
  }

  /** A field that a step neither declares nor returns is probably misspelled, so it is not silently omitted. */
  readonly #isOptional = (reference: Reference): boolean => {
    if (reference.root !== 'steps') return true;
    const { catalog, call } = this.run;
    const step = this.workflow.steps.find(({ id }) => id === reference.step) as Step;
    const output = stepOutputType(step, (ref) => catalog.resolveDependency(ref, call.sessionId));
    return lookUpField(output, reference.path).presence === 'declared';
  };
}

/** Tracks the calls of one workflow run, and the first failure, which stops the run. */
class StepCalls {
  readonly #running = new Set<Call>();
  #failure: Failure | undefined;

  constructor(private readonly run: RunContext) {}

  get stopped(): boolean {
    return this.#failure !== undefined || this.run.call.cancelled !== undefined;
  }

  /** Calls a skill and reports the call in `steps`. A failure of the skill is returned; one of `inputFor` is thrown. */
  async invoke(
    position: StepPosition,
    ref: string,
    inputFor: (skill: Skill) => Json,
    role: Role,
  ): Promise<Json | Failure> {
    const { skill, report } = this.#startReport(position, ref, 'failed');
    if (role === 'fallback') Object.assign(report, { id: report.skill, fallback_for: position.id });
    const key = `${role}:${position.id}:${position.index ?? ''}`;
    const result =
      skill instanceof Failure ? skill : await this.#call(skill, inputFor(skill), { key, report });
    if (!(result instanceof Failure)) report.outcome = 'succeeded';
    else if (this.stopped) report.outcome = 'cancelled';
    else if (result === SUSPENDED) report.outcome = 'waiting';
    else report.code = result.code;
    return result;
  }

  reportWithoutCall({ id, target }: Step, outcome: 'skipped' | 'succeeded'): void {
    this.#startReport({ id }, target.ref, outcome);
  }

  /** The first failure becomes the workflow's failure, and cancels all running calls. */
  fail(position: StepPosition, { body: cause, detail }: Failure): void {
    if (this.stopped) return;
    const item = position.index === undefined ? '' : ` (item ${position.index})`;
    this.#failure = new Failure('SUB_SKILL_FAILED', `Step "${position.id}"${item} failed: ${cause.message}`, {
      action: cause.action,
      step: position.id,
      cause,
      detail,
      retry_after: cause.retry_after,
    });
    const reason = new Failure('CANCELLED', `Step "${position.id}" failed.`);
    for (const call of this.#running) call.cancel(reason);
  }

  throwIfStopped(): void {
    const failure = this.#failure ?? this.run.call.cancelled;
    if (!failure) return;
    for (const report of this.run.steps) if (report.outcome === 'waiting') report.outcome = 'cancelled';
    throw failure;
  }

  #startReport(
    position: StepPosition,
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

  async #call(skill: Skill, input: Json, step: StepId): Promise<Json | Failure> {
    const call = this.run.call.child();
    this.#running.add(call);
    const outcome = await this.run.invoke(skill, input, call, step).finally(() => this.#running.delete(call));
    step.report.execution_ms = outcome.execution_ms;
    if (isSuspended(outcome)) return SUSPENDED;
    return outcome.success ? outcome.data : Failure.fromBody(outcome.error);
  }
}

/** Unlike `Promise.all`, lets the other branches go as far as they can when one waits. */
async function allBranches(branches: Promise<void>[]): Promise<void> {
  const results = await Promise.allSettled(branches);
  if (results.some(({ status }) => status === 'rejected')) throw SUSPENDED;
}

function allowsFallback({ body }: Failure): boolean {
  return !body.outcome_unknown && body.code !== 'APPROVAL_REQUIRED';
}

function unwrap(result: Json | Failure): Json {
  if (result instanceof Failure) throw result;
  return result;
}

function renderItems(loop: Loop, scope: TemplateScope): Json[] {
  const items = render(loop.items, scope);
  if (!Array.isArray(items))
    throw new Failure(
      'EXEC_FAILED',
      `for_each needs a list, but got ${items === null ? 'null' : `a value of type ${typeof items}`}.`,
    );
  if (items.length > WORKFLOW_LIMITS.items)
    throw new Failure(
      'RESOURCE_EXCEEDED',
      `for_each takes at most ${WORKFLOW_LIMITS.items} items, but got ${items.length}.`,
    );
  return items;
}

/** Builds the required arguments of a step without `inputs` from same-named fields of the item, request and outputs. */
function fillByName(schema: JsonObject, earlier: readonly string[], scope: TemplateScope): JsonObject {
  const entries: [string, Json][] = [];
  for (const name of requiredNames(schema)) {
    const value = findArgument(name, earlier, scope);
    if (value !== undefined) entries.push([name, value]);
    else if (!hasDefault(schema, name)) throwIfStepWasSkipped(name, earlier, scope);
  }
  return Object.fromEntries(entries);
}

/** If no step was skipped, input validation reports the missing argument. */
function throwIfStepWasSkipped(name: string, earlier: readonly string[], scope: TemplateScope): void {
  const skipped = earlier.findLast((id) => !scope.outputs.has(id));
  if (skipped !== undefined)
    throw new Failure(
      'EXEC_FAILED',
      `There is no value for the argument "${name}"; step "${skipped}" was skipped.`,
    );
}

function findArgument(name: string, earlier: readonly string[], scope: TemplateScope): Json | undefined {
  const itemField = memberOf(scope.item, name);
  if (itemField !== undefined) return itemField;
  if (name === 'item' && scope.item !== undefined) return scope.item;
  let value = memberOf(scope.request, name);
  let source = 'the request';
  for (const id of earlier) {
    const candidate = memberOf(scope.outputs.get(id), name);
    if (candidate === undefined) continue;
    // A skill without an output schema can return a second candidate, which linking cannot detect.
    if (value !== undefined && canonicalJson(value) !== canonicalJson(candidate))
      throw new Failure(
        'EXEC_FAILED',
        `The argument "${name}" is ambiguous: ${source} and step "${id}" have different values. Add inputs to the step.`,
      );
    [value, source] = [candidate, `step "${id}"`];
  }
  return value;
}
