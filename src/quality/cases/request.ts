import type { Router } from '../../routing/router.ts';
import type { Skill } from '../../skill/definition.ts';
import { failed, PASSED, type Verdict } from './verdict.ts';

/** The skills that callers would be offered if `skill` were the version of its id that they get. */
export function offeredWith(skill: Skill, skills: readonly Skill[]): readonly Skill[] {
  if (skill.internal || skills.includes(skill)) return skills;
  return [...skills.filter(({ id }) => id !== skill.id), skill].sort((a, b) => (a.id < b.id ? -1 : 1));
}

export async function checkRouting(
  skill: Skill,
  request: string,
  offered: readonly Skill[],
  router: Router,
): Promise<Verdict> {
  if (skill.internal) return failed('The case has a request, but an internal skill is never routed to.');
  const { matches } = await router.route({ skills: offered }, request);
  if (matches[0]?.id === skill.id) return PASSED;
  const ranking = matches.map(({ id, score, reason }, place) => `${place + 1}. ${id} (${score}): ${reason}`);
  return failed([`Routing picks ${matches[0]?.id ?? 'no skill'} for "${request}".`, ...ranking].join('\n'));
}
