import type { Call } from '../../core/call.ts';
import { Failure, type ErrorBody } from '../../core/errors.ts';
import { stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import type { StepReport } from '../../core/outcome.ts';
import { idOf } from '../../core/ref.ts';
import { requiredNames } from '../../schema/shape.ts';
import { canonicalJson, memberOf } from '../../schema/values.ts';
import type { Skill } from '../../skill/skill.ts';
import type { RunContext } from '../kind.ts';
import { conditionsMatch, render, renderInputs, type Scope } from '../render.ts';
import {
  WORKFLOW_LIMITS,
  type Loop,
  type Node,
  type Reference,
  type Step,
  type Target,
  type Workflow,
} from './definition.ts';
import { follow, hasDefault, outputOfStep } from './field-lookup.ts';
import { stepsOf } from './parse.ts';

/** One run of a workflow. It ends only when every call that it made has ended. */
export class WorkflowRun {
  readonly #calls: FlowCalls;
  readonly #outputs = new Map<string, Json>();
  #scope: Scope;

  constructor(
    private readonly run: RunContext,
    private readonly workflow: Workflow,
    private readonly onFallback: (step: Step) => void,
  ) {
    this.#calls = new FlowCalls(run);
    this.#scope = { request: run.input, context: run.call.context, outputs: this.#outputs };
  }

  async execute(): Promise<Json> {
    const { trigger, flow, steps, output } = this.workflow;
    if (trigger) await this.#trigger(trigger);
    for (const node of flow) await this.#node(node);
    let data: Json = null;
    await this.#at({ id: 'output' }, () => {
      const last = steps.findLast(({ id }) => this.#outputs.has(id));
      data = output ? render(output, this.#scope) : ((last && this.#outputs.get(last.id)) ?? null);
    });
    this.#calls.throwIfStopped();
    const refusal = await this.run.validateOutput(data).catch((error: unknown) => Failure.from(error));
    if (refusal) throw this.#calls.withEffects(refusal);
    return data;
  }

  /** Does `work` unless the flow has stopped, and puts its failure down to `position`. */
  async #at(position: Position, work: (position: Position) => Promise<void> | void): Promise<void> {
    try {
      if (!this.#calls.stopped) await work(position);
    } catch (error) {
      this.#calls.fail(position, Failure.from(error));
    }
  }

  #trigger({ ref }: Target): Promise<void> {
    return this.#at({ id: idOf(ref) }, async (position) => {
      const result = await this.#calls.invoke(position, ref, () => this.run.input);
      this.#scope = { ...this.#scope, request: dataOf(result) };
    });
  }

  #node(node: Node): Promise<void> {
    const steps = stepsOf(node);
    return this.#at({ id: (steps[0] as Step).id }, async (position) => {
      if (!conditionsMatch(node.when, this.#scope))
        steps.forEach((step) => this.#calls.note(step, 'skipped'));
      else if (node.kind === 'step') {
        const work = node.forEach ? this.#loop(node, node.forEach) : this.#step(node, position, this.#scope);
        this.#outputs.set(node.id, await work);
      } else if (node.kind === 'parallel') await Promise.all(node.nodes.map((branch) => this.#node(branch)));
      else for (const next of node.nodes) await this.#node(next);
    });
  }

  async #loop(step: Step, loop: Loop): Promise<Json[]> {
    const scopes = itemsOf(loop, this.#scope)
      .map((item, index) => ({ ...this.#scope, item, index }))
      .filter((scope) => conditionsMatch(loop.filter, scope));
    if (scopes.length === 0) this.#calls.note(step, 'succeeded');
    const outputs: Json[] = [];
    let characters = 0;
    // The lanes draw on one iterator, so each item is taken once.
    const queue = scopes.entries();
    const lane = async (): Promise<void> => {
      for (const [at, scope] of queue)
        await this.#at({ id: step.id, index: scope.index }, async (position) => {
          outputs[at] = await this.#step(step, position, scope);
          characters += stringifyJson(outputs[at]).length;
          if (characters > WORKFLOW_LIMITS.collectedCharacters)
            throw new Failure(
              'RESOURCE_EXCEEDED',
              `for_each may collect at most ${WORKFLOW_LIMITS.collectedCharacters} characters.`,
            );
        });
    };
    await Promise.all(Array.from({ length: loop.concurrency }, lane));
    return outputs;
  }

  async #step(step: Step, position: Position, scope: Scope): Promise<Json> {
    const attempt = ({ ref, inputs }: Target, asFallback: boolean): Promise<Json | Failure> => {
      const inputFor = ({ inputSchema }: Skill): Json =>
        inputs
          ? renderInputs(inputs, scope, this.#mayBeAbsent)
          : fillByName(inputSchema, step.earlier, scope);
      return this.#calls.invoke(position, ref, inputFor, asFallback);
    };
    let result = await attempt(step.target, false);
    if (step.fallback && result instanceof Failure && !result.body.outcome_unknown && !this.#calls.stopped) {
      this.onFallback(step);
      result = await attempt(step.fallback, true);
    }
    return dataOf(result);
  }

  /** A field that a step neither declares nor gives is most likely misspelt, and must not vanish in silence. */
  readonly #mayBeAbsent = (reference: Reference): boolean => {
    if (reference.root !== 'steps') return true;
    const { catalog, call } = this.run;
    const step = this.workflow.steps.find(({ id }) => id === reference.step) as Step;
    const output = outputOfStep(step, (ref) => catalog.resolveDependency(ref, call.sessionId));
    return follow(output, reference.path).presence === 'declared';
  };
}

function dataOf(result: Json | Failure): Json {
  if (result instanceof Failure) throw result;
  return result;
}

function itemsOf(loop: Loop, scope: Scope): Json[] {
  const items = render(loop.items, scope);
  if (!Array.isArray(items))
    throw new Failure(
      'EXEC_FAILED',
      `for_each needs a list, and got ${items === null ? 'null' : `a value of type ${typeof items}`}.`,
    );
  if (items.length > WORKFLOW_LIMITS.items)
    throw new Failure(
      'RESOURCE_EXCEEDED',
      `for_each takes at most ${WORKFLOW_LIMITS.items} items, and got ${items.length}.`,
    );
  return items;
}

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

  constructor(private readonly run: RunContext) {}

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

/** The required arguments of a step that has no `inputs`, taken by name from what came before it. */
export function fillByName(schema: JsonObject, earlier: readonly string[], scope: Scope): JsonObject {
  const entries: [string, Json][] = [];
  for (const name of requiredNames(schema)) {
    const value = findValue(name, earlier, scope);
    if (value !== undefined) entries.push([name, value]);
    else if (!hasDefault(schema, name)) refuseIfSkipped(name, earlier, scope);
  }
  return Object.fromEntries(entries);
}

/** Otherwise the step's own validation says what is missing. */
function refuseIfSkipped(name: string, earlier: readonly string[], scope: Scope): void {
  const skipped = earlier.findLast((id) => !scope.outputs.has(id));
  if (skipped !== undefined)
    throw new Failure('EXEC_FAILED', `Nothing gives the argument "${name}"; step "${skipped}" was skipped.`);
}

function findValue(name: string, earlier: readonly string[], scope: Scope): Json | undefined {
  const ofItem = memberOf(scope.item, name);
  if (ofItem !== undefined) return ofItem;
  if (name === 'item' && scope.item !== undefined) return scope.item;
  let value = memberOf(scope.request, name);
  let source = 'the request';
  for (const id of earlier) {
    const candidate = memberOf(scope.outputs.get(id), name);
    if (candidate === undefined) continue;
    // A skill with no output schema can give a second candidate that no check at load could see.
    if (value !== undefined && canonicalJson(value) !== canonicalJson(candidate))
      throw new Failure(
        'EXEC_FAILED',
        `The argument "${name}" is ambiguous: ${source} and step "${id}" give different values. The step needs inputs.`,
      );
    [value, source] = [candidate, `step "${id}"`];
  }
  return value;
}
