import { credentialsOf, hasCredentials } from '../auth/redaction.ts';
import { argumentsText } from '../core/arguments.ts';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';
import { mayHaveCommitted, retryWhileUnavailable } from '../db/outages.ts';
import { type ApprovalRequest, approvalRequestFor, mayWaitForApproval } from '../invoke/approval.ts';
import { Checkpoints } from '../invoke/checkpoints.ts';
import { loadInputFiles } from '../invoke/files.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import { type InvokeRequest, type PreparedCall, serializeCall } from '../invoke/prepared-call.ts';
import { isSuspended } from '../kinds/kind.ts';
import type { Backlog } from './backlog.ts';
import { idempotencyColumns, type IdempotencyColumns } from './idempotency.ts';
import type { Job } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import { insertWithFiles, type JobState, suspendJob, writeInputFiles } from './queries.ts';
import type { JobQueue, JobQueueOptions } from './queue.ts';
import { cancelledByShutdown, type JobRecords, newRow, SHUTTING_DOWN, TOPICS } from './records.ts';
import type { JobStatusReader } from './status.ts';
import type { JobRow } from './tables.ts';

export interface JobSubmitterOptions extends JobQueueOptions {
  outputFiles: OutputFiles;
}

interface Collaborators {
  records: JobRecords;
  backlog: Backlog;
  queue: JobQueue;
  status: JobStatusReader;
}

/** Undefined if an equal call was stored first, which the next attempt then finds. */
type Attempt = Outcome | Job | undefined;

/** Takes in the calls that need the database: jobs, calls with an idempotency key, and calls that may need approval. */
export class JobSubmitter {
  readonly #records: JobRecords;
  readonly #backlog: Backlog;
  readonly #queue: JobQueue;
  readonly #status: JobStatusReader;
  readonly #options: JobSubmitterOptions;

  constructor({ records, backlog, queue, status }: Collaborators, options: JobSubmitterOptions) {
    this.#records = records;
    this.#backlog = backlog;
    this.#queue = queue;
    this.#status = status;
    this.#options = options;
  }

  async accept(prepared: PreparedCall, call: Call, asJob: boolean): Promise<Outcome | Job> {
    for (;;) {
      const result = await this.#tryAccept(prepared, call, asJob);
      if (result) return result;
    }
  }

