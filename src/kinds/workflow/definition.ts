import type { Implementation } from '../../skill/skill.ts';
import type { Condition, SourceLocation, Template } from '../../skill/template.ts';

export interface Workflow {
  /** All skill references that it can call: the trigger, the steps and their fallbacks. */
  readonly refs: readonly string[];
  /** Runs first, on the caller's input. Its output becomes `request`. */
  readonly trigger?: Target;
  readonly flow: readonly Node[];
  /** The steps of `flow`, flattened in source order. */
  readonly steps: readonly Step[];
  /** Defaults to the output of the last step that ran. */
  readonly output?: Template;
}

export interface WorkflowImplementation extends Implementation {
  readonly workflow: Workflow;
}

export type Node = Step | Group;

interface Group {
  readonly kind: 'parallel' | 'serial';
  readonly when: readonly Condition[];
  readonly nodes: readonly Node[];
}

export interface Step {
  readonly kind: 'step';
  readonly id: string;
  readonly target: Target;
  readonly fallback?: Target;
  /** The step runs only if all of these are true. */
  readonly when: readonly Condition[];
  readonly forEach?: Loop;
  /** The ids of the steps that have finished when this one starts. */
  readonly earlier: readonly string[];
}

export interface Loop {
  readonly items: Template;
  readonly concurrency: number;
  /** The conditions that use `item` or `index`. They filter the items instead of skipping the step. */
  readonly filter: readonly Condition[];
}

/** A skill to call, and its arguments. */
export interface Target {
  readonly ref: string;
  /** If undefined, the required arguments are filled by name. */
  readonly inputs?: Template;
  readonly location: SourceLocation;
}

export const WORKFLOW_LIMITS = {
  /** Steps in one workflow. Each step stores the ids of the earlier ones, so the cost is quadratic. */
  steps: 200,
  /** Items in one `for_each`. */
  items: 1000,
  /** Items of one `for_each` that run concurrently, unless it sets `concurrency`. */
  defaultConcurrency: 4,
  concurrency: 64,
  /** The total output of one `for_each`, as JSON text. It stays in memory until the workflow ends. */
  collectedCharacters: 32 * 1024 * 1024,
} as const;

export function targetsOf({ trigger, steps }: Pick<Workflow, 'trigger' | 'steps'>): Target[] {
  return [trigger, ...steps.flatMap((step) => [step.target, step.fallback])].filter((target) => !!target);
}

export function stepsOf(node: Node): Step[] {
  return node.kind === 'step' ? [node] : node.nodes.flatMap(stepsOf);
}
