import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { groupCommit } from '../db/group-commit.ts';
import type { PreparedCall } from '../invoke/prepared-call.ts';
import type { Broker } from './bullmq.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobRef } from './queries.ts';
import { type JobRecords, SHUTTING_DOWN, TOPICS } from './records.ts';
import { JobRunner, type JobRunnerOptions, type ReleaseWorker } from './runner.ts';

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
    this.#runner = new JobRunner(records, options);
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

  send({ id, skill, sharing }: JobRef): void {
    if (this.#broker) this.#broker.send({ id, skill, sharing });
    else if (this.#runsJobs) void this.#scheduler.add({ id, skill, sharing });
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
  async pickUpUnclaimed(evenIfBusy: boolean): Promise<void> {
    if (!this.#runsJobs || !(evenIfBusy || this.#scheduler.hasCapacity)) return;
    const jobs = await this.#records.reads.unclaimed({
      before: this.#broker ? Date.now() - JOB_LIMITS.redeliverAfterMs : Number.MAX_SAFE_INTEGER,
      exceptSkills: evenIfBusy ? [] : this.#scheduler.waitingSkills,
      limit: JOB_LIMITS.jobsPerPoll,
    });
    for (const job of jobs) {
      // BullMQ ignores a resend while a busy replica holds the message, so schedule it here. Only one claim wins.
      if (this.#scheduler.hasCapacity) void this.#scheduler.add(job);
      else this.send(job);
    }
  }

  /** Stops starting jobs, and gives the running ones `graceMs` to finish. */
  async drain(graceMs: number): Promise<void> {
    this.isDraining = true;
    const timer = setTimeout(() => {
      this.#runner.interruptAll();
      for (const { call } of this.#synchronous.values()) call.cancel(SHUTTING_DOWN);
    }, graceMs);
    const stopped = this.#scheduler.stop();
    this.#runner.stopClaiming();
    await Promise.all([stopped, this.#broker?.close()]);
    for (const { finished } of this.#synchronous.values()) await finished;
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

/** Runs a job. Must not reject. */
type RunJob = (job: JobRef, release: ReleaseWorker) => Promise<void>;

/** One skill's jobs in this process. */
interface SkillQueue {
  /** By job id, in arrival order. `acknowledge` lets the broker deliver another job. */
  waiting: Map<string, { job: JobRef; acknowledge: () => void }>;
  running: number;
  /** Whether the skill's last job took less than `fastJobMs`. */
  isFast: boolean;
}

/** The weight of a whole worker. Jobs that share a worker weigh a fraction of it. */
const WORKER = JOB_LIMITS.jobsPerWorker;

/**
 * Decides when this process starts a job. Skills are served round-robin, within a budget of workers. A job is
 * claimed only once there is capacity to run it, so a crash leaves the waiting jobs queued.
 */
export class Scheduler {
  readonly #runJob: RunJob;
  readonly #queues = new Map<string, SkillQueue>();
  readonly #started = new Map<string, Promise<void>>();
  readonly #reserved: number;
  #capacity: number;
  #stopped = false;

  constructor(runJob: RunJob, workers: number = JOB_LIMITS.concurrency) {
    this.#runJob = runJob;
    this.#capacity = workers * WORKER;
    this.#reserved = Math.floor(workers * JOB_LIMITS.reservedShare) * WORKER;
  }

  get hasCapacity(): boolean {
    return this.#capacity >= WORKER;
  }

  /** The skills that already have jobs waiting in this process. */
  get waitingSkills(): string[] {
    return [...this.#queues].filter(([, queue]) => queue.waiting.size > 0).map(([skill]) => skill);
  }

  /** Resolves when the broker may deliver another job in this one's place. A duplicate is ignored. */
  add(job: JobRef): Promise<void> {
    const queue: SkillQueue = this.#queues.get(job.skill) ?? {
      waiting: new Map(),
      running: 0,
      isFast: false,
    };
    if (this.#stopped || queue.waiting.has(job.id) || this.#started.has(job.id)) return Promise.resolve();
    this.#queues.set(job.skill, queue);
    return new Promise((acknowledge) => {
      queue.waiting.set(job.id, { job, acknowledge });
      // A long queue of `allow_parallel: false` jobs must not block the delivery of other skills' jobs.
      if (job.sharing === 0) acknowledge();
      this.#startJobs();
    });
  }

  remove(id: string): void {
    for (const { waiting } of this.#queues.values()) {
      waiting.get(id)?.acknowledge();
      waiting.delete(id);
    }
  }

  /** Stops starting jobs, and resolves when the running ones have finished. The rest stay queued in the database. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const { waiting } of this.#queues.values()) for (const id of waiting.keys()) this.remove(id);
    await Promise.all(this.#started.values());
  }

  #startJobs(): void {
    let onlyReservedLeft = false;
    // A skill that starts a job moves to the end of the map, where this loop visits it again.
    for (const [skill, queue] of this.#queues) {
      const next = queue.waiting.values().next().value;
      if (!next) {
        if (queue.running === 0) this.#queues.delete(skill);
        continue;
      }
      // It would only wait for the skill's lock, and must not use up capacity meanwhile.
      if (next.job.sharing === 0 && queue.running > 0) continue;
      const weight = weightOf(next.job, queue);
      // Lighter jobs behind it wait too. Otherwise they could starve it by taking all freed capacity.
      if (weight > this.#capacity) return;
      if (queue.running > 0) {
        onlyReservedLeft ||= weight > this.#capacity - this.#reserved;
        if (onlyReservedLeft) continue;
      }
      this.#queues.delete(skill);
      this.#queues.set(skill, queue);
      queue.waiting.delete(next.job.id);
      next.acknowledge();
      this.#start(next.job, queue, weight);
    }
  }

  #start(job: JobRef, queue: SkillQueue, weight: number): void {
    this.#capacity -= weight;
    queue.running++;
    const release: ReleaseWorker = (runMs) => {
      this.#capacity += weight;
      queue.running--;
      if (runMs !== undefined) queue.isFast = runMs < JOB_LIMITS.fastJobMs;
      this.#startJobs();
    };
    this.#started.set(
      job.id,
      this.#runJob(job, release).finally(() => this.#started.delete(job.id)),
    );
  }
}

/** A skill's first job needs a whole worker. Later ones may share it. */
function weightOf({ sharing }: JobRef, { running, isFast }: SkillQueue): number {
  if (running === 0) return WORKER;
  return Math.ceil(WORKER / Math.max(sharing, isFast ? JOB_LIMITS.fastJobsPerWorker : 1));
}

interface BacklogSize {
  jobs: number;
  bytes: number;
}

/**
 * Limits the queued jobs across all replicas. It estimates their number as the database's last count plus the jobs
 * admitted here since then, and recounts before it rejects a job.
 */
export class Backlog {
  readonly #records: JobRecords;
  readonly #limit: number;
  #estimate: BacklogSize = { jobs: 0, bytes: 0 };
  /** Running totals of the jobs admitted, and of those whose insert has since succeeded or failed. */
  readonly #admitted: BacklogSize = { jobs: 0, bytes: 0 };
  readonly #settled: BacklogSize = { jobs: 0, bytes: 0 };

  constructor(records: JobRecords, limit: number = JOB_LIMITS.backlog) {
    this.#records = records;
    this.#limit = limit;
  }

  /** Returns the number of queued jobs in the database, and refreshes the estimate. */
  readonly count = groupCommit<void, number>(async () => {
    const settled = { ...this.#settled };
    const { jobs, bytes } = await this.#records.reads.backlog();
    this.#estimate = {
      jobs: jobs + this.#admitted.jobs - settled.jobs,
      bytes: bytes + this.#admitted.bytes - settled.bytes,
    };
    this.#records.metrics.queued.set(jobs);
    return () => jobs;
  });

  /** Runs `insert` if a job of this size fits. Otherwise throws `OVERLOADED`. */
  async admit<Result>(bytes: number, insert: () => Promise<Result>): Promise<Result> {
    if (!this.#fits(bytes)) await this.count();
    if (!this.#fits(bytes)) {
      const limit = `${this.#limit} jobs or ${JOB_LIMITS.backlogBytes} bytes`;
      throw new Failure('OVERLOADED', `The job backlog is full (the limit is ${limit}); retry later.`);
    }
    addJob(this.#estimate, bytes);
    addJob(this.#admitted, bytes);
    return insert().finally(() => addJob(this.#settled, bytes));
  }

  #fits(bytes: number): boolean {
    return this.#estimate.jobs < this.#limit && this.#estimate.bytes + bytes <= JOB_LIMITS.backlogBytes;
  }
}

function addJob(total: BacklogSize, bytes: number): void {
  total.jobs++;
  total.bytes += bytes;
}
