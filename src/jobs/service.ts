import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCredentials } from '../auth/redaction.ts';
import { argumentsText } from '../core/arguments.ts';
import type { Call, Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, parseJson, stringifyJson } from '../core/json.ts';
import type { CallFile, Outcome } from '../core/outcome.ts';
import { isUnavailable, mayHaveCommitted, retryWhileUnavailable, runPeriodically } from '../db/outages.ts';
import type { Store } from '../db/store.ts';
import { loadInputFiles } from '../invoke/files.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import type { DurableCalls } from '../invoke/pipeline.ts';
import { type InvokeRequest, type PreparedCall, serializeCall } from '../invoke/prepared-call.ts';
import { Backlog } from './backlog.ts';
import { credentialsOf, type EncryptionOptions, JobEncryption } from './encryption.ts';
import type { Job, JobEvent } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import { type JobFilter, type JobState, pauseJobsWithEffects, sweepJobs } from './queries.ts';
import { JobQueue, type JobQueueOptions } from './queue.ts';
import { cancelledByShutdown, JobRecords, newRow, SHUTTING_DOWN, TOPICS } from './records.ts';
import { type FollowOptions, JobStatusReader, requireOwner, type WaitOptions } from './status.ts';
import type { JobRow, JobTables } from './tables.ts';

export interface JobServiceOptions extends JobQueueOptions, EncryptionOptions {
  store: Store;
  outputFiles: OutputFiles;
  /** The maximum number of one caller's queued jobs. */
  backlog?: number;
}

type IdempotencyColumns = Pick<JobRow, 'idempotency_key' | 'fingerprint'>;

/** Recovers the jobs that an earlier process left unfinished, and starts running jobs. */
export async function openJobService(options: JobServiceOptions): Promise<JobService> {
  const service = new JobService(options);
  await service.start();
  return service;
}

/** Calls that are stored before they run: jobs, and synchronous calls with an idempotency key. */
export class JobService implements DurableCalls<Job> {
  readonly #options: JobServiceOptions;
  readonly #records: JobRecords;
  readonly #backlog: Backlog;
  readonly #queue: JobQueue;
  readonly #status: JobStatusReader;
  #stopTimers: (() => Promise<void>)[] = [];
  #polls = 0;
  #pausedJobs = 0;

