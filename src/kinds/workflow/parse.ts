import validRange from 'semver/ranges/valid.js';
import type { JsonPath } from '../../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson, textOf } from '../../core/json.ts';
import { idOf } from '../../core/ref.ts';
import type { Value } from '../../skill/document.ts';
import {
  compileTemplate,
  type Condition,
  type Expression,
  expressionsOfCondition,
  parseConditions,
  ParseContext,
  type Template,
} from '../../skill/template.ts';
import {
  type Loop,
  type Node,
  type Step,
  stepsOf,
  type Target,
  targetsOf,
  type Workflow,
  WORKFLOW_LIMITS,
} from './definition.ts';

/** Parses a workflow and compiles its templates. Checks that depend on other skills are in `linkWorkflow`. */
export function parseWorkflow(root: Value): Workflow | undefined {
  const raw = isJsonObject(root.json) ? root.json : {};
  const context = new WorkflowContext((path) => ({ file: root.file, line: root.at(...path).line }));
  const trigger =
    raw.trigger_skill == null ? undefined : parseTarget(raw.trigger_skill, ['trigger_skill'], context);
  const flow = parseNodes('serial', raw.steps, ['steps'], [], context);
  const output = raw.output == null ? undefined : compileTemplate(raw.output, ['output'], context);
  for (const { path, message } of context.errors) root.at(...path).report('error', message);
  if (context.errors.length > 0) return undefined;
  const steps = flow.flatMap(stepsOf);
  const refs = [...new Set(targetsOf({ trigger, steps }).map(({ ref }) => ref))];
  return { refs, trigger, flow, steps, output };
}

class WorkflowContext extends ParseContext {
  readonly stepIds = new Set<string>();
}

const STEP_KEYS = [
  'skill',
  'id',
  'name',
  'description',
  'inputs',
  'when',
  'if',
  'fallback',
  'for_each',
  'concurrency',
];

/** `before` lists the steps that have finished when the group starts. */
function parseNodes(
  kind: 'serial' | 'parallel',
  raw: Json | undefined,
  path: JsonPath,
  before: readonly string[],
  context: WorkflowContext,
): Node[] {
  if (!Array.isArray(raw) || raw.length === 0) {
    context.error(path, `${path.at(-1)} must be a list of at least one step`);
    return [];
  }
  const nodes: Node[] = [];
  let earlier = before;
  for (const [index, item] of raw.entries()) {
    if (context.stepIds.size > WORKFLOW_LIMITS.steps) break;
    const node = parseNode(item, [...path, index], earlier, context);
    nodes.push(node);
    if (kind === 'serial') earlier = [...earlier, ...stepsOf(node).map((step) => step.id)];
  }
  return nodes;
}

function parseNode(raw: Json, path: JsonPath, earlier: readonly string[], context: WorkflowContext): Node {
  if (!isJsonObject(raw)) return parseStep({ skill: raw }, path, earlier, context);
  const key = ['parallel', 'steps'].find((name) => name in raw);
  if (!key) return parseStep(raw, path, earlier, context);
  context.checkKeys(raw, path, [key, 'when', 'if', 'id', 'name', 'description']);
  const kind = key === 'parallel' ? key : 'serial';
  const when = parseWhen(raw, path, context);
  return { kind, when, nodes: parseNodes(kind, raw[key], [...path, key], earlier, context) };
}

function parseStep(
  raw: JsonObject,
  path: JsonPath,
  earlier: readonly string[],
  context: WorkflowContext,
): Step {
  context.checkKeys(raw, path, STEP_KEYS);
  const inputs = parseInputs(raw.inputs, [...path, 'inputs'], context);
  const target = { ...parseTarget(raw.skill, [...path, 'skill'], context), inputs };
  const id = registerStepId(raw.id ?? idOf(target.ref), raw.id == null ? path : [...path, 'id'], context);
  const fallback =
    raw.fallback == null ? undefined : parseFallback(raw.fallback, [...path, 'fallback'], inputs, context);
  const conditions = parseWhen(raw, path, context);
  const forEach = parseLoop(raw, path, conditions, context);
  const when = conditions.filter((condition) => !forEach?.filter.includes(condition));
  return { kind: 'step', id, target, fallback, when, forEach, earlier };
}

