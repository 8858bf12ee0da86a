import { hash } from 'node:crypto';
import type { Choice, Entry } from './choice.ts';

/**
 * The side of a canary that a call takes. A session's draw is fixed for one candidate, on every replica, so
 * raising the share only ever moves sessions toward the candidate.
 */
export function sideOf({ entry, canary }: Choice, sessionId: string | undefined): Entry {
  if (!canary) return entry;
  const { id, version } = canary.entry;
  const draw = sessionId
    ? parseInt(hash('sha1', `${id}@${version} ${sessionId}`).slice(0, 8), 16) / 2 ** 32
    : Math.random();
  return draw * 100 < canary.percent ? canary.entry : entry;
}
