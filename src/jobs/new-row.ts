import type { Call } from '../core/call.ts';
import type { Prepared } from '../invoke/request.ts';
import type { JobRow } from '../store/jobs/tables.ts';
import { JOB_LIMITS } from './limits.ts';

export type Keyed = Pick<JobRow, 'idempotency_key' | 'fingerprint'>;

export function newRow(
  { id, caller }: Call,
  columns: Pick<JobRow, 'skill' | 'version'> & Partial<JobRow>,
): JobRow {
  return {
    id,
    owner: caller.owner,
    status: 'queued',
    mode: 'sync',
    sharing: 1,
    idempotent: 0,
    replica: null,
    runs: 0,
    cancelling: 0,
    idempotency_key: null,
    fingerprint: null,
    size: 0,
    created_at: Date.now(),
    started_at: null,
    finished_at: null,
    retained: null,
    request: null,
    outcome: null,
    ...columns,
  };
}

export function preparedRow({ request, skill }: Prepared, columns: Partial<JobRow>): JobRow {
  return newRow(request.call, {
    skill: skill.id,
    version: skill.version,
    mode: skill.mode,
    sharing: skill.allowParallel ? Math.min(skill.concurrency, JOB_LIMITS.sharing) : 0,
    idempotent: skill.idempotent ? 1 : 0,
    ...columns,
  });
}
