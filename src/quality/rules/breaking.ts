import major from 'semver/functions/major.js';
import type { CatalogView } from '../../registry/view.ts';
import type { Skill } from '../../skill/definition.ts';
import { QUALITY_LIMITS } from '../limits.ts';
import type { Flaw, Subject } from './rule.ts';
import { inputBreaks, outputBreaks } from './schema-changes.ts';

/** Compares a version with the release before it. */
export function* breakingChanges({ skill, catalog }: Subject): Generator<Flaw> {
  const previous = previousOf(skill, catalog);
  if (!previous) return;
  const sides = [
    ['input', inputBreaks(previous.inputSchema, skill.inputSchema)],
    ['output', previous.outputSchema ? outputBreaks(previous.outputSchema, skill.outputSchema ?? {}) : []],
  ] as const;
  const fix = `Call this version ${major(skill.version) + 1}.0.0, or keep what callers of ${previous.version} rely on.`;
  for (const [side, breaks] of sides)
    for (const { path, change } of breaks.slice(0, QUALITY_LIMITS.differences)) {
      const message = `${skill.version} breaks the ${side} of ${previous.version} without a major bump: ${change}.`;
      yield { rule: 'breaking-change', at: [`${side}_schema`, ...path], message, fix };
    }
}

function previousOf({ id, version }: Skill, catalog: CatalogView): Skill | undefined {
  try {
    return catalog.resolveDependency(`${id}@>=${major(version)}.0.0 <${version}`);
  } catch {
    return undefined;
  }
}
