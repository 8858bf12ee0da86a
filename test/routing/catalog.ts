import type { Routable } from '../../src/routing/fields.ts';
import { SkillIndex } from '../../src/routing/skill-index.ts';

export function routable(id: string, description: string, more: Partial<Routable> = {}): Routable {
  const unset = { tags: [], routingKeywords: [], negativeKeywords: [], exampleRequests: [], inputSchema: {} };
  return { id, name: id, version: '1.0.0', digest: id, description, source: {}, ...unset, ...more };
}

export async function search(skills: Routable[], request: string) {
  const ranking = (await SkillIndex.build(skills)).search(request, 10);
  return { ...ranking, ids: ranking.matches.map(({ id }) => id) };
}
