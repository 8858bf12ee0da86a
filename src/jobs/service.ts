import { setTimeout as sleep } from 'node:timers/promises';
import type { Call, Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';
import { inGroups } from '../db/group-commit.ts';
import { isUnavailable, runPeriodically } from '../db/outages.ts';
import type { DurableCalls } from '../invoke/pipeline.ts';
import type { InvokeRequest, PreparedCall } from '../invoke/prepared-call.ts';
import type { Approval, Approvals } from './approvals.ts';
import { Backlog } from './backlog.ts';
import { isFinished, isJob, type Job, type JobEvent, type JobSummary } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import {
  cursorOf,
  type JobFilter,
  type JobState,
  type PageQuery,
  pauseJobsWithEffects,
  retainedByJobs,
} from './queries.ts';
import { JobQueue } from './queue.ts';
import { failedOutcome, JobRecords, type JobRecordsOptions, TOPICS, toSummary } from './records.ts';
import { sweepJobs } from './retention.ts';
import { type FollowOptions, JobStatusReader, requireOwner, type WaitOptions } from './status.ts';
import { JobSubmitter, type JobSubmitterOptions } from './submitter.ts';
import type { JobTables } from './tables.ts';

export type JobServiceOptions = JobSubmitterOptions &
  JobRecordsOptions & {
    /** The maximum number of one caller's queued and waiting jobs. */
    backlog?: number;
  };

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
  readonly #submitter: JobSubmitter;
  #stopTimers: (() => Promise<void>)[] = [];
  #polls = 0;
  #pausedJobs = 0;

  constructor(options: JobServiceOptions) {
    this.#options = options;
    this.#records = new JobRecords(options);
    this.#backlog = new Backlog(this.#records, options.backlog);
    this.#queue = new JobQueue(this.#records, options);
    this.#status = new JobStatusReader(this.#records);
    const parts = {
      records: this.#records,
      backlog: this.#backlog,
      queue: this.#queue,
      status: this.#status,
    };
    this.#submitter = new JobSubmitter(parts, options);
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
      runPeriodically(JOB_LIMITS.pollMs, () => this.#endOverdueApprovals(), logError),
      runPeriodically(JOB_LIMITS.pollMs, () => this.#records.webhook.deliver(), logError),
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

  accept(prepared: PreparedCall, call: Call, asJob: boolean): Promise<Outcome | Job> {
    return this.#submitter.accept(prepared, call, asJob);
  }

  submitOnce(request: InvokeRequest, key: string, respondAsync = false): Promise<Outcome | Job> {
    return this.#submitter.submitOnce(request, key, respondAsync);
  }

  /** For code that needs a result now. If the call must wait for approval, it fails with the id of the waiting job. */
  async invoke(request: InvokeRequest): Promise<Outcome> {
    const { pipeline } = this.#options;
    const prepared = pipeline.prepare(request);
    if ('success' in prepared) return prepared;
    const result = await this.accept(prepared, request.call, false).catch((thrown: unknown) =>
      pipeline.reject(request, prepared.skill, Failure.from(thrown)),
    );
    request.call.finish();
    if (!isJob(result) || isFinished(result)) return result;
    const message = `A person must approve this call to ${result.skill}. It waits as the job ${result.id}; do not send it again.`;
    return failedOutcome(result, new Failure('APPROVAL_REQUIRED', message, { job: result.id }));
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
    if (row) await this.#stop(row);
    return this.get(id, caller, { waitMs: JOB_LIMITS.cancelWaitMs });
  }

  async list({
    limit,
    cursor,
    ...filter
  }: JobFilter & PageQuery): Promise<{ jobs: JobSummary[]; next_cursor: string | null }> {
    const rows = await this.#records.reads.list(filter, { limit, cursor });
    const page = rows.slice(0, limit);
    return {
      jobs: page.map((row) => ({ ...toSummary(row), caller: row.owner })),
      next_cursor: rows.length > limit ? cursorOf(page.at(-1)!) : null,
    };
  }

  countUnfinished(filter: JobFilter): Promise<number> {
    return this.#records.reads.countUnfinished(filter);
  }

  /** Cancels the unfinished jobs that match, and returns their number. It does not wait for running ones to stop. */
  async cancelAll(filter: JobFilter): Promise<number> {
    const rows = await this.#records.writes.requestCancelAll(filter);
    for (const group of inGroups([...rows])) await Promise.all(group.map((row) => this.#stop(row)));
    return rows.length;
  }

  /** Keeps jobs from starting, and returns their number. A running job goes on until it ends or is queued again. */
  pause(filter: JobFilter): Promise<number> {
    return this.#records.writes.setPaused(filter, true);
  }

  /** Lets paused jobs start, and returns their number. Other replicas find them at their next poll. */
  async resume(filter: JobFilter): Promise<number> {
    const resumed = await this.#records.writes.setPaused(filter, false);
    await this.#scheduleQueued(true);
    return resumed;
  }

  get approvals(): Pick<Approvals, 'list' | 'get'> {
    return this.#records.approvals;
  }

  async decide(...decision: Parameters<Approvals['decide']>): Promise<Approval> {
    const approval = await this.#records.approvals.decide(...decision);
    // The decision is stored and has queued the job, so the next poll makes up for a failure here.
    await this.#continue(approval.call_id, approval.status === 'approved').catch(() => {});
    return approval;
  }

  /** Stores a synchronous call's outcome so that `get` finds it. Returns false if that is forbidden or fails. */
  async storeResult(
    call: Call,
    outcome: Outcome,
    findCredentials: () => readonly string[],
  ): Promise<boolean> {
    if (!call.recorded) return false;
    try {
      await this.#records.insertFinished(call, outcome, findCredentials());
      return true;
    } catch {
      return false;
    }
  }

  async #stop(row: JobState): Promise<void> {
    if (row.status !== 'running') await this.#records.handleInterruption(row);
    this.#records.signals.send(TOPICS.cancel, row.id);
  }

  /** Acts on a job that a decision has queued. A refusal ends it at once, even if it is paused or no worker is free. */
  async #continue(id: string, isApproved = false): Promise<void> {
    const row = isApproved ? undefined : await this.#records.reads.byId(id);
    if (row?.status === 'queued' && (await this.#records.failIfRefused(row))) return;
    await this.#queue.sendIfQueued(id);
  }

  async #endOverdueApprovals(): Promise<void> {
    for (const id of await this.#records.approvals.endOverdue()) await this.#continue(id);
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
    return this.#records.copies.adopt<JobTables>(async () => {
      const harmless = await this.#locksWithoutEffects();
      return async (trx) => {
        const paused = await pauseJobsWithEffects(trx, harmless);
        if (paused === 0) return;
        this.#options.telemetry.log.warn(
          { paused },
          'The database was restored or copied. Its queued jobs with effects may already have run, so they are paused.',
        );
      };
    });
  }

  /** Format 1 did not record which jobs have effects, so all of its rows say that they do. */
  async #locksWithoutEffects(): Promise<string[]> {
    const { store, versions } = this.#options;
    const locks: string[] = [];
    for (const lock of await retainedByJobs(store)) {
      const restored = await versions.restore(lock).catch(() => undefined);
      if (restored && !restored.catalog.hasEffects(restored.skill)) locks.push(lock);
    }
    return locks;
  }
}
