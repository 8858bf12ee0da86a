import { Failure } from '../../core/errors.ts';
import { stringifyJson, type Json } from '../../core/json.ts';
import { idOf } from '../../core/ref.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Loop, Node, Reference, Step, Target, Workflow } from '../../skill/workflow/definition.ts';
import { follow, outputOfStep } from '../../skill/workflow/fields.ts';
import { WORKFLOW_LIMITS } from '../../skill/workflow/limits.ts';
import { stepsOf } from '../../skill/workflow/parse.ts';
import type { Run } from '../runner.ts';
import { FlowCalls, type Position } from './calls.ts';
import { allHold } from './conditions.ts';
import { fillByName } from './fill.ts';
import { render, renderInputs } from './render.ts';
import type { Scope } from './scope.ts';

/** One run of a workflow. It ends only when every call that it made has ended. */
export class Flow {
  readonly #calls: FlowCalls;
  readonly #outputs = new Map<string, Json>();
  #scope: Scope;

  constructor(
    private readonly run: Run,
    private readonly workflow: Workflow,
    private readonly onFallback: (step: Step) => void,
  ) {
    this.#calls = new FlowCalls(run);
    this.#scope = { request: run.input, context: run.call.context, outputs: this.#outputs };
  }

  async perform(): Promise<Json> {
    const { trigger, flow, steps, output } = this.workflow;
    if (trigger) await this.#trigger(trigger);
    for (const node of flow) await this.#node(node);
    let data: Json = null;
    await this.#at({ id: 'output' }, () => {
      const last = steps.findLast(({ id }) => this.#outputs.has(id));
      data = output ? render(output, this.#scope) : ((last && this.#outputs.get(last.id)) ?? null);
    });
    this.#calls.throwIfStopped();
    const refusal = await this.run.check(data).catch((error: unknown) => Failure.from(error));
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
      if (!allHold(node.when, this.#scope)) steps.forEach((step) => this.#calls.note(step, 'skipped'));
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
      .filter((scope) => allHold(loop.filter, scope));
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
