import type { Call } from '../core/call.ts';
import type { PreparedCall } from '../invoke/prepared-call.ts';
import type { Broker } from './bullmq.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobRef } from './queries.ts';
import { type JobRecords, SHUTTING_DOWN, TOPICS } from './records.ts';
import { JobRunner, type JobRunnerOptions } from './runner.ts';
import { Scheduler } from './scheduler.ts';

export interface JobQueueOptions extends JobRunnerOptions {
  /** If set, BullMQ distributes jobs among the replicas. */
  databaseUrl?: string;
  /** An `api` process accepts jobs but leaves running them to other processes. */
  role?: 'all' | 'api' | 'worker';
  /** How many workers jobs may occupy. */
  concurrency?: number;
}

/** Routes stored jobs to a scheduler, in this process or through BullMQ, and handles cancellation and draining. */
export class JobQueue {
  isDraining = false;
  readonly #records: JobRecords;
  readonly #options: JobQueueOptions;
  readonly #runner: JobRunner;
  readonly #scheduler: Scheduler;
  readonly #synchronous = new Map<string, { call: Call; finished: Promise<unknown> }>();
  readonly #stopListening: () => void;
  #broker: Broker | undefined;

  constructor(records: JobRecords, options: JobQueueOptions) {
    this.#records = records;
    this.#options = options;
    this.#runner = new JobRunner(records, options, (id) => void this.sendIfQueued(id));
    this.#scheduler = new Scheduler((job, release) => this.#runner.run(job, release), options.concurrency);
    this.#stopListening = records.signals.on(TOPICS.cancel, (id) => this.#cancel(id));
  }

  async connect(): Promise<void> {
    const { databaseUrl, telemetry } = this.#options;
    if (!databaseUrl) return;
    const { openBullMq } = await import('./bullmq.ts');
    const deliver = this.#runsJobs ? (job: JobRef) => this.#scheduler.add(job) : undefined;
    this.#broker = await openBullMq(databaseUrl, deliver, telemetry.log);
  }

  send({ id, owner, skill, sharing }: JobRef): void {
    const job = { id, owner, skill, sharing };
    if (this.#broker) this.#broker.send(job);
    else if (this.#runsJobs) void this.#scheduler.add(job);
  }

  /** Starts a job that a decision has queued, perhaps during its last run. The next poll makes up for a failure. */
  async sendIfQueued(id: string): Promise<void> {
    const { approvals, reads, signals } = this.#records;
    try {
      const row = await reads.byId(id);
      if (row?.status !== 'queued' || (await approvals.hasManyPending(id))) return;
      signals.send(TOPICS.status, id);
      this.send(row);
    } catch (thrown) {
      this.#options.telemetry.log.debug({ id, err: thrown }, 'job left to the next poll');
    }
  }

  get hasUnrecordedJobs(): boolean {
    return this.#runner.unrecordedCount > 0;
  }

  /** Runs a `record: false` job in this process, whatever its role, because no other process has the input. */
  runLocally(job: JobRef, prepared: PreparedCall): void {
    this.#runner.addUnrecorded(job.id, prepared);
    void this.#scheduler.add(job);
  }

  /** Makes a stored synchronous call cancellable by id, and makes `drain` wait until its result is stored. */
  trackSynchronous<Result>(call: Call, result: Promise<Result>): Promise<Result> {
    const finished = Promise.allSettled([result]).then(() => this.#synchronous.delete(call.id));
    this.#synchronous.set(call.id, { call, finished });
    return result;
  }

  /** Cancels the jobs whose cancel notification did not arrive. */
  async applyMissedCancellations(): Promise<void> {
    for (const id of await this.#records.reads.cancelling(this.#options.replica.id)) this.#cancel(id);
  }

  /** Schedules queued jobs that nobody has started, after a restart, an interruption or a lost message. */
  async pickUpUnclaimed(fromAllQueues: boolean): Promise<void> {
    if (!this.#runsJobs) return;
    const waiting = this.#scheduler.waitingQueues;
    // While jobs are waiting here, BullMQ may be holding other callers' jobs behind them.
    const expectsDelivery = this.#broker && waiting.length === 0;
    const jobs = await this.#records.reads.unclaimed({
      before: expectsDelivery ? Date.now() - JOB_LIMITS.redeliverAfterMs : Number.MAX_SAFE_INTEGER,
      exceptQueues: fromAllQueues ? [] : waiting,
      limit: JOB_LIMITS.jobsPerPoll,
    });
    // Another replica may schedule them too. Only one claim wins.
    for (const job of jobs) void this.#scheduler.add(job);
  }

  /** Gives the running jobs `graceMs` to finish. It starts only `record: false` jobs, which no other process can run. */
  async drain(graceMs: number): Promise<void> {
    this.isDraining = true;
    const timer = setTimeout(() => {
      void this.#scheduler.stop();
      this.#runner.interruptAll();
      for (const { call } of this.#synchronous.values()) call.cancel(SHUTTING_DOWN);
    }, graceMs);
    const stopped = this.#scheduler.stop((id) => this.#runner.isUnrecorded(id));
    this.#runner.stopClaiming();
    await Promise.all([stopped, this.#broker?.close()]);
    for (const { finished } of this.#synchronous.values()) await finished;
    await this.#scheduler.stop();
    clearTimeout(timer);
    this.#stopListening();
  }

  get #runsJobs(): boolean {
    return this.#options.role !== 'api';
  }

  #cancel(id: string): void {
    this.#scheduler.remove(id);
    this.#runner.cancel(id);
    this.#synchronous.get(id)?.call.cancel();
  }
}
