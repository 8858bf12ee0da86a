import type { Problem } from '../../core/errors.ts';
import { ArgumentNames } from '../../schema/compiled-schema.ts';
import { requiredNames } from '../../schema/shape.ts';
import type { LinkResult, ResolveSkill, Skill } from '../../skill/skill.ts';
import {
  type Expression,
  expressionsOf,
  expressionsOfCondition,
  type Reference,
  type SourceLocation,
  type Template,
} from '../../skill/template.ts';
import {
  type Node,
  type Step,
  stepsOf,
  type Target,
  targetsOf,
  type Workflow,
  type WorkflowImplementation,
} from './definition.ts';
import {
  hasDefault,
  inputType,
  lookUpField,
  schemaType,
  type StaticType,
  stepOutputType,
} from './field-lookup.ts';

type ReportProblem = (location: SourceLocation, message: string, severity?: Problem['severity']) => void;

/** Checks a workflow against the skills that it calls, and applies the input schema of its trigger. */
export function linkWorkflow(skill: Skill<WorkflowImplementation>, resolve: ResolveSkill): LinkResult {
  const { workflow } = skill.implementation;
  const problems: Problem[] = [];
  const report: ReportProblem = (location, message, severity = 'error') => {
    // A fallback shares the inputs of its step, so the same problem can be found twice.
    if (problems.some((other) => other.line === location.line && other.message === message)) return;
    problems.push({ severity, ...location, message, skill: skill.id, version: skill.version });
  };
  for (const { ref, location } of targetsOf(workflow)) {
    const target = resolve(ref);
    const cycle = target && findCycle([skill], target, resolve, new Set());
    if (!target) report(location, `unknown skill "${ref}"`);
    else if (cycle) report(location, `workflows form a cycle: ${cycle.map(({ id }) => id).join(' → ')}`);
  }
  if (problems.length > 0) return { problems };
  checkDataFlow(skill, workflow, (ref) => withTriggerSchema(resolve(ref) as Skill, resolve), report);
  if (problems.some(({ severity }) => severity === 'error')) return { problems };
  return { skill: withTriggerSchema(skill, resolve), problems };
}

function findCycle(
  path: Skill[],
  next: Skill,
  resolve: ResolveSkill,
  acyclic: Set<string>,
): Skill[] | undefined {
  const key = `${next.id}@${next.version}`;
  if (acyclic.has(key)) return undefined;
  const extended = [...path, next];
  if (path.some(({ id, version }) => id === next.id && version === next.version)) return extended;
  for (const ref of next.implementation.calls ?? []) {
    const target = resolve(ref);
    const cycle = target && findCycle(extended, target, resolve, acyclic);
    if (cycle) return cycle;
  }
  acyclic.add(key);
  return undefined;
}

/** A workflow inherits the input schema of its trigger, unless it declares its own parameters. */
function withTriggerSchema(skill: Skill, resolve: ResolveSkill): Skill {
  const ref = (skill.implementation as Partial<WorkflowImplementation>).workflow?.trigger?.ref;
  const trigger = ref === undefined ? undefined : resolve(ref);
  if (!trigger || new ArgumentNames(skill.inputSchema).names.size > 0) return skill;
  const { inputSchema, parameterExamples } = withTriggerSchema(trigger, resolve);
  return { ...skill, inputSchema, parameterExamples: { ...parameterExamples, ...skill.parameterExamples } };
}

/** What a template can refer to at one point in the workflow. */
interface StaticScope {
  earlier: readonly string[];
  item?: StaticType;
}

