import type { Problem } from '../../core/problem.ts';
import type { Skill } from '../definition.ts';
import { requiredNames } from '../schema/required.ts';
import type { Place, Target } from './definition.ts';
import { follow, hasDefault, inputOf, type Source } from './fields.ts';

export type Report = (place: Place, message: string, severity?: Problem['severity']) => void;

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
