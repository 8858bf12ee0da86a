import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { Call } from '../core/call.ts';
import type { EffectLog } from '../core/effects.ts';
import { Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { Failed, Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { CopyDetector } from '../db/copy-detector.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import type { Store } from '../db/store.ts';
import { credentialsOf, type JobEncryption } from './encryption.ts';
import type { Job } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import { type Completion, JobReads, type JobState, JobWrites } from './queries.ts';
import type { JobRow } from './tables.ts';
import { UnrecordedResults } from './unrecorded-results.ts';

/** Notification topics. The payload of each is a job id. */
export const TOPICS = { status: 'job-status', event: 'job-event', cancel: 'job-cancel' } as const;

export const SHUTTING_DOWN = new Failure('UNAVAILABLE', 'The service is stopping.', {
  action: 'retry_later',
});

/** The stored jobs: records how each one ends, and converts rows to the API's `Job` and `Outcome`. */
export class JobRecords {
  readonly reads: JobReads;
  readonly writes: JobWrites;
  readonly signals: Store['signals'];
  readonly metrics: JobMetrics;
  readonly encryption: JobEncryption;
  readonly copies: CopyDetector;
  readonly unrecorded = new UnrecordedResults();
  readonly #log: Telemetry['log'];

  constructor(
    store: Store,
    replicaId: string,
    { log, metrics }: Pick<Telemetry, 'log' | 'metrics'>,
    encryption: JobEncryption,
  ) {
    this.encryption = encryption;
    this.reads = new JobReads(store);
    this.writes = new JobWrites(store, replicaId);
    this.signals = store.signals;
    this.metrics = new JobMetrics(metrics);
    this.copies = new CopyDetector(store);
    this.#log = log;
  }

  /** Stores a job's outcome, unless another replica has taken over the job since `row` was read. */
  async finish(
    row: JobState,
    outcome: Outcome,
    { recorded = true, eventBytes = 0, credentials = [] as readonly string[] } = {},
  ): Promise<void> {
    const { id, replica, runs } = row;
    if (!recorded) this.unrecorded.add(row, stringifyJson(outcome), { isJob: !isSynchronous(row) });
    const completion = { id, replica, runs, ...this.#outcomeColumns(outcome, recorded, credentials) };
    completion.size += eventBytes;
    if (!(await this.writes.finish(completion))) return;
    if (!isSynchronous(row)) this.metrics.finished.inc({ status: completion.status });
    this.signals.send(TOPICS.status, id);
  }

  /**
   * Requeues or fails a job whose process stopped. It runs again only if that repeats no effect. Only a process that
   * shuts down gracefully knows `started` and `effects`; after a crash the worst is assumed.
   */
  async handleInterruption(
    row: JobState,
    started: boolean = row.status === 'running',
    effects?: EffectLog,
  ): Promise<void> {
    const { id, skill } = row;
    const isUnsafe = row.effects === 1 && row.idempotent === 0 && (effects?.isUnsafeToRepeat ?? started);
    const mayRerun = !isUnsafe && (!started || row.runs < JOB_LIMITS.runs);
    if (mayRerun && isSynchronous(row)) await this.writes.discard(row);
    else if (mayRerun && row.retained !== null && !row.cancelling) await this.writes.requeue(row);
    else {
      const failure = interruptionFailure(row, started || isUnsafe);
      await this.finish(row, failedOutcome(row, effects?.annotate(failure) ?? failure));
    }
    this.signals.send(TOPICS.status, id);
    if (!started) return;
    this.metrics.interrupted.inc();
    this.#log.warn({ id, skill }, 'job interrupted');
  }

  /** Stores the outcome of a synchronous call that has already finished. */
  async insertFinished(call: Call, outcome: Outcome): Promise<void> {
    const { id, skill, version = '' } = outcome;
    const columns = this.#outcomeColumns(outcome, true, credentialsOf(call));
    await this.writes.insert(newRow(call, { id, skill, version, finished_at: Date.now(), ...columns }));
  }

  toOutcome(row: JobState): Outcome {
    const text = row.outcome ?? this.unrecorded.read(row.id);
    try {
      if (text !== undefined)
        return parseJson(this.encryption.decrypt(row.id, text), Infinity) as unknown as Outcome;
    } catch (thrown) {
      return failedOutcome(row, Failure.from(thrown));
    }
    const message =
      `The call has ${row.status === 'cancelled' ? 'been cancelled' : row.status}, but its result is not available. ` +
      'Either newer results evicted it, or the skill has record: false and only the process that ran it had it.';
    return failedOutcome(row, new Failure('UNAVAILABLE', message));
  }

  toJob(row: JobState): Job {
    const { id, skill, version, status, started_at } = row;
    const times = {
      created_at: toIsoString(row.created_at),
      ...(started_at !== null && { started_at: toIsoString(started_at) }),
    };
    if (status === 'queued' && row.paused) return { id, skill, version, status, paused: true, ...times };
    if (status === 'queued' || status === 'running') return { id, skill, version, status, ...times };
    return { ...this.toOutcome(row), status, ...times, finished_at: toIsoString(row.finished_at!) };
  }

  /** An outcome that may not be recorded is left out. */
  #outcomeColumns(
    outcome: Outcome,
    recorded: boolean,
    credentials: readonly string[],
  ): Pick<Completion, 'status' | 'outcome' | 'size'> {
    const text = recorded
      ? this.encryption.encryptIfQuoting(outcome.id, stringifyJson(outcome), credentials)
      : null;
    const size = Buffer.byteLength(text ?? '') + STORE_LIMITS.rowOverheadBytes;
    return { status: finalStatus(outcome), outcome: text, size };
  }
}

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
    effects: 0,
    paused: 0,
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

/** The outcome of a job that fails outside the pipeline. */
export function failedOutcome({ id, skill, version }: JobState, { body }: Failure): Failed {
  return { id, skill, version, success: false, error: body, execution_ms: 0 };
}

/** Only a shutdown cancels a call with this error code. */
export function cancelledByShutdown({ cancelled }: Call): boolean {
  return cancelled?.code === SHUTTING_DOWN.code;
}

/** A run's event sequence numbers start after this value, and so after those of all earlier runs. */
export function eventSeqBase({ runs }: JobState): number {
  return (runs - 1) * 1e9;
}

/** A synchronous call with an idempotency key has a row, but is never claimed or requeued: its client retries. */
function isSynchronous({ status, runs }: JobState): boolean {
  return status === 'running' && runs === 0;
}

function interruptionFailure({ cancelling, effects }: JobState, started: boolean): Failure {
  const code = cancelling ? 'CANCELLED' : 'UNEXPECTED_ERROR';
  if (started && !effects) return new Failure(code, 'The service stopped while this call was running.');
  if (started)
    return new Failure(code, 'The service stopped while this call was running, so its outcome is unknown.', {
      outcome_unknown: true,
    });
  if (cancelling) return new Failure(code, 'The job was cancelled before it ran.');
  const message = 'The service stopped before this job ran, and with record: false its input was not stored.';
  return new Failure('UNAVAILABLE', message, { action: 'retry_later' });
}

function finalStatus(outcome: Outcome): Completion['status'] {
  if (outcome.success) return 'succeeded';
  return outcome.error.code === 'CANCELLED' ? 'cancelled' : 'failed';
}

function toIsoString(timeMs: number): string {
  return new Date(timeMs).toISOString();
}

class JobMetrics {
  readonly finished: Counter<'status'>;
  readonly interrupted: Counter;
  readonly queued: Gauge;
  readonly paused: Gauge;
  readonly running: Gauge;
  readonly wait: Histogram;

  constructor(metrics: Registry) {
    const named = (name: string, help: string) => ({ name: `skillhost_${name}`, help, registers: [metrics] });
    this.finished = new Counter({ ...named('jobs_total', 'Finished jobs.'), labelNames: ['status'] });
    for (const status of ['succeeded', 'failed', 'cancelled']) this.finished.inc({ status }, 0);
    this.interrupted = new Counter(
      named('jobs_interrupted_total', 'Jobs interrupted by a shutdown or crash.'),
    );
    this.queued = new Gauge(named('jobs_queued', 'Queued jobs across all replicas.'));
    this.paused = new Gauge(named('jobs_paused', 'Queued jobs that wait for an operator to resume them.'));
    this.running = new Gauge(named('jobs_running', 'Jobs that this process is running.'));
    this.wait = new Histogram({
      ...named('job_wait_seconds', 'Time from accepting a job to running it.'),
      buckets: [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600],
    });
  }
}
