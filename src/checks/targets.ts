import type { Catalog } from '../catalog/catalog.ts';
import { Failure, type Problem } from '../core/errors.ts';
import { idOf } from '../core/ref.ts';
import type { Skill } from '../skill/skill.ts';

interface Targets {
  skills: Skill[];
  problems: Problem[];
}

/** Selects the skills that `refs` name, or every version of every skill if `refs` is empty, with their load problems. */
export function findTargets(catalog: Catalog, refs: readonly string[]): Targets {
  if (refs.length === 0) return { skills: catalog.all, problems: [...catalog.problems] };
  const skills = new Set<Skill>();
  const problems = new Set<Problem>();
  for (const ref of refs) {
    const problemsOfId = catalog.problems.filter(({ skill }) => skill === idOf(ref));
    const named = resolve(catalog, ref, problemsOfId);
    for (const skill of named) skills.add(skill);
    const isRelevant = ({ version }: Problem): boolean =>
      ref === idOf(ref) || named.length === 0 || named.some((skill) => skill.version === version);
    for (const problem of problemsOfId.filter(isRelevant)) problems.add(problem);
  }
  return { skills: [...skills], problems: [...problems] };
}

/** Like `findTargets`, but throws if there is nothing to check, so that a misspelled folder name cannot pass. */
export function requireTargets(catalog: Catalog, refs: readonly string[]): Targets {
  const targets = findTargets(catalog, refs);
  if (targets.skills.length > 0 || targets.problems.some(({ severity }) => severity === 'error'))
    return targets;
  throw new Failure('SKILL_NOT_FOUND', 'There are no skills to check. Specify their folder with --skills.');
}

function resolve(catalog: Catalog, ref: string, problems: readonly Problem[]): Skill[] {
  const members = catalog.all.filter(({ groupId }) => groupId === ref);
  if (members.length > 0) return members;
  try {
    return [catalog.view.resolveDependency(ref)];
  } catch (error) {
    // For a skill that fails to load, the command reports its load errors instead of throwing.
    if (problems.some(({ severity }) => severity === 'error')) return [];
    throw error;
  }
}
