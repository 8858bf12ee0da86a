import ms, { type StringValue } from 'ms';
import { Failure } from '../../../core/errors.ts';
import type { LogQuery } from '../../../store/rollout/log.ts';

/** The request's filters as they are, with its paging fields as a log takes them. */
export function logQuery<Query extends { limit?: number; since?: string }>(
  query: Query,
): Query & Omit<LogQuery, 'where'> {
  const { limit = 100, since } = query;
  if (since === undefined) return { ...query, limit };
  const sinceMs = /^\d{1,4}[smhd]$/.test(since)
    ? Date.now() - ms(since as StringValue)
    : Date.parse(/^\d{4}-\d\d-\d\d/.test(since) ? since : '');
  if (Number.isNaN(sinceMs))
    throw new Failure(
      'INVALID_PARAMS',
      'since must be an ISO 8601 time, or a duration such as 30m, 24h or 7d.',
    );
  return { ...query, limit, sinceMs };
}
