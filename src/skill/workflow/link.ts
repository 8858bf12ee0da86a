import type { Problem } from '../../core/problem.ts';
import type { Skill } from '../definition.ts';
import { ArgumentNames } from '../schema/argument-names.ts';
import { checkDataFlow } from './data-flow.ts';
import type { Workflow } from './definition.ts';
import { targetsOf } from './parse.ts';
import type { Report } from './step-arguments.ts';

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
  return implementation.kind === 'workflow' ? implementation.workflow : undefined;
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
