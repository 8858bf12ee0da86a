import type { CatalogView } from '../../registry/view.ts';
import { claimsOf } from '../../routing/fields.ts';
import { wordsOf, type Term } from '../../routing/language/words.ts';
import { SkillIndex } from '../../routing/skill-index.ts';
import type { Skill } from '../../skill/definition.ts';
import { CHECKLIST } from '../limits.ts';
import type { Check } from './rule.ts';

/** Only so many nearest skills are compared, so that the work does not grow with the square of the catalog. */
const RIVALS = 10;

/** Finds skills that claim the same requests. */
export async function overlapIn({ skills }: CatalogView): Promise<Check> {
  const index = await SkillIndex.build(
    skills.map((skill) => ({ ...skill, routingKeywords: [], negativeKeywords: [] })),
  );
  const byId = new Map(skills.map((skill) => [skill.id, skill]));
  const byKeyword = new Map<string, string[]>();
  for (const { id, routingKeywords } of skills)
    for (const keyword of routingKeywords.map(fold)) {
      const ids = byKeyword.get(keyword) ?? [];
      if (ids.length < RIVALS) byKeyword.set(keyword, [...ids, id]);
    }

  return function* ({ skill }) {
    if (skill.internal) return;
    const claims = claimsOf(skill.description);
    const rivals = index.search(claims, RIVALS).matches.filter(({ id }) => id !== skill.id);
    const alike = rivals.filter(({ id }) => sharedWords(skill, byId.get(id)!) >= CHECKLIST.overlap);
    if (alike.length > 0) {
      const message = `The description of ${skill.id} overlaps with that of ${alike.map(({ id }) => id).join(', ')}.`;
      yield { rule: 'overlap', at: ['description'], message };
    }
    for (const [at, keyword] of skill.routingKeywords.entries()) {
      const others = byKeyword.get(fold(keyword))?.filter((id) => id !== skill.id) ?? [];
      const message = `${skill.id} overlaps with ${others.join(', ')}: they share the keyword "${keyword}".`;
      const fix = 'Keep the keyword for one skill, and give the others longer ones.';
      if (others.length > 0) yield { rule: 'overlap', at: ['routing_keywords', at], message, fix };
    }
  };
}

function fold(keyword: string): string {
  return keyword.normalize('NFKC').toLowerCase();
}

/** The share of two descriptions' telling words that are in both. */
function sharedWords(one: Skill, other: Skill): number {
  const [a, b] = [termsOf(one), termsOf(other)];
  return (2 * [...a].filter((term) => b.has(term)).length) / (a.size + b.size);
}

function termsOf({ description }: Skill): Set<Term> {
  const words = wordsOf(claimsOf(description)).filter(
    ({ kind, generic }) => kind !== 'character' && !generic,
  );
  return new Set(words.map(({ term }) => term));
}
