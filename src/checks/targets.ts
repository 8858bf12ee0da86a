import type { Catalog } from '../catalog/catalog.ts';
import { Failure, type Problem } from '../core/errors.ts';
import { idOf } from '../core/ref.ts';
import type { Skill } from '../skill/skill.ts';

export interface Targets {
  skills: Skill[];
  problems: Problem[];
}

/** What `lint` and `test` look at: every version of every skill, or those that `refs` name. */
export function findTargets(catalog: Catalog, refs: readonly string[]): Targets {
  if (refs.length === 0) return { skills: catalog.all, problems: [...catalog.problems] };
  const skills = new Set<Skill>();
  const problems = new Set<Problem>();
  for (const ref of refs) {
    const own = catalog.problems.filter(({ skill }) => skill === idOf(ref));
    const named = resolve(catalog, ref, own);
    for (const skill of named) skills.add(skill);
    const isAbout = ({ version }: Problem): boolean =>
      ref === idOf(ref) || named.length === 0 || named.some((skill) => skill.version === version);
    for (const problem of own.filter(isAbout)) problems.add(problem);
  }
  return { skills: [...skills], problems: [...problems] };
}

/** The same for a check, which must not pass on a misspelt folder for want of anything to look at. */
export function requireTargets(catalog: Catalog, refs: readonly string[]): Targets {
  const targets = findTargets(catalog, refs);
  if (targets.skills.length > 0 || targets.problems.some(({ severity }) => severity === 'error'))
    return targets;
  throw new Failure('SKILL_NOT_FOUND', 'There are no skills to check. Name their folder with --skills.');
}

function resolve(catalog: Catalog, ref: string, problems: readonly Problem[]): Skill[] {
  try {
    return [catalog.view.resolveDependency(ref)];
  } catch (error) {
    // A skill that does not load is what these commands are for: its problems are the answer.
    if (problems.some(({ severity }) => severity === 'error')) return [];
    throw error;
  }
}
