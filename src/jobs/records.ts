import { hash } from 'node:crypto';
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { hasCredentials } from '../auth/redaction.ts';
import type { Call, CallEvent } from '../core/call.ts';
import type { EffectLog } from '../core/effects.ts';
import { Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { Failed, Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { CopyDetector } from '../db/copy-detector.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { isUnavailable } from '../db/outages.ts';
import type { Store } from '../db/store.ts';
import { Checkpoints, type StepRecord } from '../invoke/checkpoints.ts';
import { hashOfCall } from '../invoke/approval.ts';
import { IDEMPOTENCY_KEY_LENGTH } from '../invoke/execution.ts';
import type { PreparedCall } from '../invoke/prepared-call.ts';
import { Approvals, type ApprovalsOptions } from './approvals.ts';
import { type EncryptionOptions, JobEncryption } from './encryption.ts';
import { isFinished, type Job, type JobSummary, toIsoString } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import { type Completion, JobReads, type JobState, JobWrites } from './queries.ts';
import { StoredSteps } from './steps.ts';
import type { JobRow } from './tables.ts';
import { UnrecordedResults } from './unrecorded-results.ts';
import { Webhook } from './webhook.ts';

/** Notification topics. The payload of each is a job id. */
export const TOPICS = { status: 'job-status', event: 'job-event', cancel: 'job-cancel' } as const;

export const SHUTTING_DOWN = new Failure('UNAVAILABLE', 'The service is stopping.', {
  action: 'retry_later',
});

const NO_DECISIONS = { approved: [], refusal: undefined };

export type JobRecordsOptions = ApprovalsOptions & EncryptionOptions & { replica: { id: string } };

/** What earlier runs of a job have left. */
interface Progress {
  checkpoints: Checkpoints;
  /** The last run in which a step finished, or 0. */
  lastProgress: number;
  /** Why the job must not run again: a step was cut off, or an approval was refused. */
  failure?: Failure;
}

/** The stored jobs: records how each one ends, and converts rows to the API's `Job` and `Outcome`. */
export class JobRecords {
  readonly reads: JobReads;
  readonly writes: JobWrites;
  readonly steps: StoredSteps;
  readonly approvals: Approvals;
  readonly webhook: Webhook;
  readonly signals: Store['signals'];
  readonly metrics: JobMetrics;
  readonly encryption: JobEncryption;
  readonly copies: CopyDetector;
  readonly unrecorded = new UnrecordedResults();
  readonly #log: Telemetry['log'];

  constructor(options: JobRecordsOptions) {
    const { store, replica, env, telemetry } = options;
    this.encryption = new JobEncryption(options);
    this.reads = new JobReads(store);
    this.writes = new JobWrites(store, replica.id);
    this.steps = new StoredSteps(store, this.encryption);
    this.webhook = new Webhook(store, env, telemetry);
    this.approvals = new Approvals(options, this.webhook, this.encryption);
    this.signals = store.signals;
    this.metrics = new JobMetrics(telemetry.metrics);
    this.copies = new CopyDetector(store);
    this.#log = telemetry.log;
  }

  /** Stores a job's outcome. Returns false if another replica has taken over the job since `row` was read. */
  async finish(
    row: JobState,
    outcome: Outcome,
    { recorded = true, eventBytes = 0, credentials = [] as readonly string[] } = {},
  ): Promise<boolean> {
    const { id, replica, runs } = row;
    if (!recorded) this.unrecorded.add(row, stringifyJson(outcome), { isJob: !isSynchronous(row) });
    const completion = { id, replica, runs, ...this.#outcomeColumns(outcome, recorded, credentials) };
    completion.size += eventBytes;
    if (!(await this.writes.finish(completion))) return false;
    if (!isSynchronous(row)) this.metrics.finished.inc({ status: completion.status });
    this.signals.send(TOPICS.status, id);
    return true;
  }

  async progressOf(row: JobState): Promise<Progress> {
    try {
      const { approved, refusal } =
        row.call_hash === null ? NO_DECISIONS : await this.approvals.decisions(row.id);
      const { records, lastProgress } = await this.steps.read(row.id);
      const checkpoints = new Checkpoints(records, approved);
      const { cutOff } = checkpoints;
      return {
        checkpoints,
        lastProgress,
        failure: cutOff ? cutOffFailure(row, cutOff, checkpoints) : refusal,
      };
    } catch (thrown) {
      if (isUnavailable(thrown)) throw thrown;
      // Its progress cannot be decrypted here. That must fail this job, and not the recovery of all the others.
      const failure = Failure.from(thrown).with({ outcome_unknown: true });
      return { checkpoints: new Checkpoints(), lastProgress: 0, failure };
    }
  }

  /**
   * Requeues or fails a job that no process is running any more. It runs again only if that repeats no effect. A stored
   * job has recorded what it began. Of any other call, only a process that shuts down gracefully knows `started` and
   * `effects`; after a crash the worst is assumed.
   */
  async handleInterruption(
    row: JobState,
    started: boolean = row.status === 'running',
    effects?: EffectLog,
  ): Promise<void> {
    const { id, skill } = row;
    if (row.retained !== null) await this.#requeueOrFail(row, started);
    else {
      const isUnsafe = row.effects === 1 && row.idempotent === 0 && (effects?.isUnsafeToRepeat ?? started);
      const failure = interruptionFailure(row, started || isUnsafe);
      if (!isUnsafe && isSynchronous(row)) await this.writes.discard(row);
      else await this.finish(row, failedOutcome(row, effects?.annotate(failure) ?? failure));
    }
    this.signals.send(TOPICS.status, id);
    if (!started) return;
    this.metrics.interrupted.inc();
    this.#log.warn({ id, skill }, 'job interrupted');
  }

  /** Fails a job that is not running, if it was denied or its approval has expired. Returns whether it did. */
  async failIfRefused(row: JobState): Promise<boolean> {
    const { checkpoints, failure } = await this.progressOf(row);
    return !!failure && this.finish(row, failedOutcome(row, failure, checkpoints));
  }

  async #requeueOrFail(row: JobState, started: boolean): Promise<void> {
    const { checkpoints, lastProgress, failure } = await this.progressOf(row);
    const keepsFailing = started && row.runs - lastProgress >= JOB_LIMITS.runs;
    if (!failure && !row.cancelling && !keepsFailing) await this.writes.requeue(row);
    else
      await this.finish(row, failedOutcome(row, failure ?? interruptionFailure(row, started), checkpoints));
  }

  /** Stores the outcome of a synchronous call that has already finished. */
  async insertFinished(call: Call, outcome: Outcome, credentials: readonly string[]): Promise<void> {
    const { id, skill, version = '' } = outcome;
    const columns = this.#outcomeColumns(outcome, true, credentials);
    await this.writes.insert(newRow(call, { id, skill, version, finished_at: Date.now(), ...columns }));
  }

  /** The `call_hash` to store, then its other forms. A plain hash would confirm a guess at a weak credential. */
  callHashes(prepared: PreparedCall): [string, ...string[]] {
    const plain = hashOfCall(prepared);
    return hasCredentials(prepared) ? this.encryption.keyedForms(plain) : [plain];
  }

  /** Throws `UNAVAILABLE` if it was encrypted with an unknown key. */
  fingerprintOf({ id, fingerprint }: JobState): string | null {
    return fingerprint && this.encryption.decrypt(id, fingerprint);
  }

  /** `ctx.idempotencyKey` of a call with an `Idempotency-Key`, whose client may repeat it under another id. */
  handlerKeyOf(row: JobState): string | undefined {
    if (row.fingerprint === null) return undefined;
    return hash('sha256', `${row.owner} ${this.fingerprintOf(row)}`).slice(0, IDEMPOTENCY_KEY_LENGTH);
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
    return { ...(row.finished_at !== null && this.toOutcome(row)), ...toSummary(row) } as Job;
  }

  /** Like `toJob`, and adds what an unfinished job is doing: its steps, its progress, or the approval it waits for. */
  async describe(row: JobState): Promise<Job> {
    const job = this.toJob(row);
    if (isFinished(job) || (row.runs === 0 && row.call_hash === null)) return job;
    const [steps, approval, last] = await Promise.all([
      this.steps.reports(row.id),
      row.call_hash === null ? undefined : this.approvals.pendingLink(row.id),
      job.status === 'running' ? this.reads.lastProgress(row.id, eventSeqBase(row)) : undefined,
    ]);
    if (steps.length > 0) job.steps = steps;
    if (approval) job.approval = approval;
    if (!last) return job;
    const { fraction, message } = JSON.parse(last.event) as CallEvent & { type: 'progress' };
    return { ...job, progress: { fraction, message } };
  }

  /** An outcome that may not be recorded is left out. */
  #outcomeColumns(
    outcome: Outcome,
    recorded: boolean,
    credentials: readonly string[],
  ): Pick<Completion, 'status' | 'outcome' | 'size'> {
    const text = recorded
      ? this.encryption.encryptResult(outcome.id, stringifyJson(outcome), credentials)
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
    call_hash: null,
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
export function failedOutcome(
  { id, skill, version }: Pick<JobRow, 'id' | 'skill' | 'version'>,
  failure: Failure,
  checkpoints?: Checkpoints,
): Failed {
  const details = checkpoints?.describeFailure(failure) ?? { error: failure.body };
  return { id, skill, version, success: false, ...details, execution_ms: 0 };
}

export function toSummary(row: Omit<JobState, 'outcome'>): Omit<JobSummary, 'caller'> {
  const { id, skill, version, status, started_at, finished_at } = row;
  return {
    id,
    skill,
    version,
    status,
    ...(row.paused === 1 && finished_at === null && { paused: true }),
    created_at: toIsoString(row.created_at),
    ...(started_at !== null && { started_at: toIsoString(started_at) }),
    ...(finished_at !== null && { finished_at: toIsoString(finished_at) }),
  };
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
  if (cancelling) return new Failure(code, 'The job was cancelled while it was not running.');
  const message = 'The service stopped before this job ran, and with record: false its input was not stored.';
  return new Failure('UNAVAILABLE', message, { action: 'retry_later' });
}

function cutOffFailure(row: JobState, { path }: StepRecord, { records }: Checkpoints): Failure {
  const failure = interruptionFailure({ ...row, effects: 1 }, true);
  const step = records.get(path.split('/', 2).join('/'))?.report;
  if (!step || row.cancelling) return failure;
  const { id, fallback_for = id } = step;
  return new Failure('SUB_SKILL_FAILED', `Step "${fallback_for}" failed: ${failure.message}`, {
    step: fallback_for,
    cause: failure.body,
  });
}

function finalStatus(outcome: Outcome): Completion['status'] {
  if (outcome.success) return 'succeeded';
  return outcome.error.code === 'CANCELLED' ? 'cancelled' : 'failed';
}

class JobMetrics {
  readonly finished: Counter<'status'>;
  readonly interrupted: Counter;
  readonly queued: Gauge;
  readonly paused: Gauge;
  readonly waiting: Gauge;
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
    this.waiting = new Gauge(named('jobs_waiting', 'Jobs that wait for approval, across all replicas.'));
    this.running = new Gauge(named('jobs_running', 'Jobs that this process is running.'));
    this.wait = new Histogram({
      ...named('job_wait_seconds', 'Time from accepting a job to running it.'),
      buckets: [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600],
    });
  }
}
