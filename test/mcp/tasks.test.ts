import { expect, test } from 'vitest';
import type { Job } from '../../src/jobs/job.ts';
import { JOB_LIMITS } from '../../src/jobs/limits.ts';
import { taskOf } from '../../src/mcp/tasks.ts';

test('the TTL of a task is counted from its creation and ends when its job expires', () => {
  const job = { id: 'a', status: 'running', created_at: '2026-01-01T00:00:00Z' };
  const finished = { ...job, status: 'succeeded', finished_at: '2026-01-01T00:01:00Z' };
  expect([job, finished].map((one) => taskOf(one as Job).ttlMs)).toEqual([
    null,
    60_000 + JOB_LIMITS.resultsMs,
  ]);
});