  constructor(options: JobServiceOptions) {
    this.#options = options;
    this.#records = new JobRecords(
      options.store,
      options.replica.id,
      options.telemetry,
      new JobEncryption(options),
    );
    this.#backlog = new Backlog(this.#records, options.backlog);
    this.#queue = new JobQueue(this.#records, options);
    this.#status = new JobStatusReader(this.#records);
  }

  /** Runs recovery once, then schedules periodic recovery and the deletion of expired data. */
  async start(): Promise<void> {
    const { store, outputFiles, replica, telemetry } = this.#options;
    const logError = (error: unknown): void =>
      telemetry.log.error({ detail: Failure.from(error).detail }, 'job maintenance failed');
    const sweep = async (): Promise<void> => {
      await sweepJobs(store, JOB_LIMITS);
      await outputFiles.sweep();
      await store.reclaimSpace?.();
    };
    await this.#pauseIfCopy();
    await this.#records.copies.advance().catch(logError);
    await this.#queue.connect();
    await replica
      .removeDeadReplicas()
      .then(() => this.#recover())
      .catch((error: unknown) => isUnavailable(error) || logError(error));
    this.#stopTimers = [
      runPeriodically(JOB_LIMITS.pollMs, () => this.#recover(), logError),
      runPeriodically(JOB_LIMITS.pollMs * JOB_LIMITS.pollsPerSweep, sweep, logError),
    ];
  }

  /** Gives the running and the `record: false` jobs `graceMs` to finish, then ends all long polls and streams. */
  async close(graceMs: number): Promise<void> {
    await this.#queue.drain(graceMs);
    // Not awaited: a query to an unresponsive database must not delay shutdown.
    for (const stop of this.#stopTimers) void stop();
    this.#status.close();
    await this.#records.copies.advance().catch(() => {});
  }

  /**
   * If `record: false` jobs are unfinished, or finished in the last `timeoutMs` with their results unread, returns a
   * promise for when they have been fetched or `timeoutMs` has passed. Their results are lost when this process exits.
   */
  awaitUnrecordedResults(timeoutMs: number): Promise<void> | undefined {
    const now = performance.now();
    const isPending = (): boolean =>
      performance.now() < now + timeoutMs &&
      (this.#queue.hasUnrecordedJobs || this.#records.unrecorded.hasUnread(now - timeoutMs));
    const wait = async (): Promise<void> => {
      while (isPending()) await sleep(JOB_LIMITS.unreadCheckMs);
    };
    return isPending() ? wait() : undefined;
  }

  async enqueue(prepared: PreparedCall, call: Call): Promise<Job> {
    // Without an idempotency key, the insert cannot conflict.
    return (await this.#tryEnqueue(prepared, call))!;
  }

  /** Never rejects: an error is returned as a failed outcome. */
  async submitOnce(request: InvokeRequest, key: string, respondAsync = false): Promise<Outcome | Job> {
    const { pipeline } = this.#options;
    const { call } = request;
    let prepared: PreparedCall | undefined;
    try {
      const keyed = idempotencyColumns(key, request);
      // Loops if a concurrent call took the key first, or if the earlier call freed the key without running.
      for (;;) {
        const earlier = await this.#records.reads.byKey(call.caller.owner, key);
        if (earlier && earlier.fingerprint !== keyed.fingerprint)
          throw new Failure('CONFLICT', 'This Idempotency-Key was already used for a different request.');
        const earlierResult = earlier && (await this.#resultOfEarlierCall(earlier, call, respondAsync));
        if (earlierResult) return earlierResult;
        const ready = prepared ?? pipeline.prepare(request);
        if ('success' in ready) return ready;
        prepared = ready;
        const result = await (respondAsync || prepared.skill.mode === 'async'
          ? this.#tryEnqueue(prepared, call, keyed)
          : this.#tryRunNow(prepared, call, keyed));
        if (result) return result;
      }
    } catch (thrown) {
      // Keep the arguments out of the journal unless the skill is known to allow recording.
      if (!prepared) call.recorded = false;
      return pipeline.reject(request, prepared?.skill, Failure.from(thrown));
    }
  }

  /** Throws `NOT_FOUND` for another caller's job, as do `follow` and `cancel`. */
  get(id: string, caller: Caller, options?: WaitOptions): Promise<Job> {
    return this.#status.get(id, caller, options);
  }

  follow(id: string, caller: Caller, options?: FollowOptions): Promise<AsyncIterable<JobEvent>> {
    return this.#status.follow(id, caller, options);
  }

  /** Cancels a job and returns it once it has stopped. A finished job is returned unchanged. */
  async cancel(id: string, caller: Caller): Promise<Job> {
    const records = this.#records;
    requireOwner(await records.reads.byId(id), caller);
    const row = await records.writes.requestCancel(id);
    if (row?.status === 'queued') await records.handleInterruption(row);
    if (row) records.signals.send(TOPICS.cancel, id);
    return this.get(id, caller, { waitMs: JOB_LIMITS.cancelWaitMs });
  }

  /** Lets paused jobs start, and returns their number. Other replicas find them at their next poll. */
  async resume(filter: JobFilter): Promise<number> {
    const resumed = await this.#records.writes.resume(filter);
    await this.#scheduleQueued(true);
    return resumed;
  }

  /** Stores a synchronous call's outcome so that `get` finds it. Returns false if that is forbidden or fails. */
  async storeResult(call: Call, outcome: Outcome): Promise<boolean> {
    if (!call.recorded) return false;
    return this.#records.insertFinished(call, outcome).then(
      () => true,
      () => false,
    );
  }

  /** Returns undefined if the earlier call freed its key without running. */
  async #resultOfEarlierCall(
    earlier: JobState,
    call: Call,
    respondAsync: boolean,
  ): Promise<Outcome | Job | undefined> {
    if (respondAsync || earlier.mode === 'async') return this.#status.withProgress(earlier);
    call.continuesAfterDisconnect = false;
    const row = earlier.finished_at
      ? earlier
      : await this.#status.waitUntilFinished(earlier.id, call.caller, { signal: call.signal });
    if (row?.finished_at === null) throw call.cancelled ?? SHUTTING_DOWN;
    return row && this.#records.toOutcome(row);
  }

  /** Stores and queues a job. Returns undefined if another call took the idempotency key first. */
  async #tryEnqueue(
    prepared: PreparedCall,
    call: Call,
    keyed?: IdempotencyColumns,
  ): Promise<Job | undefined> {
    const { outputFiles, versions, replica } = this.#options;
    // Copy the `filesFrom` files now, because they may expire before the job runs.
    const files = await loadInputFiles(outputFiles, prepared);
    const job: PreparedCall = {
      ...prepared,
      files,
      filesFrom: undefined,
      arguments: { source: 'text', text: argumentsText(prepared.arguments) },
    };
    const text = serializeCall(job);
    const size = files.reduce((sum, { content }) => sum + content.length, Buffer.byteLength(text));
    const row = rowFor(job, call, { ...keyed, size });

    if (job.recorded) {
      row.request =
        job.secrets || hasCredentials(job)
          ? this.#records.encryption.encryptRequest(row.id, text, job.secrets)
          : text;
      row.retained = await versions.retain(job.catalog, job.skill, job.sessionId);
      if (!(await this.#backlog.admit(row, () => this.#insert(row, files)))) return undefined;
      this.#queue.send(row);
    } else {
      if (this.#queue.isDraining) throw SHUTTING_DOWN;
      row.replica = replica.id;
      if (!(await this.#backlog.admit(row, () => replica.withHeartbeat(() => this.#insert(row)))))
        return undefined;
      this.#queue.runLocally(row, job);
    }
    return this.#records.toJob(row);
  }

  /** Runs a synchronous call under its idempotency key. Returns undefined if another call took the key first. */
  #tryRunNow(prepared: PreparedCall, call: Call, keyed: IdempotencyColumns): Promise<Outcome | undefined> {
    const { replica, pipeline } = this.#options;
    const row = rowFor(prepared, call, {
      ...keyed,
      status: 'running',
      replica: replica.id,
      started_at: Date.now(),
    });
    const run = async (): Promise<Outcome | undefined> => {
      // A client that disconnects will retry with the same key, and then needs the result.
      call.continuesAfterDisconnect = true;
      if (!(await this.#insert(row))) return undefined;
      const outcome = await pipeline.execute(prepared, call);
      const started = call.startedAt !== undefined;
      // A call that never started frees its key for a retry.
      const save =
        outcome.success || (started && !cancelledByShutdown(call))
          ? () =>
              this.#records.finish(row, outcome, {
                recorded: call.recorded,
                credentials: credentialsOf(call, prepared),
              })
          : () => this.#records.handleInterruption(row, started, call.effects);
      await save().catch(() => this.#writeInBackground(save));
      return outcome;
    };
    return this.#queue.trackSynchronous(call, replica.withHeartbeat(run));
  }

  async #insert(row: JobRow, files?: readonly CallFile[]): Promise<boolean> {
    try {
      return await this.#records.writes.insert(row, files);
    } catch (error) {
      if (mayHaveCommitted(error)) this.#undoInsert(row);
      throw error;
    }
  }

  /** The connection dropped, possibly after the commit, and the client is about to receive an error. */
  #undoInsert(row: JobRow): void {
    if (row.replica !== null) this.#writeInBackground(() => this.#records.handleInterruption(row, false));
    // A job with an idempotency key is kept, because a repeated request may already have received its id.
    else if (row.idempotency_key === null) this.#writeInBackground(() => this.#records.writes.discard(row));
  }

  #writeInBackground(write: () => Promise<void>): void {
    const { replica } = this.#options;
    retryWhileUnavailable(
      () => replica.withHeartbeat(write),
      () => replica.isClosed,
    ).catch(() => {});
  }

  /** Handles missed cancellations, the jobs of dead replicas, and queued jobs that nobody has started. */
  async #recover(): Promise<void> {
    await this.#queue.applyMissedCancellations();
    const orphans = await this.#records.reads.orphans();
    await Promise.all(orphans.map((row) => this.#records.handleInterruption(row)));
    await this.#scheduleQueued(this.#polls++ % JOB_LIMITS.pollsPerSweep === 0);
  }

  async #scheduleQueued(fromAllQueues: boolean): Promise<void> {
    const { queued, paused } = await this.#backlog.count();
    if (paused > this.#pausedJobs)
      this.#options.telemetry.log.warn(
        { paused },
        'jobs are paused until an operator sends POST /v1/jobs/resume',
      );
    this.#pausedJobs = paused;
    if (queued === paused) return;
    // The database may have been restored while this process was running.
    await this.#pauseIfCopy();
    await this.#queue.pickUpUnclaimed(fromAllQueues);
  }

  #pauseIfCopy(): Promise<void> {
    return this.#records.copies.adopt<JobTables>(async (trx) => {
      const paused = await pauseJobsWithEffects(trx);
      if (paused === 0) return;
      this.#options.telemetry.log.warn(
        { paused },
        'The database was restored or copied. Its queued jobs with effects may already have run, so they are paused.',
      );
    });
  }
}

