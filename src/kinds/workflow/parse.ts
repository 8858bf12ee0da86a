import validRange from 'semver/ranges/valid.js';
import type { JsonPath } from '../../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson, textOf } from '../../core/json.ts';
import { idOf } from '../../core/ref.ts';
import {
  compileTemplate,
  expressionsOfCondition,
  type Locate,
  parseConditions,
  ParseContext,
  usesItem,
  type WorkflowFinding,
} from '../template.ts';
import {
  type Condition,
  type Loop,
  type Node,
  type Step,
  type Target,
  type Template,
  type Workflow,
  WORKFLOW_LIMITS,
} from './definition.ts';

/** Reads a workflow and compiles its templates. What depends on other skills waits for `linkWorkflow`. */
export function parseWorkflow(
  raw: JsonObject,
  locate: Locate,
): { workflow?: Workflow; findings: WorkflowFinding[] } {
  const reader = new ParseContext(locate);
  const trigger =
    raw.trigger_skill == null ? undefined : parseTarget(raw.trigger_skill, ['trigger_skill'], reader);
  const flow = parseNodes('serial', raw.steps, ['steps'], [], reader);
  const output = raw.output == null ? undefined : compileTemplate(raw.output, ['output'], reader);
  const { findings } = reader;
  if (findings.length > 0) return { findings };
  const steps = flow.flatMap(stepsOf);
  const refs = [...new Set(targetsOf({ trigger, steps }).map(({ ref }) => ref))];
  return { workflow: { refs, trigger, flow, steps, output }, findings };
}

export function targetsOf({ trigger, steps }: Pick<Workflow, 'trigger' | 'steps'>): Target[] {
  return [trigger, ...steps.flatMap((step) => [step.target, step.fallback])].filter((target) => !!target);
}

export function stepsOf(node: Node): Step[] {
  return node.kind === 'step' ? [node] : node.nodes.flatMap(stepsOf);
}

function parseNodes(
  kind: 'serial' | 'parallel',
  raw: Json | undefined,
  path: JsonPath,
  before: readonly string[],
  reader: ParseContext,
): Node[] {
  if (!Array.isArray(raw) || raw.length === 0) {
    reader.error(path, `${path.at(-1)} must be a list of at least one step`);
    return [];
  }
  const nodes: Node[] = [];
  let earlier = before;
  for (const [at, item] of raw.entries()) {
    if (reader.stepIds.size > WORKFLOW_LIMITS.steps) break;
    const node = parseNode(item, [...path, at], earlier, reader);
    if (!node) continue;
    nodes.push(node);
    if (kind === 'serial') earlier = [...earlier, ...stepsOf(node).map((step) => step.id)];
  }
  return nodes;
}

function parseNode(
  raw: Json,
  path: JsonPath,
  earlier: readonly string[],
  reader: ParseContext,
): Node | undefined {
  if (!isJsonObject(raw)) return parseStep({ skill: raw }, path, earlier, reader);
  const key = ['parallel', 'steps'].find((name) => name in raw);
  if (!key) return parseStep(raw, path, earlier, reader);
  reader.allowKeys(raw, path, [key, 'when', 'id', 'name', 'description']);
  const kind = key === 'parallel' ? key : 'serial';
  const when = parseConditions(raw.when, [...path, 'when'], reader);
  return { kind, when, nodes: parseNodes(kind, raw[key], [...path, key], earlier, reader) };
}

const KEYS = ['skill', 'id', 'name', 'description', 'inputs', 'when', 'fallback', 'for_each', 'concurrency'];

export function parseStep(
  raw: JsonObject,
  path: JsonPath,
  earlier: readonly string[],
  reader: ParseContext,
): Step {
  reader.allowKeys(raw, path, KEYS);
  const inputs = parseInputs(raw.inputs, [...path, 'inputs'], reader);
  const target = { ...parseTarget(raw.skill, [...path, 'skill'], reader), inputs };
  const id = claimId(raw.id ?? idOf(target.ref), raw.id == null ? path : [...path, 'id'], reader);
  const fallback =
    raw.fallback == null ? undefined : parseFallback(raw.fallback, [...path, 'fallback'], inputs, reader);
  const conditions = parseConditions(raw.when, [...path, 'when'], reader);
  const forEach = parseLoop(raw, path, conditions, reader);
  const when = conditions.filter((condition) => !forEach?.filter.includes(condition));
  return { kind: 'step', id, target, fallback, when, forEach, earlier };
}

export function parseTarget(raw: Json | undefined, path: JsonPath, reader: ParseContext): Target {
  const ref = typeof raw === 'string' ? raw.trim() : '';
  const match = /^[\w-]{1,64}(?:@(.+))?$/.exec(ref);
  if (raw === undefined) reader.error(path.slice(0, -1), 'a step needs a skill');
  else if (!match || validRange(match[1] ?? '*') === null)
    reader.error(path, `${stringifyJson(raw)} is not a skill reference: id, id@1.2.0 or id@RANGE`);
  return { ref, place: reader.locate(path) };
}

function claimId(raw: Json, path: JsonPath, reader: ParseContext): string {
  const id = textOf(raw);
  if (id !== '' && !/^[\p{L}\p{M}\p{N}_-]{1,64}$/u.test(id))
    reader.error(path, `the step id ${id} must be 1 to 64 letters, digits, _ or -`);
  else if (reader.stepIds.has(id))
    reader.error(path, `duplicate step id "${id}"; give each of these steps an id of its own`);
  else if (reader.stepIds.add(id).size > WORKFLOW_LIMITS.steps)
    reader.error(path, `a workflow may have at most ${WORKFLOW_LIMITS.steps} steps`);
  return id;
}

function parseInputs(raw: Json | undefined, path: JsonPath, reader: ParseContext): Template | undefined {
  if (raw == null) return undefined;
  const inputs = compileTemplate(raw, path, reader);
  if (inputs.kind !== 'object' && inputs.kind !== 'expression')
    reader.error(path, 'inputs must map argument names to values, or be one template that gives such a map');
  return inputs;
}

/** A fallback gets its step's inputs unless it has its own. */
function parseFallback(
  raw: Json,
  path: JsonPath,
  inputs: Template | undefined,
  reader: ParseContext,
): Target {
  if (!isJsonObject(raw)) return { ...parseTarget(raw, path, reader), inputs };
  reader.allowKeys(raw, path, ['skill', 'inputs']);
  const own = parseInputs(raw.inputs, [...path, 'inputs'], reader);
  return { ...parseTarget(raw.skill, [...path, 'skill'], reader), inputs: own ?? inputs };
}

function parseLoop(
  raw: JsonObject,
  path: JsonPath,
  when: Condition[],
  reader: ParseContext,
): Loop | undefined {
  if (raw.for_each === undefined) {
    if ('concurrency' in raw) reader.error([...path, 'concurrency'], 'concurrency needs a for_each');
    return undefined;
  }
  const items = compileTemplate(raw.for_each, [...path, 'for_each'], reader);
  if (items.kind !== 'array' && items.kind !== 'expression')
    reader.error([...path, 'for_each'], 'for_each must be a list, or one template that gives a list');
  const concurrency = Number(raw.concurrency ?? WORKFLOW_LIMITS.defaultConcurrency);
  if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > WORKFLOW_LIMITS.concurrency)
    reader.error(
      [...path, 'concurrency'],
      `concurrency must be a whole number from 1 to ${WORKFLOW_LIMITS.concurrency}`,
    );
  const filter = when.filter((condition) => expressionsOfCondition(condition).some(usesItem));
  return { items, concurrency, filter };
}
