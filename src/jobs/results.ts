import { LRUCache } from 'lru-cache';
import { Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { Failed, Outcome } from '../core/outcome.ts';
import type { JobState } from '../store/jobs/reads.ts';
import type { Ending } from '../store/jobs/writes.ts';
import { STORE_LIMITS } from '../store/limits.ts';
import type { Job } from './job.ts';
import { JOB_LIMITS } from './limits.ts';

type Named = Pick<JobState, 'id' | 'skill' | 'version'>;

/** Outcomes on their way into and out of rows. Those of a `record: false` skill never leave this process. */
export class Results {
  readonly #unrecorded = new LRUCache<string, string>({
    ttl: JOB_LIMITS.unrecordedResultsMs,
    ttlAutopurge: true,
    maxSize: JOB_LIMITS.unrecordedResultsBytes,
    sizeCalculation: sizeOf,
  });

  /** The columns that say how a job ended. */
  pack(outcome: Outcome, recorded: boolean): Pick<Ending, 'status' | 'outcome' | 'size'> {
    const text = stringifyJson(outcome);
    const status = outcome.success
      ? 'succeeded'
      : outcome.error.code === 'CANCELLED'
        ? 'cancelled'
        : 'failed';
    if (recorded) return { status, outcome: text, size: sizeOf(text) };
    this.#unrecorded.set(outcome.id, text);
    return { status, outcome: null, size: sizeOf('') };
  }

  outcomeOf(row: JobState): Outcome {
    const text = row.outcome ?? this.#unrecorded.get(row.id);
    if (text !== undefined) return parseJson(text, Infinity) as unknown as Outcome;
    const message =
      `The call has ${row.status === 'cancelled' ? 'been cancelled' : row.status}, but its result is not here: ` +
      'it made room for newer ones, or the skill has record: false and only the process that ran it had it.';
    return failedWith(row, new Failure('UNAVAILABLE', message));
  }

  jobOf(row: JobState): Job {
    const { id, skill, version, status, started_at } = row;
    const times = {
      created_at: iso(row.created_at),
      ...(started_at !== null && { started_at: iso(started_at) }),
    };
    if (status === 'queued' || status === 'running') return { id, skill, version, status, ...times };
    return { ...this.outcomeOf(row), status, ...times, finished_at: iso(row.finished_at!) };
  }
}

/** For a job that ends outside the pipeline. */
export function failedWith({ id, skill, version }: Named, { body }: Failure): Failed {
  return { id, skill, version, success: false, error: body, execution_ms: 0 };
}

function sizeOf(text: string): number {
  return Buffer.byteLength(text) + STORE_LIMITS.rowOverheadBytes;
}

function iso(timeMs: number): string {
  return new Date(timeMs).toISOString();
}
