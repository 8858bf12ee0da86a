import { LRUCache } from 'lru-cache';
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { VersionRetainer } from '../catalog/view.ts';
import { argumentsText } from '../core/arguments.ts';
import type { Call, CallOptions } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { CallFile, Failed, Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import type { Replica } from '../db/replica.ts';
import type { Store } from '../db/store.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import type { InvokeRequest, PreparedCall } from '../invoke/prepared-call.ts';
import type { SkillLocks } from '../invoke/skill-locks.ts';
import type { Job } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import type { Ending, JobReads, JobState, JobWrites } from './queries.ts';
import type { JobRow } from './tables.ts';

export interface DispatcherOptions {
  store: Store;
  replica: Replica;
  locks: SkillLocks;
  pipeline: Pipeline;
  versions: VersionRetainer;
  keptFiles: OutputFiles;
  telemetry: Telemetry;
  /** With it, BullMQ carries the jobs. */
  databaseUrl?: string;
  /** `api` accepts jobs and leaves them to other processes. */
  role?: 'all' | 'api' | 'worker';
  concurrency?: number;
  backlog?: number;
}

/** What the pieces of this folder share. */
export interface JobParts extends DispatcherOptions {
  reads: JobReads;
  writes: JobWrites;
  results: Results;
  metrics: JobMetrics;
}

/** Signals. The subject of each is a job's id. */
export const TOPICS = { status: 'job-status', event: 'job-event', cancel: 'job-cancel' } as const;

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

export function preparedRow({ request, skill }: PreparedCall, columns: Partial<JobRow>): JobRow {
  return newRow(request.call, {
    skill: skill.id,
    version: skill.version,
    mode: skill.mode,
    sharing: skill.allowParallel ? Math.min(skill.concurrency, JOB_LIMITS.sharing) : 0,
    idempotent: skill.idempotent ? 1 : 0,
    ...columns,
  });
}

/** What a job keeps of its request. The arguments stay as they came, and are prepared again to the same input. */
interface StoredRequest {
  call: Pick<CallOptions, 'caller' | 'context' | 'sessionId' | 'traceparent'>;
  arguments: string;
  files: { path: string; size: number }[];
}

/** All that a job needs to run. */
export interface Work {
  call: StoredRequest['call'];
  request: Omit<InvokeRequest, 'call'>;
}

export function workOf(
  { request, skill, catalog }: PreparedCall,
  files: readonly CallFile[],
): Work & { text: string } {
  const { caller, context, sessionId, traceparent } = request.call;
  const stored: StoredRequest = {
    call: { caller, context, sessionId, traceparent },
    arguments: argumentsText(request.arguments),
    files: files.map(({ path, content }) => ({ path, size: content.length })),
  };
  const received = { source: 'text', text: stored.arguments } as const;
  return {
    call: stored.call,
    request: { target: skill, catalog, arguments: received, files },
    text: stringifyJson(stored),
  };
}

export async function restoreWork({ versions, reads }: JobParts, row: JobRow): Promise<Work> {
  const stored = parseJson(row.request!, Infinity) as unknown as StoredRequest;
  const { skill, catalog } = await versions.restore(row.retained!);
  const files = await reads.inputFiles(row.id, stored.files);
  const received = { source: 'text', text: stored.arguments } as const;
  return { call: stored.call, request: { target: skill, catalog, arguments: received, files } };
}

export class JobMetrics {
  readonly finished: Counter<'status'>;
  readonly interrupted: Counter;
  readonly queued: Gauge;
  readonly running: Gauge;
  readonly wait: Histogram;

  constructor(metrics: Registry) {
    const named = (name: string, help: string) => ({ name: `skillhost_${name}`, help, registers: [metrics] });
    this.finished = new Counter({ ...named('jobs_total', 'Jobs that ended.'), labelNames: ['status'] });
    for (const status of ['succeeded', 'failed', 'cancelled']) this.finished.inc({ status }, 0);
    this.interrupted = new Counter(named('jobs_interrupted_total', 'Jobs whose process stopped under them.'));
    this.queued = new Gauge(named('jobs_queued', 'Jobs that wait, on all replicas together.'));
    this.running = new Gauge(named('jobs_running', 'Jobs that this process is running.'));
    this.wait = new Histogram({
      ...named('job_wait_seconds', 'Time from accepting a job to running it.'),
      buckets: [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600],
    });
  }
}
