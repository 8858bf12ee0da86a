import { hash } from 'node:crypto';
import { argumentsText } from '../core/arguments.ts';
import type { Call, Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, parseJson, stringifyJson } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import { isUnavailable, mayHaveCommitted, retryWhileUnavailable, runPeriodically } from '../db/outages.ts';
import { overlayFiles } from '../invoke/files.ts';
import type { InvokeRequest, PreparedCall } from '../invoke/prepared-call.ts';
import type { Job, JobEvent } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import { JobReads, type JobState, JobWrites, sweepJobs } from './queries.ts';
import { Backlog, JobQueue } from './queue.ts';
import {
  type DispatcherOptions,
  endInterrupted,
  endJob,
  JobMetrics,
  type JobParts,
  type Keyed,
  newRow,
  preparedRow,
  Results,
  STOPPING,
  TOPICS,
  wasStopped,
  workOf,
} from './records.ts';
import { type FollowOptions, owned, Reports, type WaitOptions } from './status.ts';
import type { JobRow } from './tables.ts';

export interface SubmitOptions {
  respondAsync?: boolean;
  idempotencyKey?: string;
}

/** Recovers what an earlier process left, and begins to run jobs. */
export async function openJobService(options: DispatcherOptions): Promise<JobService> {
  const parts: JobParts = {
    ...options,
    reads: new JobReads(options.store),
    writes: new JobWrites(options.store, options.replica.id),
    results: new Results(),
    metrics: new JobMetrics(options.telemetry.metrics),
  };
  const [backlog, queue] = [new Backlog(parts), new JobQueue(parts)];
  await queue.connect();
  const stopUpkeep = await startUpkeep(parts, backlog, queue);
  return new JobService(parts, new Intake(parts, backlog, queue), async (graceMs) => {
    await queue.drain(graceMs);
    stopUpkeep();
  });
}

/** Where every edge hands in a call. A plain one goes straight to the pipeline; the others are stored first. */
export class JobService {
  readonly #parts: JobParts;
  readonly #intake: Intake;
  readonly #reports: Reports;
  readonly #drain: (graceMs: number) => Promise<void>;

  constructor(parts: JobParts, intake: Intake, drain: (graceMs: number) => Promise<void>) {
    this.#parts = parts;
    this.#intake = intake;
    this.#reports = new Reports(parts);
    this.#drain = drain;
  }

