import type { RE2JS } from 're2js';
import type { JsonPath } from '../../core/arguments.ts';
import type { Problem } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import type { Implementation } from '../../skill/skill.ts';

export interface Workflow {
  /** Every skill reference that it can call: steps, fallbacks and the trigger. */
  readonly refs: readonly string[];
  /** Takes the caller's input; its output becomes `request`. */
  readonly trigger?: Target;
  readonly flow: readonly Node[];
  /** The steps of `flow`, in the order they are written. */
  readonly steps: readonly Step[];
  /** Absent: the output of the last step that ran. */
  readonly output?: Template;
}

export type Node = Step | Group;

export interface Group {
  readonly kind: 'parallel' | 'serial';
  readonly when: readonly Condition[];
  readonly nodes: readonly Node[];
}

export interface Step {
  readonly kind: 'step';
  readonly id: string;
  readonly target: Target;
  readonly fallback?: Target;
  /** All must hold. */
  readonly when: readonly Condition[];
  readonly forEach?: Loop;
  /** The ids of the steps that have ended when this one starts. */
  readonly earlier: readonly string[];
}

export interface Loop {
  readonly items: Template;
  readonly concurrency: number;
  /** The conditions that speak of the item, and so leave out single items. */
  readonly filter: readonly Condition[];
}

/** A skill to call, and with what. */
export interface Target {
  readonly ref: string;
  /** Absent: the required ones are filled by name. */
  readonly inputs?: Template;
  readonly place: SourceLocation;
}

export type Condition =
  | { operator: 'equals' | 'not_equals' | 'contains'; value: Template; operand: Template }
  | { operator: 'matches'; value: Template; pattern: RE2JS };

/** A JSON value with holes, compiled at load. Only the author's text is ever compiled. */
export type Template =
  | { kind: 'constant'; value: Exclude<Json, object> }
  | { kind: 'expression'; expression: Expression }
  | { kind: 'text'; parts: readonly (string | Expression)[] }
  | { kind: 'array'; items: readonly Template[] }
  | { kind: 'object'; members: readonly (readonly [string, Template])[] };

/** `a ?? b ?? "default"` */
export interface Expression {
  readonly source: string;
  readonly references: readonly Reference[];
  /** As JSON text, so that no two calls share one value. */
  readonly defaultJson?: string;
  readonly place: SourceLocation;
}

export type Reference =
  | { root: 'request' | 'context' | 'item' | 'index'; path: JsonPath }
  | { root: 'steps'; step: string; path: JsonPath };

export type SourceLocation = Pick<Problem, 'file' | 'line'>;

export const WORKFLOW_LIMITS = {
  /** Steps in one workflow. Each step remembers those before it, so the cost is quadratic. */
  steps: 200,
  /** Items in one `for_each`. */
  items: 1000,
  /** Items of one `for_each` that run at a time, unless it sets `concurrency`. */
  defaultConcurrency: 4,
  concurrency: 64,
  /** What one `for_each` collects, as JSON text. The service holds all of it until the flow ends. */
  collectedCharacters: 32 * 1024 * 1024,
  /** Matching takes time in proportion to the pattern's size as well as the text's. */
  patternCharacters: 1000,
} as const;

export interface WorkflowImplementation extends Implementation {
  readonly workflow: Workflow;
}
