import { REDACTED } from '../auth/redaction.ts';
import { type Caller, type CallEvent, mayRead } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isWithinShare } from '../core/fair-share.ts';
import { isUnavailable } from '../db/outages.ts';
import type { Store } from '../db/store.ts';
import { isEncrypted } from './encryption.ts';
import { isFinished, type Job, type JobEvent, type PendingJob } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobState } from './queries.ts';
import { type JobRecords, TOPICS } from './records.ts';

export interface WaitOptions {
  /** How long to wait for the job to finish. */
  waitMs?: number;
  signal?: AbortSignal;
}

export interface FollowOptions {
  /** The last `seq` that the client has received. */
  after?: number;
  signal?: AbortSignal;
}

interface WatchOptions {
  /** A `performance.now()` time. */
  deadline?: number;
  signal?: AbortSignal;
}

/** Serves a job's status, long polls and event stream. It reads the database, so all replicas respond alike. */
export class JobStatusReader {
  readonly #records: JobRecords;
  readonly #watcher: JobWatcher;
  /** Each open event stream's caller. */
  readonly #streams = new Set<{ owner: string }>();

  constructor(records: JobRecords) {
    this.#records = records;
    this.#watcher = new JobWatcher(records.signals);
  }

  async get(id: string, caller: Caller, { waitMs = 0, signal }: WaitOptions = {}): Promise<Job> {
    const deadline = performance.now() + Math.min(waitMs, JOB_LIMITS.longestWaitMs);
    const row = requireOwner(await this.waitUntilFinished(id, caller, { deadline, signal }), caller);
    return shownTo(caller, row, await this.#records.describe(row));
  }

  /** Returns the row once the job has finished, or its current state if the wait ends first. */
  async waitUntilFinished(
    id: string,
    caller: Caller,
    options: WatchOptions & { until?: (row: JobState) => boolean },
  ): Promise<JobState | undefined> {
    let row: JobState | undefined;
    for await (const changedId of this.#watcher.changes(id, [TOPICS.status], options)) {
      row = await this.#records.reads.byId(changedId);
      if (row?.finished_at !== null || !mayRead(caller, row.owner) || options.until?.(row)) break;
    }
    return row;
  }

  /** Returns the job's past events followed by new ones. It rejects before streaming if the request is refused. */
  async follow(id: string, caller: Caller, options: FollowOptions = {}): Promise<AsyncIterable<JobEvent>> {
    requireOwner(await this.#records.reads.byId(id), caller);
    const own = [...this.#streams].filter(({ owner }) => owner === caller.owner).length;
    if (!isWithinShare(own, this.#streams.size, JOB_LIMITS.eventStreams))
      throw new Failure('OVERLOADED', `This caller already has ${own} open job event streams; poll instead.`);
    return this.#events(id, caller, options);
  }

  /** Ends every long poll and stream, so that none delays shutdown. */
  close(): void {
    this.#watcher.close();
  }

  async *#events(id: string, caller: Caller, { after = 0, signal }: FollowOptions): AsyncGenerator<JobEvent> {
    const { reads } = this.#records;
    let status: Job['status'] | undefined;
    const stream = { owner: caller.owner };
    this.#streams.add(stream);
    try {
      for await (const changedId of this.#watcher.changes(id, [TOPICS.status, TOPICS.event], { signal })) {
        try {
          // Read the row first: if it shows that the job has finished, all its events are already stored.
          const row = await reads.byId(changedId);
          if (!row) return;
          const job = shownTo(caller, row, this.#records.toJob(row));
          if (!isFinished(job) && job.status !== status)
            yield {
              type: 'status',
              job: job.status === 'waiting' ? ((await this.#records.describe(row)) as PendingJob) : job,
            };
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
          // The job survives a database outage, so its stream stays open too.
          if (!isUnavailable(error)) throw error;
        }
      }
    } finally {
      this.#streams.delete(stream);
    }
  }
}

/** Throws `NOT_FOUND` unless the row exists and the caller may read it. */
export function requireOwner(row: JobState | undefined, caller: Caller): JobState {
  if (row && mayRead(caller, row.owner)) return row;
  throw new Failure('NOT_FOUND', 'No such invocation is stored for this caller.');
}

/** A viewer or approver does not get a result that has a credential, or that `record: false` keeps from storage. */
function shownTo({ owner, role }: Caller, row: JobState, job: Job): Job {
  const isPrivate = row.outcome === null || isEncrypted(row.outcome);
  if (!isPrivate || owner === row.owner || role === 'admin' || !isFinished(job)) return job;
  if (job.success) return { ...job, data: REDACTED, model_output: undefined, links: undefined };
  const { code, action, outcome_unknown, effects } = job.error;
  return { ...job, error: { code, action, message: REDACTED, outcome_unknown, effects } };
}

/** Wakes the requests that are waiting on a job whenever it may have changed. */
export class JobWatcher {
  readonly #listeners = new Map<string, Set<(topic?: string) => void>>();
  #closed = false;

  constructor(signals: Store['signals']) {
    for (const topic of [TOPICS.status, TOPICS.event])
      signals.on(topic, (id) => this.#listeners.get(id)?.forEach((wake) => wake(topic)));
  }

  /**
   * Yields the job's id whenever its row should be read: immediately, after each notification, and periodically in
   * case one was lost. A notification that arrives during a read causes another read.
   */
  async *changes(
    id: string,
    topics: string[],
    { deadline = Infinity, signal }: WatchOptions = {},
  ): AsyncGenerator<string> {
    let changed: boolean;
    let resume: (() => void) | undefined;
    const wake = (topic?: string): void => {
      if (topic !== undefined && !topics.includes(topic)) return;
      changed = true;
      resume?.();
    };
    const onAbort = (): void => wake();
    const listeners = this.#listeners.get(id) ?? new Set();
    this.#listeners.set(id, listeners.add(wake));
    signal?.addEventListener('abort', onAbort);
    try {
      for (;;) {
        changed = false;
        // A read that started before `close` may have missed the job's final change, so it is not the last.
        const isLast = this.#closed;
        yield id;
        const remainingMs = deadline - performance.now();
        if (remainingMs <= 0 || isLast || signal?.aborted) return;
        if (changed) continue;
        const timer = setTimeout(wake, Math.min(remainingMs, JOB_LIMITS.pollMs));
        await new Promise<void>((resolve) => (resume = resolve));
        clearTimeout(timer);
      }
    } finally {
      signal?.removeEventListener('abort', onAbort);
      listeners.delete(wake);
      if (listeners.size === 0) this.#listeners.delete(id);
    }
  }

  /** Every open iterator yields one final time, then ends. */
  close(): void {
    this.#closed = true;
    for (const listeners of this.#listeners.values()) for (const wake of listeners) wake();
  }
}
