import { SkillIndex } from '../../src/search/skill-index.ts';
import type { SearchableSkill } from '../../src/search/skill-text.ts';

export function searchable(
  id: string,
  description: string,
  more: Partial<SearchableSkill> = {},
): SearchableSkill {
  const unset = { tags: [], routingKeywords: [], negativeKeywords: [], exampleRequests: [], inputSchema: {} };
  return { id, name: id, version: '1.0.0', digest: id, description, source: {}, ...unset, ...more };
}

export async function search(skills: SearchableSkill[], request: string) {
  const ranking = (await SkillIndex.build(skills)).search(request, 10);
  return { ...ranking, ids: ranking.matches.map(({ id }) => id) };
}
