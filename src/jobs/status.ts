import { type Caller, type CallEvent, mayRead } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isUnavailable } from '../db/outages.ts';
import { isFinished, type Job, type JobEvent } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobReads, JobState } from './queries.ts';
import { type JobParts, TOPICS } from './records.ts';
import { seqBefore } from './runner.ts';

export interface WaitOptions {
  /** How long to wait for the job to finish. */
  waitMs?: number;
  signal?: AbortSignal;
}

export interface FollowOptions {
  /** The last `seq` that the follower has had. */
  after?: number;
  signal?: AbortSignal;
}

/** What a job's owner may learn of it. All is read from the store, so any replica gives the same answer. */
export class Reports {
  readonly #parts: JobParts;
  readonly #watch: Watch;
  #followers = 0;

  constructor(parts: JobParts) {
    this.#parts = parts;
    this.#watch = new Watch(parts);
  }

  async get(id: string, caller: Caller, { waitMs = 0, signal }: WaitOptions = {}): Promise<Job> {
    const until = performance.now() + Math.min(waitMs, JOB_LIMITS.longestWaitMs);
    return this.describe(owned(await this.settled(id, caller, { until, signal }), caller));
  }

  /** The row once it has finished, or as it stands when the wait ends. */
  async settled(
    id: string,
    caller: Caller,
    wait: { until?: number; signal?: AbortSignal },
  ): Promise<JobState | undefined> {
    let row: JobState | undefined;
    for await (const look of this.#watch.looks(id, { topics: [TOPICS.status], ...wait })) {
      row = await look();
      if (row?.finished_at !== null || !mayRead(caller, row.owner)) break;
    }
    return row;
  }

  async describe(row: JobState): Promise<Job> {
    const job = this.#parts.results.jobOf(row);
    const last = job.status === 'running' && (await this.#parts.reads.lastProgress(row.id, seqBefore(row)));
    if (!last) return job;
    const { fraction, message } = JSON.parse(last.event) as CallEvent & { type: 'progress' };
    return { ...job, progress: { fraction, message } };
  }

  /** Refuses at once, or gives the events so far and then those to come. */
  async follow(id: string, caller: Caller, options: FollowOptions = {}): Promise<AsyncIterable<JobEvent>> {
    owned(await this.#parts.reads.byId(id), caller);
    if (this.#followers >= JOB_LIMITS.followers)
      throw new Failure(
        'OVERLOADED',
        `${JOB_LIMITS.followers} clients already follow jobs here; poll instead.`,
      );
    return this.#events(id, options);
  }

  /** Ends every wait, so that none holds up a stop. */
  end(): void {
    this.#watch.end();
  }

  async *#events(id: string, { after = 0, signal }: FollowOptions): AsyncGenerator<JobEvent> {
    const { reads, results } = this.#parts;
    let status: Job['status'] | undefined;
    this.#followers++;
    try {
      for await (const look of this.#watch.looks(id, { topics: [TOPICS.status, TOPICS.event], signal })) {
        try {
          // The row first: once it has finished, all its events are there.
          const row = await look();
          if (!row) return;
          const job = results.jobOf(row);
          if (!isFinished(job) && job.status !== status) yield { type: 'status', job };
          status = job.status;
          for (let more = true; more;) {
            const events = await reads.events(id, after, JOB_LIMITS.eventsPerRead);
            for (const { seq, event } of events)
              yield { ...(JSON.parse(event) as CallEvent), seq: (after = seq) };
            more = events.length === JOB_LIMITS.eventsPerRead;
          }
          if (!isFinished(job)) continue;
          yield { type: 'result', job };
          return;
        } catch (error) {
          // The job outlasts an outage, and so does its stream.
          if (!isUnavailable(error)) throw error;
        }
      }
    } finally {
      this.#followers--;
    }
  }
}

export function owned(row: JobState | undefined, caller: Caller): JobState {
  if (row && mayRead(caller, row.owner)) return row;
  throw new Failure('NOT_FOUND', 'No such invocation is stored for this caller.');
}

/** Reads the job's row. */
type Look = () => Promise<JobState | undefined>;

export interface WatchOptions {
  topics: string[];
  /** On the clock of `performance.now()`. */
  until?: number;
  signal?: AbortSignal;
}

/** Tells those who wait on a job when to look at it again. */
export class Watch {
  readonly #wakers = new Map<string, Set<(topic?: string) => void>>();
  readonly #reads: JobReads;
  #ended = false;

  constructor({ store, reads }: JobParts) {
    this.#reads = reads;
    for (const topic of [TOPICS.status, TOPICS.event])
      store.signals.on(topic, (id) => this.#wakers.get(id)?.forEach((wake) => wake(topic)));
  }

  /** Yields at once, after each signal, and now and then without one. No change is missed between two looks. */
  async *looks(id: string, { topics, until = Infinity, signal }: WatchOptions): AsyncGenerator<Look> {
    let changed: boolean;
    let resume: (() => void) | undefined;
    const wake = (topic?: string): void => {
      if (topic !== undefined && !topics.includes(topic)) return;
      changed = true;
      resume?.();
    };
    const onAbort = (): void => wake();
    const wakers = this.#wakers.get(id) ?? new Set();
    this.#wakers.set(id, wakers.add(wake));
    signal?.addEventListener('abort', onAbort);
    try {
      for (;;) {
        changed = false;
        // A look that began before the end may have missed the job's last change.
        const isLast = this.#ended;
        yield () => this.#reads.byId(id);
        const leftMs = until - performance.now();
        if (leftMs <= 0 || isLast || signal?.aborted) return;
        if (changed) continue;
        const timer = setTimeout(wake, Math.min(leftMs, JOB_LIMITS.pollMs));
        await new Promise<void>((resolve) => (resume = resolve));
        clearTimeout(timer);
      }
    } finally {
      signal?.removeEventListener('abort', onAbort);
      wakers.delete(wake);
      if (wakers.size === 0) this.#wakers.delete(id);
    }
  }

  /** Everyone gets a last look. */
  end(): void {
    this.#ended = true;
    for (const wakers of this.#wakers.values()) for (const wake of wakers) wake();
  }
}
