import type { CatalogView } from './view.ts';

export const LIST_LIMIT = { default: 100, most: 1000 } as const;

export interface Listing {
  skills: { id: string; version: string; summary: string; tags: readonly string[] }[];
  next_cursor: string | null;
}

/** A page of the catalog. The cursor is the last id, so that paging survives a reload. */
export function listSkills(
  view: Pick<CatalogView, 'skills'>,
  page: { tag?: string; limit?: number; cursor?: string },
): Listing {
  const { tag, limit = LIST_LIMIT.default, cursor = '' } = page;
  const rest = view.skills.filter((skill) => skill.id > cursor && (!tag || skill.tags.includes(tag)));
  const skills = rest
    .slice(0, limit)
    .map(({ id, version, summary, tags }) => ({ id, version, summary, tags }));
  return { skills, next_cursor: rest.length > limit ? (skills.at(-1)?.id ?? null) : null };
}
