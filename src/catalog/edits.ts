/** Decides whether an edit that loads may replace the version that is being served. */
import type { Problem } from '../core/errors.ts';
import { findCodeErrors } from '../skill/code-errors.ts';
import { originalPath } from '../skill/include.ts';
import { hasOnlyDescription, skillProblem, type Skill } from '../skill/skill.ts';

export interface Edit {
  skill: Skill;
  /** Undefined for a folder that has never loaded. */
  previous?: Skill;
}

/** Returns the errors of the edits that must not be served. */
export type CheckEdits = (edits: readonly Edit[]) => Promise<Map<Skill, Problem[]>>;

export async function checkEdits(
  edits: readonly Edit[],
  env: NodeJS.ProcessEnv,
): Promise<Map<Skill, Problem[]>> {
  const errors = await findCodeErrors(
    edits.map(({ skill }) => skill),
    env,
  );
  const toCompare = edits.filter(({ skill }) => errors.get(skill)?.some(({ isOptional }) => isOptional));
  const errorsBefore = await findCodeErrors(
    toCompare.flatMap(({ previous }) => previous ?? []),
    env,
  );
  const rejected = new Map<Skill, Problem[]>();
  for (const { skill, previous } of edits) {
    const parsedBefore = (path: string): boolean =>
      !!previous?.source.files.includes(path) &&
      !errorsBefore.get(previous)?.some((error) => error.path === path);
    const problems: Problem[] = (errors.get(skill) ?? [])
      .filter(({ path, isOptional }) => !isOptional || parsedBefore(path))
      .map(({ path, line = 1, message }) => ({
        ...skillProblem(skill, 'error', message),
        file: originalPath(skill.source, path),
        line,
      }));
    if (previous && lostImplementation(skill, previous)) problems.push(skillProblem(skill, 'error', LOST));
    if (problems.length > 0) rejected.set(skill, problems);
  }
  return rejected;
}

const LOST = 'its code or steps are missing; restore them, or add prompt.md to make it a model skill';

/** If its handler is deleted, a manifest still loads, as a model skill that would invent its answers. */
function lostImplementation(skill: Skill, previous: Skill): boolean {
  return hasOnlyDescription(skill) && !previous.kind.needsModel;
}