function rowFor({ skill, catalog }: PreparedCall, call: Call, columns: Partial<JobRow>): JobRow {
  return newRow(call, {
    skill: skill.id,
    version: skill.version,
    mode: skill.mode,
    sharing: skill.allowParallel ? Math.min(skill.concurrency, JOB_LIMITS.jobsPerWorker) : 0,
    idempotent: skill.idempotent ? 1 : 0,
    effects: catalog.hasEffects(skill) ? 1 : 0,
    ...columns,
  });
}

/**
 * The key and a fingerprint of the request. The fingerprint covers the original request, not the prepared call, so
 * that a repeat still matches after the skill has changed. It ignores whitespace and the order of object keys.
 */
function idempotencyColumns(key: string, request: InvokeRequest): IdempotencyColumns {
  if (key.length === 0 || key.length > JOB_LIMITS.idempotencyKeyLength)
    throw new Failure(
      'INVALID_PARAMS',
      `Idempotency-Key must have 1 to ${JOB_LIMITS.idempotencyKeyLength} characters.`,
    );
  const { target, call, files = [], filesFrom = null } = request;
  const fields = {
    target: typeof target === 'string' ? target : target.digest + (target.groupId ? target.id : ''),
    input: parseOrKeepText(argumentsText(request.arguments)),
    context: call.context,
    files: Object.fromEntries(files.map(({ path, content }) => [path, hash('sha256', content)])),
    filesFrom,
  };
  return { idempotency_key: key, fingerprint: hash('sha256', key + stringifyJson(sortKeys(fields))) };
}

/** Derives a key that only a repeat of this request has from one that different requests share. */
export function keyForRequest(sharedKey: string, request: InvokeRequest): string {
  return `#${idempotencyColumns(sharedKey, request).fingerprint}`;
}

function parseOrKeepText(text: string): Json {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

/** Fingerprints are stored, so the serialized result of this must never change. */
function sortKeys(value: Json): Json {
  if (Array.isArray(value)) return value.map(sortKeys);
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, sortKeys(value[key]!)]),
  );
}