  /** Never rejects: a refusal is a failed outcome. */
  submit(
    request: InvokeRequest,
    { respondAsync, idempotencyKey }: SubmitOptions = {},
  ): Promise<Outcome | Job> {
    const { pipeline } = this.#parts;
    if (idempotencyKey !== undefined) return this.#submitOnce(request, idempotencyKey, respondAsync);
    const prepared = pipeline.prepare(request);
    if ('success' in prepared) return Promise.resolve(prepared);
    if (!respondAsync && prepared.skill.mode === 'sync') return pipeline.execute(prepared);
    return this.#intake.enqueue(prepared).then(
      (job) => job!,
      (thrown) => pipeline.refuse(request, prepared.skill, Failure.from(thrown)),
    );
  }

  /** Throws `NOT_FOUND` for another caller's, as `cancel` and `follow` do. */
  get(id: string, caller: Caller, options?: WaitOptions): Promise<Job> {
    return this.#reports.get(id, caller, options);
  }

  follow(id: string, caller: Caller, options?: FollowOptions): Promise<AsyncIterable<JobEvent>> {
    return this.#reports.follow(id, caller, options);
  }

  /** Gives the job once it has stopped. One that had finished stays as it was. */
  async cancel(id: string, caller: Caller): Promise<Job> {
    const { reads, writes, store } = this.#parts;
    owned(await reads.byId(id), caller);
    const row = await writes.askToCancel(id);
    if (row?.status === 'queued') await endInterrupted(this.#parts, row);
    if (row) store.signals.send(TOPICS.cancel, id);
    return this.get(id, caller, { waitMs: JOB_LIMITS.cancelWaitMs });
  }

  /** Stores a synchronous call's outcome, so that `get` finds it. False if it may not or cannot be stored. */
  async storeResult(call: Call, outcome: Outcome): Promise<boolean> {
    if (!call.recorded) return false;
    const { skill, version = '' } = outcome;
    const row = newRow(call, { id: outcome.id, skill, version, finished_at: Date.now() });
    return this.#parts.writes.insert({ ...row, ...this.#parts.results.pack(outcome, true) }).then(
      () => true,
      () => false,
    );
  }

  /** Starts no more jobs and gives the running ones `graceMs`. Then it ends the waits and streams. */
  async close(graceMs: number): Promise<void> {
    await this.#drain(graceMs);
    this.#reports.end();
  }

  async #submitOnce(request: InvokeRequest, key: string, respondAsync = false): Promise<Outcome | Job> {
    const { pipeline, reads } = this.#parts;
    let prepared: PreparedCall | undefined;
    try {
      const keyed = keyedBy(key, request);
      // Another round follows if a simultaneous call got the key, or the first gave it up without running.
      for (;;) {
        const first = await reads.byKey(request.call.caller.owner, key);
        const repeated = first && (await this.#repeat(first, keyed, request.call, respondAsync));
        if (repeated) return repeated;
        const ready = prepared ?? pipeline.prepare(request);
        if ('success' in ready) return ready;
        prepared = ready;
        const answer = await (respondAsync || ready.skill.mode === 'async'
          ? this.#intake.enqueue(ready, keyed)
          : this.#intake.runOnce(ready, keyed));
        if (answer) return answer;
      }
    } catch (thrown) {
      // Unless the skill is known to allow it, the arguments stay out of the journal.
      if (!prepared) request.call.recorded = false;
      return pipeline.refuse(request, prepared?.skill, Failure.from(thrown));
    }
  }

  async #repeat(
    first: JobState,
    keyed: Keyed,
    call: Call,
    respondAsync: boolean,
  ): Promise<Outcome | Job | undefined> {
    if (first.fingerprint !== keyed.fingerprint)
      throw new Failure('CONFLICT', 'This Idempotency-Key was already used for a different request.');
    if (respondAsync || first.mode === 'async') return this.#reports.describe(first);
    call.continuesAfterDisconnect = false;
    const row = first.finished_at
      ? first
      : await this.#reports.settled(first.id, call.caller, { signal: call.signal });
    if (row?.finished_at === null) throw call.cancelled ?? STOPPING;
    return row && this.#parts.results.outcomeOf(row);
  }
}

/** Stores a call before anything runs. Each method gives `undefined` if another call was first with the key. */
export class Intake {
  readonly #parts: JobParts;
  readonly #backlog: Backlog;
  readonly #queue: JobQueue;

  constructor(parts: JobParts, backlog: Backlog, queue: JobQueue) {
    this.#parts = parts;
    this.#backlog = backlog;
    this.#queue = queue;
  }

