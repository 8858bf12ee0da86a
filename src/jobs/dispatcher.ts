import type { Call } from '../core/call.ts';
import type { Caller } from '../core/caller.ts';
import { Failure } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';
import type { InvokeRequest, Prepared } from '../invoke/request.ts';
import { JobReads, type JobState } from '../store/jobs/reads.ts';
import { JobWrites } from '../store/jobs/writes.ts';
import { Backlog } from './backlog.ts';
import { endInterrupted, STOPPING } from './endings.ts';
import { keyedBy } from './idempotency.ts';
import { Intake } from './intake.ts';
import type { Job, JobEvent } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import { JobMetrics } from './metrics.ts';
import { newRow, type Keyed } from './new-row.ts';
import { TOPICS, type DispatcherOptions, type JobParts } from './parts.ts';
import { JobQueue } from './queue.ts';
import { owned, Reports, type FollowOptions, type WaitOptions } from './reports.ts';
import { Results } from './results.ts';

import { startUpkeep } from './upkeep.ts';

export interface SubmitOptions {
  respondAsync?: boolean;
  idempotencyKey?: string;
}

/** Recovers what an earlier process left, and begins to run jobs. */
export async function openDispatcher(options: DispatcherOptions): Promise<Dispatcher> {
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
  return new Dispatcher(parts, new Intake(parts, backlog, queue), async (graceMs) => {
    await queue.drain(graceMs);
    stopUpkeep();
  });
}

/** Where every edge hands in a call. A plain one goes straight to the pipeline; the others are stored first. */
export class Dispatcher {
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
  async remember(call: Call, outcome: Outcome): Promise<boolean> {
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
    let prepared: Prepared | undefined;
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
    call.outlivesClient = false;
    const row = first.finished_at
      ? first
      : await this.#reports.settled(first.id, call.caller, { signal: call.signal });
    if (row?.finished_at === null) throw call.cancelled ?? STOPPING;
    return row && this.#parts.results.outcomeOf(row);
  }
}
