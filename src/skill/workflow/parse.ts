import type { JsonPath } from '../../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { parseConditions } from './condition.ts';
import type { Node, Step, Target, Workflow } from './definition.ts';
import { WORKFLOW_LIMITS } from './limits.ts';
import { Reader, type Locate, type WorkflowFinding } from './reader.ts';
import { parseStep, parseTarget } from './step.ts';
import { compileTemplate } from './template.ts';

/** Reads a workflow and compiles its templates. What depends on other skills waits for `linkWorkflow`. */
export function parseWorkflow(
  raw: JsonObject,
  locate: Locate,
): { workflow?: Workflow; findings: WorkflowFinding[] } {
  const reader = new Reader(locate);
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
  reader: Reader,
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

function parseNode(raw: Json, path: JsonPath, earlier: readonly string[], reader: Reader): Node | undefined {
  if (!isJsonObject(raw)) return parseStep({ skill: raw }, path, earlier, reader);
  const key = ['parallel', 'steps'].find((name) => name in raw);
  if (!key) return parseStep(raw, path, earlier, reader);
  reader.allowKeys(raw, path, [key, 'when', 'id', 'name', 'description']);
  const kind = key === 'parallel' ? key : 'serial';
  const when = parseConditions(raw.when, [...path, 'when'], reader);
  return { kind, when, nodes: parseNodes(kind, raw[key], [...path, key], earlier, reader) };
}
