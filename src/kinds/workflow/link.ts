import type { Problem } from '../../core/errors.ts';
import { ArgumentNames } from '../../schema/compiled-schema.ts';
import { requiredNames } from '../../schema/shape.ts';
import type { Skill } from '../../skill/skill.ts';
import { expressionsOf, expressionsOfCondition } from '../template.ts';
import type {
  Expression,
  Node,
  Reference,
  SourceLocation,
  Step,
  Target,
  Template,
  Workflow,
  WorkflowImplementation,
} from './definition.ts';
import { follow, hasDefault, inputOf, outputOfStep, sourceOf, type Source } from './field-lookup.ts';
import { stepsOf, targetsOf } from './parse.ts';

export type Resolve = (ref: string) => Skill | undefined;

/**
 * Checks a workflow against the skills that it names, and lends it its trigger's input schema. After an error
 * there is no `skill`. Any other kind of skill comes back as it is.
 */
export function linkWorkflow(skill: Skill, resolve: Resolve): { skill?: Skill; problems: Problem[] } {
  const workflow = workflowOf(skill);
  if (!workflow) return { skill, problems: [] };
  const problems: Problem[] = [];
  const report: Report = (place, message, severity = 'error') => {
    // A fallback shares its step's inputs, and so their faults.
    if (problems.some((other) => other.line === place.line && other.message === message)) return;
    problems.push({ severity, ...place, message, skill: skill.id, version: skill.version });
  };
  for (const { ref, place } of targetsOf(workflow)) {
    const target = resolve(ref);
    const cycle = target && findCycle([skill], target, resolve, new Set());
    if (!target) report(place, `unknown skill "${ref}"`);
    else if (cycle) report(place, `workflows form a cycle: ${cycle.map(({ id }) => id).join(' → ')}`);
  }
  if (problems.length > 0) return { problems };
  checkDataFlow(skill, workflow, (ref) => withLentSchema(resolve(ref) as Skill, resolve), report);
  if (problems.some(({ severity }) => severity === 'error')) return { problems };
  return { skill: withLentSchema(skill, resolve), problems };
}

/** A workflow's default timeout: the sum over its trigger, steps and fallbacks. */
export function workflowTimeoutMs(workflow: Workflow, timeoutMsOf: (ref: string) => number): number {
  return targetsOf(workflow).reduce((sum, { ref }) => sum + timeoutMsOf(ref), 0);
}

function workflowOf({ implementation }: Skill): Workflow | undefined {
  return (implementation as Partial<WorkflowImplementation>).workflow;
}

function findCycle(trail: Skill[], next: Skill, resolve: Resolve, clear: Set<string>): Skill[] | undefined {
  const key = `${next.id}@${next.version}`;
  if (clear.has(key)) return undefined;
  const extended = [...trail, next];
  if (trail.some(({ id, version }) => id === next.id && version === next.version)) return extended;
  for (const ref of workflowOf(next)?.refs ?? []) {
    const target = resolve(ref);
    const cycle = target && findCycle(extended, target, resolve, clear);
    if (cycle) return cycle;
  }
  clear.add(key);
  return undefined;
}

/** A workflow that lists parameters of its own keeps them. */
function withLentSchema(skill: Skill, resolve: Resolve): Skill {
  const ref = workflowOf(skill)?.trigger?.ref;
  const trigger = ref === undefined ? undefined : resolve(ref);
  if (!trigger || new ArgumentNames(skill.inputSchema).names.size > 0) return skill;
  const lender = withLentSchema(trigger, resolve);
  const parameterExamples = { ...lender.parameterExamples, ...skill.parameterExamples };
  return { ...skill, inputSchema: lender.inputSchema, parameterExamples };
}

/** What a template may speak of at one point of the flow. */
interface Visible {
  earlier: readonly string[];
  item?: Source;
}

