import { JOB_LIMITS } from './limits.ts';
import type { JobRef, QueueKey } from './queries.ts';
import type { ReleaseWorker } from './runner.ts';

/** Runs a job. Must not reject. */
type RunJob = (job: JobRef, release: ReleaseWorker) => Promise<void>;

/** One caller's jobs in this process. */
interface CallerQueues {
  /** The total weight of its running jobs. */
  weight: number;
  /** By skill, in round-robin order. */
  skills: Map<string, SkillQueue>;
}

/** One caller's jobs for one skill. */
interface SkillQueue {
  /** By job id, in arrival order. `acknowledge` lets the broker deliver another job. */
  waiting: Map<string, { job: JobRef; acknowledge: () => void }>;
  running: number;
  /** Whether the last job took less than `fastJobMs`. */
  isFast: boolean;
  /** Of the callers that wait for a skill with `allow_parallel: false`, the one with the lowest goes next. */
  turn: number;
}

/** The weight of a whole worker. Jobs that share a worker weigh a fraction of it. */
const WORKER = JOB_LIMITS.jobsPerWorker;

/**
 * Decides when this process starts a job, within a budget of workers. The caller that occupies the least goes first,
 * and its skills are served round-robin. A job is claimed only once there is capacity to run it, so a crash leaves
 * the waiting jobs queued.
 */
export class Scheduler {
  readonly #runJob: RunJob;
  /** By owner, in round-robin order. */
  readonly #callers = new Map<string, CallerQueues>();
  readonly #started = new Map<string, Promise<void>>();
  /** The skills with `allow_parallel: false` that have a running job. */
  readonly #lockedSkills = new Set<string>();
  readonly #reserved: number;
  #capacity: number;
  #turns = 0;
  #mayStart: (id: string) => boolean = () => true;

  constructor(runJob: RunJob, workers: number = JOB_LIMITS.concurrency) {
    this.#runJob = runJob;
    this.#capacity = workers * WORKER;
    this.#reserved = Math.floor(workers * JOB_LIMITS.reservedShare) * WORKER;
  }

  /** The callers and skills that already have jobs waiting in this process. */
  get waitingQueues(): QueueKey[] {
    return [...this.#callers].flatMap(([owner, { skills }]) =>
      [...skills].filter(([, { waiting }]) => waiting.size > 0).map(([skill]) => ({ owner, skill })),
    );
  }

  /** Resolves when the broker may deliver another job in this one's place. A duplicate is ignored. */
  add(job: JobRef): Promise<void> {
    const caller: CallerQueues = this.#callers.get(job.owner) ?? { weight: 0, skills: new Map() };
    const queue: SkillQueue = caller.skills.get(job.skill) ?? {
      waiting: new Map(),
      running: 0,
      isFast: false,
      turn: this.#turns++,
    };
    if (!this.#mayStart(job.id) || queue.waiting.has(job.id) || this.#started.has(job.id))
      return Promise.resolve();
    this.#callers.set(job.owner, caller);
    caller.skills.set(job.skill, queue);
    return new Promise((acknowledge) => {
      queue.waiting.set(job.id, { job, acknowledge });
      // A long queue of `allow_parallel: false` jobs must not block the delivery of other skills' jobs.
      if (job.sharing === 0) acknowledge();
      this.#startJobs();
    });
  }

  remove(id: string): void {
    for (const queue of this.#queues()) dequeue(queue, id);
  }

  /** Starts only the jobs that `except` selects, and resolves when none is running. The rest stay in the database. */
  async stop(except: (id: string) => boolean = () => false): Promise<void> {
    this.#mayStart = except;
    for (const queue of this.#queues())
      for (const id of queue.waiting.keys()) if (!except(id)) dequeue(queue, id);
    this.#startJobs();
    while (this.#started.size > 0) await Promise.all(this.#started.values());
  }

  #queues(): SkillQueue[] {
    return [...this.#callers.values()].flatMap(({ skills }) => [...skills.values()]);
  }

  #startJobs(): void {
    for (let job = this.#nextJob(); job; job = this.#nextJob()) this.#start(job);
  }

  #nextJob(): JobRef | undefined {
    let onlyReservedLeft = false;
    for (const [owner, { skills }] of [...this.#callers].sort(([, a], [, b]) => a.weight - b.weight)) {
      for (const [skill, queue] of skills) {
        const job = queue.waiting.values().next().value?.job;
        if (!job && queue.running === 0) skills.delete(skill);
        // A job of a locked skill would only wait for the lock, and must not use up capacity meanwhile.
        if (!job || (job.sharing === 0 && !this.#mayLock(skill, queue))) continue;
        const weight = weightOf(job, queue);
        // Lighter jobs behind it wait too. Otherwise they could starve it by taking all freed capacity.
        if (weight > this.#capacity) return undefined;
        if (queue.running === 0) return job;
        onlyReservedLeft ||= weight > this.#capacity - this.#reserved;
        if (!onlyReservedLeft) return job;
      }
      if (skills.size === 0) this.#callers.delete(owner);
    }
    return undefined;
  }

  /** Weights do not decide this: a caller with other running jobs would never get the lock. */
  #mayLock(skill: string, { turn }: SkillQueue): boolean {
    if (this.#lockedSkills.has(skill)) return false;
    const rivals = [...this.#callers.values()].flatMap(({ skills }) => skills.get(skill) ?? []);
    return rivals.every((rival) => rival.waiting.size === 0 || rival.turn >= turn);
  }

  #start(job: JobRef): void {
    const caller = moveToEnd(this.#callers, job.owner);
    const queue = moveToEnd(caller.skills, job.skill);
    const weight = weightOf(job, queue);
    dequeue(queue, job.id);
    this.#capacity -= weight;
    caller.weight += weight;
    queue.running++;
    queue.turn = this.#turns++;
    if (job.sharing === 0) this.#lockedSkills.add(job.skill);
    const release: ReleaseWorker = (runMs) => {
      this.#capacity += weight;
      caller.weight -= weight;
      queue.running--;
      if (job.sharing === 0) this.#lockedSkills.delete(job.skill);
      if (runMs !== undefined) queue.isFast = runMs < JOB_LIMITS.fastJobMs;
      this.#startJobs();
    };
    this.#started.set(
      job.id,
      this.#runJob(job, release).finally(() => this.#started.delete(job.id)),
    );
  }
}

/** A caller's first job for a skill needs a whole worker. Later ones may share it. */
function weightOf({ sharing }: JobRef, { running, isFast }: SkillQueue): number {
  if (running === 0) return WORKER;
  return Math.ceil(WORKER / Math.max(sharing, isFast ? JOB_LIMITS.fastJobsPerWorker : 1));
}

function dequeue({ waiting }: SkillQueue, id: string): void {
  waiting.get(id)?.acknowledge();
  waiting.delete(id);
}

function moveToEnd<Value>(map: Map<string, Value>, key: string): Value {
  const value = map.get(key)!;
  map.delete(key);
  map.set(key, value);
  return value;
}