  /** Never rejects: an error is returned as a failed outcome. */
  async submitOnce(request: InvokeRequest, key: string, respondAsync: boolean): Promise<Outcome | Job> {
    const { pipeline } = this.#options;
    const { call } = request;
    let prepared: PreparedCall | undefined;
    try {
      const keyed = idempotencyColumns(key, request);
      // Loops if a concurrent call took the key first, or if the earlier call freed the key without running.
      for (;;) {
        const earlier = await this.#records.reads.byKey(call.caller.owner, key);
        if (earlier && this.#records.fingerprintOf(earlier) !== keyed.fingerprint)
          throw new Failure('CONFLICT', 'This Idempotency-Key was already used for a different request.');
        const earlierResult = earlier && (await this.#resultOfEarlierCall(earlier, call, respondAsync));
        if (earlierResult) return earlierResult;
        const ready = prepared ?? pipeline.prepare(request);
        if ('success' in ready) return ready;
        prepared = ready;
        const result = await this.#tryAccept(
          prepared,
          call,
          respondAsync || prepared.skill.mode === 'async',
          keyed,
        );
        if (result) return result;
      }
    } catch (thrown) {
      // Keep the arguments out of the journal unless the skill is known to allow recording.
      if (!prepared) call.recorded = false;
      return pipeline.reject(request, prepared?.skill, Failure.from(thrown));
    }
  }

  /** Returns undefined if the earlier call freed its key without running. */
  async #resultOfEarlierCall(earlier: JobState, call: Call, respondAsync: boolean): Promise<Attempt> {
    const isAsync = ({ mode }: JobState): boolean => respondAsync || mode === 'async';
    if (isAsync(earlier)) return this.#records.describe(earlier);
    call.continuesAfterDisconnect = false;
    const row = earlier.finished_at
      ? earlier
      : await this.#status.waitUntilFinished(earlier.id, call.caller, {
          signal: call.signal,
          until: isAsync,
        });
    if (row && isAsync(row)) return this.#records.describe(row);
    if (row?.finished_at === null) throw call.cancelled ?? SHUTTING_DOWN;
    return row && this.#records.toOutcome(row);
  }

  async #tryAccept(
    received: PreparedCall,
    call: Call,
    asJob: boolean,
    keyed?: IdempotencyColumns,
  ): Promise<Attempt> {
    const mayWait = mayWaitForApproval(received);
    const prepared = asJob || mayWait ? await this.#withOwnFiles(received) : received;
    const row = rowFor(prepared, call, { ...keyed });
    // The fingerprint outlives the request, and would confirm a guess at a value that is not stored in clear.
    if (keyed && (!prepared.recorded || hasCredentials({ ...prepared, secrets: undefined })))
      row.fingerprint = this.#records.encryption.encrypt(row.id, keyed.fingerprint!);
    if (mayWait) {
      if (!prepared.recorded) throw cannotWait(prepared);
      const hashes = this.#records.callHashes(prepared);
      row.call_hash = hashes[0];
      // A new idempotency key says that this is a new call, and it must go on finding this call's own result.
      const waiting = keyed ? undefined : await this.#records.reads.waitingCall(hashes);
      if (waiting) return this.#records.describe(waiting);
      const request = approvalRequestFor(prepared, { path: '', maskedValues: call.maskedValues });
      if (request) return this.#tryWait(prepared, row, request);
      // Checked before the first step, because a workflow that has begun must be able to wait.
      if (!asJob) await this.#backlog.admit(row, () => Promise.resolve());
    }
    if (asJob) return this.#tryEnqueue(prepared, row);
    return keyed ? this.#tryRunOnce(prepared, call, row) : this.#runUntilSuspended(prepared, call, row);
  }

  /** Copies the `filesFrom` files now, because they may expire before the job runs. */
  async #withOwnFiles(prepared: PreparedCall): Promise<PreparedCall> {
    return {
      ...prepared,
      files: await loadInputFiles(this.#options.outputFiles, prepared),
      filesFrom: undefined,
    };
  }

  async #tryEnqueue(prepared: PreparedCall, row: JobRow): Promise<Attempt> {
    const { replica } = this.#options;
    const { writes, encryption } = this.#records;
    Object.assign(row, await this.#requestColumns(prepared, row));
    if (prepared.recorded) {
      const insert = () =>
        this.#insert(row, writes.insert(row, encryption.encryptFiles(row, prepared.files)));
      if (!(await this.#backlog.admit(row, insert))) return undefined;
      this.#queue.send(row);
    } else {
      if (this.#queue.isDraining) throw SHUTTING_DOWN;
      row.replica = replica.id;
      const insert = () => replica.withHeartbeat(() => this.#insert(row, writes.insert(row)));
      if (!(await this.#backlog.admit(row, insert))) return undefined;
      this.#queue.runLocally(row, {
        ...prepared,
        arguments: { source: 'text', text: argumentsText(prepared.arguments) },
      });
    }
    return this.#records.toJob(row);
  }

  /** Stores a call that needs approval before anything runs. */
  async #tryWait(prepared: PreparedCall, unstored: JobRow, request: ApprovalRequest): Promise<Attempt> {
    const row: JobRow = {
      ...unstored,
      ...(await this.#requestColumns(prepared, unstored)),
      status: 'waiting',
      mode: 'async',
    };
    const { approvals, encryption } = this.#records;
    const files = encryption.encryptFiles(row, prepared.files);
    const insert = () => approvals.suspend(row, [request], (trx) => insertWithFiles(trx, row, files));
    return (await this.#backlog.admit(row, insert)) ? this.#describeStored(row) : undefined;
  }

  /** Runs a synchronous call under its idempotency key. */
  #tryRunOnce(prepared: PreparedCall, call: Call, unstored: JobRow): Promise<Attempt> {
    const { replica } = this.#options;
    const row: JobRow = { ...unstored, status: 'running', replica: replica.id, started_at: Date.now() };
    const run = async (): Promise<Attempt> => {
      // A client that disconnects will retry with the same key, and then needs the result.
      call.continuesAfterDisconnect = true;
      call.idempotencyKey = this.#records.handlerKeyOf(row);
      if (!(await this.#insert(row, this.#records.writes.insert(row)))) return undefined;
      const outcome = await this.#runUntilSuspended(prepared, call, row);
      if ('status' in outcome) return outcome;
      const started = call.startedAt !== undefined;
      const options = { recorded: call.recorded, credentials: credentialsOf(call, prepared) };
      // A call that never started frees its key for a retry.
      const save: () => Promise<unknown> =
        outcome.success || (started && !cancelledByShutdown(call))
          ? () => this.#records.finish(row, outcome, options)
          : () => this.#records.handleInterruption(row, started, call.effects);
      await save().catch(() => this.#writeInBackground(save));
      return outcome;
    };
    return this.#queue.trackSynchronous(call, replica.withHeartbeat(run));
  }

  /** Runs a call now, with its steps in memory. If one needs approval, the call becomes a job. Never rejects. */
  async #runUntilSuspended(prepared: PreparedCall, call: Call, row: JobRow): Promise<Outcome | Job> {
    const { pipeline } = this.#options;
    const checkpoints = row.call_hash === null ? undefined : new Checkpoints();
    const outcome = await pipeline.execute(prepared, call, checkpoints?.root);
    if (!checkpoints || !isSuspended(outcome)) return outcome;
    try {
      return await this.#storeSuspended(prepared, call, row, checkpoints);
    } catch (thrown) {
      const { error, steps } = checkpoints.describeFailure(Failure.from(thrown));
      const request = { call, target: prepared.skill, arguments: prepared.arguments };
      return { ...pipeline.reject(request, prepared.skill, Failure.fromBody(error)), steps };
    }
  }

  async #storeSuspended(
    prepared: PreparedCall,
    call: Call,
    row: JobRow,
    checkpoints: Checkpoints,
  ): Promise<Job> {
    const { approvals, steps, signals, encryption } = this.#records;
    const credentials = credentialsOf(call, prepared);
    const stepRows = [...checkpoints.records.values()].map((record) => steps.toRow(row, record, credentials));
    const columns = { ...(await this.#requestColumns(prepared, row)), status: 'waiting' as const };
    columns.size = stepRows.reduce((sum, { result }) => sum + result.length, columns.size);
    const job: JobRow = {
      ...row,
      ...columns,
      mode: 'async',
      replica: null,
      started_at: row.started_at ?? row.created_at,
    };
    const stored = await approvals.suspend(job, checkpoints.requests, async (trx) => {
      // A call with an idempotency key has a row already.
      if (!(await (row.replica === null ? insertWithFiles(trx, job, []) : suspendJob(trx, row, columns))))
        return false;
      await writeInputFiles(trx, row.id, encryption.encryptFiles(job, prepared.files));
      await steps.insert(trx, stepRows);
      return true;
    });
    if (!stored) throw new Failure('CANCELLED', 'The call was cancelled.');
    signals.send(TOPICS.status, row.id);
    return this.#describeStored(job);
  }

  /** The job is stored, so its caller must get the id even if the details cannot be read. */
  #describeStored(row: JobRow): Promise<Job> {
    return this.#records.describe(row).catch(() => this.#records.toJob(row));
  }

  /** The columns from which any replica can run a call. A `record: false` call has only a size. */
  async #requestColumns(
    prepared: PreparedCall,
    { id }: JobRow,
  ): Promise<Pick<JobRow, 'size' | 'request' | 'retained'>> {
    const { catalog, skill, sessionId, secrets, files } = prepared;
    const text = serializeCall(prepared);
    const size = files.reduce((sum, { content }) => sum + content.length, Buffer.byteLength(text));
    if (!prepared.recorded) return { size, request: null, retained: null };
    const request = hasCredentials(prepared)
      ? this.#records.encryption.encryptRequest(id, text, secrets)
      : text;
    return { size, request, retained: await this.#options.versions.retain(catalog, skill, sessionId) };
  }

  async #insert(row: JobRow, inserting: Promise<boolean>): Promise<boolean> {
    try {
      return await inserting;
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

  #writeInBackground(write: () => Promise<unknown>): void {
    const { replica } = this.#options;
    retryWhileUnavailable(
      () => replica.withHeartbeat(write),
      () => replica.isClosed,
    ).catch(() => {});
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

function cannotWait({ skill }: PreparedCall): Failure {
  const message = `${skill.id} may need approval, so the call would have to be stored, which record: false forbids.`;
  return new Failure('APPROVAL_REQUIRED', message);
}