/** Checks that each template and each argument has something to draw on. */
export function checkDataFlow(
  skill: Skill,
  workflow: Workflow,
  skillOf: (ref: string) => Skill,
  report: Report,
): void {
  const request = workflow.trigger ? sourceOf(skillOf(workflow.trigger.ref).outputSchema) : inputOf(skill);
  const outputs = new Map(workflow.steps.map((step) => [step.id, outputOfStep(step, skillOf)]));

  workflow.flow.forEach(checkNode);
  checkExpressions(expressionsOf(workflow.output), { earlier: [...outputs.keys()] });

  function checkNode(node: Node): void {
    const { earlier } = stepsOf(node)[0] as Step;
    checkExpressions(node.when.flatMap(expressionsOfCondition), { earlier });
    if (node.kind !== 'step') return node.nodes.forEach(checkNode);
    const { forEach, target, fallback } = node;
    checkExpressions(expressionsOf(forEach?.items), { earlier });
    const visible = { earlier, item: forEach && sourceOfItem(forEach.items, { earlier }) };
    checkExpressions(forEach?.filter.flatMap(expressionsOfCondition) ?? [], visible);
    for (const called of fallback ? [target, fallback] : [target]) {
      checkExpressions(expressionsOf(called.inputs), visible);
      checkArguments(called, visible);
    }
  }

  function sourceOfItem(items: Template, visible: Visible): Source {
    if (items.kind !== 'expression' || items.expression.references.length === 0) return sourceOf();
    const shapes = items.expression.references.flatMap(
      (reference) => follow(sourceOfRoot(reference, visible) ?? sourceOf(), [...reference.path, 0]).shapes,
    );
    return shapes.length > 0 ? { shapes } : sourceOf();
  }

  function sourceOfRoot(reference: Reference, { earlier, item }: Visible): Source | undefined {
    if (reference.root === 'steps')
      return earlier.includes(reference.step) ? outputs.get(reference.step) : undefined;
    return { request, context: sourceOf(), item, index: item && sourceOf({ type: 'integer' }) }[
      reference.root
    ];
  }

  function checkExpressions(expressions: Expression[], visible: Visible): void {
    for (const { references, source, place } of expressions)
      for (const reference of references) {
        const root = sourceOfRoot(reference, visible);
        if (!root) {
          report(place, `${source}: ${whyUnseen(reference)}`);
          continue;
        }
        const { presence, known } = follow(root, reference.path);
        const owner = reference.root === 'steps' ? `the output of step "${reference.step}"` : reference.root;
        const field = `"${reference.path.join('.')}"${known.length > 0 ? `; it has ${known.join(', ')}` : ''}`;
        if (presence === 'impossible') report(place, `${source}: ${owner} cannot have the field ${field}`);
        if (presence === 'unlisted')
          report(place, `${source}: ${owner} does not declare the field ${field}`, 'warning');
      }
  }

  function whyUnseen(reference: Reference): string {
    if (reference.root !== 'steps') return `${reference.root} exists only in a step with for_each`;
    if (outputs.has(reference.step)) return `step "${reference.step}" has not ended by then`;
    return `unknown step "${reference.step}"; the steps are ${[...outputs.keys()].join(', ')}`;
  }

  function checkArguments(target: Target, { earlier, item }: Visible): void {
    if (target.inputs) return checkGivenArguments(target, skillOf(target.ref), report);
    const ofSteps = workflow.steps
      .filter(({ id }) => earlier.includes(id))
      .map((step) => ({
        label: `steps.${step.id}.output`,
        source: outputs.get(step.id) as Source,
        step: { target: step.target, skill: skillOf(step.target.ref) },
      }));
    const supplies = [{ label: 'request', source: request }, ...ofSteps];
    checkFilledArguments(target, skillOf(target.ref), { supplies, item }, report);
  }
}

export type Report = (place: SourceLocation, message: string, severity?: Problem['severity']) => void;

/** The request, or an earlier step's output: where an argument may be filled from. */
export interface Supply {
  label: string;
  source: Source;
  step?: { target: Target; skill: Skill };
}

/** Only warnings: the step's own validation has the last word, and a fallback may be the answer to it. */
export function checkGivenArguments({ ref, place, inputs }: Target, skill: Skill, report: Report): void {
  if (inputs?.kind !== 'object') return;
  const given = inputs.members.map(([name]) => name);
  for (const name of given)
    if (follow(inputOf(skill), [name]).presence === 'impossible')
      report(place, `${ref} has no argument "${name}"`, 'warning');
  for (const name of requiredNames(skill.inputSchema))
    if (!given.includes(name) && !hasDefault(skill.inputSchema, name))
      report(place, `${ref} requires "${name}", which inputs does not give`, 'warning');
}

/** Each required argument of a step with no `inputs` needs exactly one candidate. A loop's item comes first. */
export function checkFilledArguments(
  { ref, place }: Target,
  { inputSchema }: Skill,
  { supplies, item }: { supplies: Supply[]; item?: Source },
  report: Report,
): void {
  for (const name of requiredNames(inputSchema)) {
    const presenceIn = (source: Source): string => follow(source, [name]).presence;
    if (item && (name === 'item' || presenceIn(item) === 'declared')) continue;
    const candidates = supplies
      .filter(({ source }) => presenceIn(source) === 'declared')
      .filter((supply, at) => at === 0 || !repeatsId(supply, name));
    if (candidates.length > 1) {
      const choices = candidates.map(({ label }) => `{{${label}.${name}}}`).join(' or ');
      report(place, `the argument "${name}" of ${ref} is ambiguous: ${choices}; choose one under inputs`);
    }
    const presences = [...supplies.map(({ source }) => source), ...(item ? [item] : [])].map(presenceIn);
    if (candidates.length > 0 || presences.includes('unknown') || hasDefault(inputSchema, name)) continue;
    const message = `${ref} requires "${name}", which neither the request nor an earlier step declares`;
    report(place, message, presences.includes('unlisted') ? 'warning' : 'error');
  }
}

/** A step that is handed `order_id` and returns `order_id` adds no candidate. The runner compares the two. */
function repeatsId({ step }: Supply, name: string): boolean {
  if (!step || !/(?:_id|[a-z]Id)$/.test(name)) return false;
  const { inputs } = step.target;
  if (!inputs) return requiredNames(step.skill.inputSchema).includes(name);
  const given = inputs.kind === 'object' ? inputs.members.find(([key]) => key === name)?.[1] : undefined;
  return given?.kind === 'expression' && given.expression.references[0]?.path.join('.') === name;
}
