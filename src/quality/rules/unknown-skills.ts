import { Failure } from '../../core/errors.ts';
import type { Flaw, Subject } from './rule.ts';

export function* unknownSkills({ skill, catalog }: Subject): Generator<Flaw> {
  for (const [index, ref] of skill.permissions.skills.entries()) {
    try {
      catalog.resolveDependency(ref);
    } catch (thrown) {
      const message = `It may call "${ref}", but cannot: ${Failure.from(thrown).message}`;
      yield { rule: 'unknown-skill', at: ['permissions', 'skills', index], message };
    }
  }
}
