import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';
import type { JobState } from '../store/jobs/reads.ts';
import { JOB_LIMITS } from './limits.ts';
import { TOPICS, type JobParts } from './parts.ts';
import { failedWith } from './results.ts';

export const STOPPING = new Failure('UNAVAILABLE', 'The service is stopping.', { action: 'retry_later' });

/** Only a stop of the service cancels a call with this code. */
export function wasStopped({ cancelled }: Call): boolean {
  return cancelled?.code === STOPPING.code;
}

interface EndOptions {
  recorded?: boolean;
  eventBytes?: number;
}

/** Stores how a job ended, unless it has changed hands since `row` was read. */
export async function endJob(
  { writes, results, metrics, store }: JobParts,
  row: JobState,
  outcome: Outcome,
  { recorded = true, eventBytes = 0 }: EndOptions = {},
): Promise<void> {
  const { id, replica, runs } = row;
  const ending = { id, replica, runs, ...results.pack(outcome, recorded) };
  ending.size += eventBytes;
  if (!(await writes.finish(ending))) return;
  if (!isSynchronous(row)) metrics.finished.inc({ status: ending.status });
  store.signals.send(TOPICS.status, id);
}

/**
 * Deals with a job whose process stopped under it. It runs again only where that is safe: it had not started,
 * or the skill is idempotent. `started` is known only to a process that stops in good order.
 */
export async function endInterrupted(
  parts: JobParts,
  row: JobState,
  started: boolean = row.status === 'running',
): Promise<void> {
  const { writes, metrics, store, telemetry } = parts;
  const { id, skill } = row;
  const repeatable = !started || (row.idempotent === 1 && row.runs < JOB_LIMITS.runs);
  if (repeatable && isSynchronous(row)) await writes.discard(row);
  else if (repeatable && row.retained !== null && !row.cancelling) await writes.requeue(row);
  else await endJob(parts, row, failedWith(row, interruption(row, started)));
  store.signals.send(TOPICS.status, id);
  if (!started) return;
  metrics.interrupted.inc();
  telemetry.log.warn({ id, skill }, 'job interrupted');
}

/** A synchronous call with an idempotency key is never claimed. Its caller repeats it. */
function isSynchronous({ status, runs }: JobState): boolean {
  return status === 'running' && runs === 0;
}

function interruption({ cancelling }: JobState, started: boolean): Failure {
  const code = cancelling ? 'CANCELLED' : 'UNEXPECTED_ERROR';
  if (started)
    return new Failure(code, 'The service stopped while this was running, so its outcome is unknown.', {
      outcome_unknown: true,
    });
  if (cancelling) return new Failure(code, 'The job was cancelled before it ran.');
  const message = 'The service stopped before this job ran, and with record: false its input was not stored.';
  return new Failure('UNAVAILABLE', message, { action: 'retry_later' });
}