/** Checks that every template reference and every required argument has a source. */
function checkDataFlow(
  skill: Skill,
  workflow: Workflow,
  skillOf: (ref: string) => Skill,
  report: ReportProblem,
): void {
  const request = workflow.trigger
    ? schemaType(skillOf(workflow.trigger.ref).outputSchema)
    : inputType(skill);
  const outputs = new Map(workflow.steps.map((step) => [step.id, stepOutputType(step, skillOf)]));

  workflow.flow.forEach(checkNode);
  checkExpressions(expressionsOf(workflow.output), { earlier: [...outputs.keys()] });

  function checkNode(node: Node): void {
    const { earlier } = stepsOf(node)[0] as Step;
    checkExpressions(node.when.flatMap(expressionsOfCondition), { earlier });
    if (node.kind !== 'step') return node.nodes.forEach(checkNode);
    const { forEach, target, fallback } = node;
    checkExpressions(expressionsOf(forEach?.items), { earlier });
    const scope = { earlier, item: forEach && itemType(forEach.items, { earlier }) };
    checkExpressions(forEach?.filter.flatMap(expressionsOfCondition) ?? [], scope);
    for (const called of fallback ? [target, fallback] : [target]) {
      checkExpressions(expressionsOf(called.inputs), scope);
      checkArguments(called, scope);
    }
  }

  function itemType(items: Template, scope: StaticScope): StaticType {
    if (items.kind !== 'expression' || items.expression.references.length === 0) return schemaType();
    const shapes = items.expression.references.flatMap(
      (reference) => lookUpField(rootType(reference, scope) ?? schemaType(), [...reference.path, 0]).shapes,
    );
    return shapes.length > 0 ? { shapes } : schemaType();
  }

  function rootType(reference: Reference, { earlier, item }: StaticScope): StaticType | undefined {
    if (reference.root === 'steps')
      return earlier.includes(reference.step) ? outputs.get(reference.step) : undefined;
    return { request, context: schemaType(), item, index: item && schemaType({ type: 'integer' }) }[
      reference.root
    ];
  }

  function checkExpressions(expressions: Expression[], scope: StaticScope): void {
    for (const { references, source, location } of expressions)
      for (const reference of references) {
        const root = rootType(reference, scope);
        if (!root) {
          report(location, `${source}: ${explainOutOfScope(reference)}`);
          continue;
        }
        const { presence, known } = lookUpField(root, reference.path);
        const owner = reference.root === 'steps' ? `the output of step "${reference.step}"` : reference.root;
        const field = `"${reference.path.join('.')}"${known.length > 0 ? `; it has ${known.join(', ')}` : ''}`;
        if (presence === 'impossible') report(location, `${source}: ${owner} cannot have the field ${field}`);
        if (presence === 'unlisted')
          report(location, `${source}: ${owner} does not declare the field ${field}`, 'warning');
      }
  }

  function explainOutOfScope(reference: Reference): string {
    if (reference.root !== 'steps') return `${reference.root} exists only in a step with for_each`;
    if (outputs.has(reference.step)) return `step "${reference.step}" has not finished at this point`;
    return `unknown step "${reference.step}"; the steps are ${[...outputs.keys()].join(', ')}`;
  }

  function checkArguments(target: Target, { earlier, item }: StaticScope): void {
    if (target.inputs) return checkExplicitArguments(target, skillOf(target.ref), report);
    const stepSources = workflow.steps
      .filter(({ id }) => earlier.includes(id))
      .map((step) => ({
        label: `steps.${step.id}.output`,
        type: outputs.get(step.id) as StaticType,
        step: { target: step.target, skill: skillOf(step.target.ref) },
      }));
    const sources = [{ label: 'request', type: request }, ...stepSources];
    checkImplicitArguments(target, skillOf(target.ref), { sources, item }, report);
  }
}

/** The request or the output of an earlier step, from which an argument can be filled by name. */
interface ArgumentSource {
  label: string;
  type: StaticType;
  step?: { target: Target; skill: Skill };
}

/** These are only warnings: the step validates its input at run time, and a fallback may handle the failure. */
function checkExplicitArguments(
  { ref, location, inputs }: Target,
  skill: Skill,
  report: ReportProblem,
): void {
  if (inputs?.kind !== 'object') return;
  const names = inputs.members.map(([name]) => name);
  for (const name of names)
    if (lookUpField(inputType(skill), [name]).presence === 'impossible')
      report(location, `${ref} has no argument "${name}"`, 'warning');
  for (const name of requiredNames(skill.inputSchema))
    if (!names.includes(name) && !hasDefault(skill.inputSchema, name))
      report(location, `${ref} requires "${name}", which is missing from inputs`, 'warning');
}

/** Each required argument of a step without `inputs` needs exactly one source. The loop item takes precedence. */
function checkImplicitArguments(
  { ref, location }: Target,
  { inputSchema }: Skill,
  { sources, item }: { sources: ArgumentSource[]; item?: StaticType },
  report: ReportProblem,
): void {
  for (const name of requiredNames(inputSchema)) {
    const presenceIn = (type: StaticType): string => lookUpField(type, [name]).presence;
    if (item && (name === 'item' || presenceIn(item) === 'declared')) continue;
    const candidates = sources
      .filter(({ type }) => presenceIn(type) === 'declared')
      .filter((source, index) => index === 0 || !echoesId(source, name));
    if (candidates.length > 1) {
      const choices = candidates.map(({ label }) => `{{${label}.${name}}}`).join(' or ');
      report(location, `the argument "${name}" of ${ref} is ambiguous: ${choices}; choose one under inputs`);
    }
    const presences = [...sources.map(({ type }) => type), ...(item ? [item] : [])].map(presenceIn);
    if (candidates.length > 0 || presences.includes('unknown') || hasDefault(inputSchema, name)) continue;
    const message = `${ref} requires "${name}", which neither the request nor an earlier step declares`;
    report(location, message, presences.includes('unlisted') ? 'warning' : 'error');
  }
}

/** A step that takes `order_id` and returns `order_id` is not a second source. The values are compared at run time. */
function echoesId({ step }: ArgumentSource, name: string): boolean {
  if (!step || !/(?:_id|[a-z]Id)$/.test(name)) return false;
  const { inputs } = step.target;
  if (!inputs) return requiredNames(step.skill.inputSchema).includes(name);
  const input = inputs.kind === 'object' ? inputs.members.find(([key]) => key === name)?.[1] : undefined;
  return input?.kind === 'expression' && input.expression.references[0]?.path.join('.') === name;
}