  async enqueue(prepared: PreparedCall, keyed?: Keyed): Promise<Job | undefined> {
    const { keptFiles, versions, replica, results } = this.#parts;
    const { request, catalog, skill } = prepared;
    const { call, filesFrom, files: sent = [] } = request;
    // Copied now: they may have expired by the time that the job runs.
    const files =
      filesFrom === undefined ? sent : overlayFiles(await keptFiles.load(filesFrom, call.caller), sent);
    const { text, ...work } = workOf(prepared, files);
    const size = files.reduce((sum, { content }) => sum + content.length, Buffer.byteLength(text));
    const row = preparedRow(prepared, { ...keyed, size });

    if (call.recorded) {
      row.request = text;
      row.retained = await versions.retain(catalog, skill, call.sessionId);
      if (!(await this.#backlog.admit(size, () => this.#insert(row, files)))) return undefined;
      this.#queue.send(row);
    } else {
      if (this.#queue.isDraining) throw STOPPING;
      row.replica = replica.id;
      if (!(await this.#backlog.admit(size, () => replica.withHeartbeat(() => this.#insert(row)))))
        return undefined;
      this.#queue.keep(row, work);
    }
    return results.jobOf(row);
  }

  /** A synchronous call with an idempotency key. */
  runOnce(prepared: PreparedCall, keyed: Keyed): Promise<Outcome | undefined> {
    const { replica, pipeline } = this.#parts;
    const { call } = prepared.request;
    const row = preparedRow(prepared, {
      ...keyed,
      status: 'running',
      replica: replica.id,
      started_at: Date.now(),
    });
    const run = async (): Promise<Outcome | undefined> => {
      // A client that left will ask again with the same key.
      call.continuesAfterDisconnect = true;
      if (!(await this.#insert(row))) return undefined;
      const outcome = await pipeline.execute(prepared);
      const started = call.startedAt !== undefined;
      // What never began leaves the key free for another try.
      const record =
        outcome.success || (started && !wasStopped(call))
          ? () => endJob(this.#parts, row, outcome, { recorded: call.recorded })
          : () => endInterrupted(this.#parts, row, started);
      await record().catch(() => this.#inBackground(record));
      return outcome;
    };
    return this.#queue.track(call, replica.withHeartbeat(run));
  }

  async #insert(row: JobRow, files?: PreparedCall['request']['files']): Promise<boolean> {
    try {
      return await this.#parts.writes.insert(row, files);
    } catch (error) {
      if (mayHaveCommitted(error)) this.#disown(row);
      throw error;
    }
  }

  /** The connection dropped, perhaps after the commit, and the caller is about to be told that it failed. */
  #disown(row: JobRow): void {
    if (row.replica !== null) this.#inBackground(() => endInterrupted(this.#parts, row, false));
    // A job with a key stays: a repeat may already have been given its id.
    else if (row.idempotency_key === null) this.#inBackground(() => this.#parts.writes.discard(row));
  }

  #inBackground(write: () => Promise<void>): void {
    const { replica } = this.#parts;
    retryWhileUnavailable(
      () => replica.withHeartbeat(write),
      () => replica.isClosed,
    ).catch(() => {});
  }
}

/**
 * The key, with a digest of what was asked. It is taken from the request as it came, so that a repeat still
 * matches after the skill has changed. Spacing and the order of keys do not count.
 */
export function keyedBy(key: string, request: InvokeRequest): Keyed {
  if (key.length === 0 || key.length > JOB_LIMITS.idempotencyKeyLength)
    throw new Failure(
      'INVALID_PARAMS',
      `Idempotency-Key takes 1 to ${JOB_LIMITS.idempotencyKeyLength} characters.`,
    );
  const { target, call, files = [], filesFrom = null } = request;
  const asked = {
    target: typeof target === 'string' ? target : target.digest,
    input: parsedOrText(argumentsText(request.arguments)),
    context: call.context,
    files: Object.fromEntries(files.map(({ path, content }) => [path, hash('sha256', content)])),
    filesFrom,
  };
  return { idempotency_key: key, fingerprint: hash('sha256', key + stringifyJson(sorted(asked))) };
}

function parsedOrText(text: string): Json {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

function sorted(value: Json): Json {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, sorted(value[key]!)]),
  );
}

/** What no request asks for: recovery and retention. Resolves after a first recovery, to the way to stop it. */
export async function startUpkeep(parts: JobParts, backlog: Backlog, queue: JobQueue): Promise<() => void> {
  const { reads, store, keptFiles, replica, telemetry } = parts;

  let polls = 0;
  async function recover(): Promise<void> {
    await queue.catchUp();
    await Promise.all((await reads.orphans()).map((row) => endInterrupted(parts, row)));
    if ((await backlog.count()) > 0) await queue.findWaiting(polls++ % JOB_LIMITS.pollsPerSweep === 0);
  }

  const report = (error: unknown): void =>
    telemetry.log.error({ detail: Failure.from(error).detail }, 'job upkeep failed');
  const sweep = async (): Promise<void> => {
    await sweepJobs(store, JOB_LIMITS);
    await keptFiles.sweep();
  };

  await replica
    .removeDeadReplicas()
    .then(recover)
    .catch((error: unknown) => isUnavailable(error) || report(error));
  const stops = [
    runPeriodically(JOB_LIMITS.pollMs, recover, report),
    runPeriodically(JOB_LIMITS.pollMs * JOB_LIMITS.pollsPerSweep, sweep, report),
  ];
  // A round that waits for a silent database must not hold up the stop.
  return () => stops.forEach((stop) => void stop());
}