function parseWhen(raw: JsonObject, path: JsonPath, context: ParseContext): Condition[] {
  if ('when' in raw && 'if' in raw)
    context.error([...path, 'if'], 'if is an alias of when; use only one of them');
  const key = 'if' in raw ? 'if' : 'when';
  return parseConditions(raw[key], [...path, key], context);
}

function parseTarget(raw: Json | undefined, path: JsonPath, context: ParseContext): Target {
  const ref = typeof raw === 'string' ? raw.trim() : '';
  const match = /^[\w-]{1,64}(?:@(.+))?$/.exec(ref);
  if (raw === undefined) context.error(path.slice(0, -1), 'a step needs a skill');
  else if (!match || validRange(match[1] ?? '*') === null)
    context.error(path, `${stringifyJson(raw)} is not a skill reference: id, id@1.2.0 or id@RANGE`);
  return { ref, location: context.locate(path) };
}

function registerStepId(raw: Json, path: JsonPath, context: WorkflowContext): string {
  const id = textOf(raw);
  if (id !== '' && !/^[\p{L}\p{M}\p{N}_-]{1,64}$/u.test(id))
    context.error(path, `the step id ${id} must be 1 to 64 letters, digits, _ or -`);
  else if (context.stepIds.has(id))
    context.error(path, `duplicate step id "${id}"; give each step a unique id`);
  else if (context.stepIds.add(id).size > WORKFLOW_LIMITS.steps)
    context.error(path, `a workflow may have at most ${WORKFLOW_LIMITS.steps} steps`);
  return id;
}

function parseInputs(raw: Json | undefined, path: JsonPath, context: ParseContext): Template | undefined {
  if (raw == null) return undefined;
  const inputs = compileTemplate(raw, path, context);
  if (inputs.kind !== 'object' && inputs.kind !== 'expression')
    context.error(
      path,
      'inputs must map argument names to values, or be a template that evaluates to such a map',
    );
  return inputs;
}

/** A fallback uses the inputs of its step unless it has its own. */
function parseFallback(
  raw: Json,
  path: JsonPath,
  stepInputs: Template | undefined,
  context: ParseContext,
): Target {
  if (!isJsonObject(raw)) return { ...parseTarget(raw, path, context), inputs: stepInputs };
  context.checkKeys(raw, path, ['skill', 'inputs']);
  const inputs = parseInputs(raw.inputs, [...path, 'inputs'], context) ?? stepInputs;
  return { ...parseTarget(raw.skill, [...path, 'skill'], context), inputs };
}

function parseLoop(
  raw: JsonObject,
  path: JsonPath,
  when: Condition[],
  context: ParseContext,
): Loop | undefined {
  if (raw.for_each === undefined) {
    if ('concurrency' in raw) context.error([...path, 'concurrency'], 'concurrency needs a for_each');
    return undefined;
  }
  const items = compileTemplate(raw.for_each, [...path, 'for_each'], context);
  if (items.kind !== 'array' && items.kind !== 'expression')
    context.error([...path, 'for_each'], 'for_each must be a list, or a template that evaluates to a list');
  const concurrency = Number(raw.concurrency ?? WORKFLOW_LIMITS.defaultConcurrency);
  if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > WORKFLOW_LIMITS.concurrency)
    context.error(
      [...path, 'concurrency'],
      `concurrency must be a whole number from 1 to ${WORKFLOW_LIMITS.concurrency}`,
    );
  const filter = when.filter((condition) => expressionsOfCondition(condition).some(usesLoopVariable));
  return { items, concurrency, filter };
}

function usesLoopVariable({ references }: Expression): boolean {
  return references.some(({ root }) => root === 'item' || root === 'index');
}
