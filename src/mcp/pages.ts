import { ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';
import type { Skill } from '../skill/definition.ts';

const AFTER = 'after:';

/** A page of skills that are sorted by id. The cursor names the last id, so that paging survives a reload. */
export function pageAfter(
  skills: readonly Skill[],
  cursor: string | undefined,
  size: number,
): { page: Skill[]; nextCursor?: string } {
  if (cursor && !cursor.startsWith(AFTER))
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'Invalid cursor');
  const lastId = cursor?.slice(AFTER.length) ?? '';
  const rest = skills.filter(({ id }) => id > lastId);
  const page = rest.slice(0, size);
  return rest.length > size ? { page, nextCursor: `${AFTER}${page.at(-1)?.id}` } : { page };
}
