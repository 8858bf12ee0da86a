import { Call, type CallEvent, LOCAL_CALLER } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import { retryWhileUnavailable } from '../db/outages.ts';
import { JOB_LIMITS } from './limits.ts';
import type { Ticket } from './queries.ts';
import type { Start } from './queue.ts';
import {
  endInterrupted,
  endJob,
  failedWith,
  type JobParts,
  restoreWork,
  STOPPING,
  TOPICS,
  wasStopped,
  type Work,
} from './records.ts';
import type { JobRow } from './tables.ts';

/** The result of running a claimed job. With no outcome, the service's stop cut it short. */
interface Ran {
  outcome?: Outcome;
  started: boolean;
  work?: Work;
}

/** Takes a job from its claim to its stored result, through any outage of the store. */
export class JobRunner {
  /** The work of `record: false` jobs, which only this process has. `done` is called when it is not needed. */
  readonly unrecorded = new Map<string, { work: Work; done: () => void }>();
  /** By job: a call that stands for the whole run, and is cancelled to end it. */
  readonly #controls = new Map<string, Call>();
  readonly #unclaimed = new Set<Call>();
  readonly #parts: JobParts;

  #outOfTime = false;

  constructor(parts: JobParts) {
    this.#parts = parts;
  }

  readonly start: Start = async (ticket, vacate) => {
    const { replica, locks, telemetry } = this.#parts;
    const { id } = ticket;
    const control = new Call({ id, caller: LOCAL_CALLER, purpose: 'job' });
    this.#controls.set(id, control);
    this.#unclaimed.add(control);
    let unlock: (() => void) | undefined;
    let free: typeof vacate | undefined = (runMs) => {
      free = undefined;
      unlock?.();
      vacate(runMs);
    };
    try {
      // Before the claim, so that a job which waits for another replica's turn still counts as queued.
      if (ticket.sharing === 0) unlock = await locks.take(ticket.skill, control);
      await retryWhileUnavailable(
        () => replica.withHeartbeat(() => this.#claimAndRun(ticket, control, (ms) => free?.(ms))),
        () => !control.waitsForDatabase,
      );
    } catch (thrown) {
      if (!control.cancelled) telemetry.log.error({ id, detail: Failure.from(thrown).detail }, 'job failed');
    } finally {
      free?.();
      this.#controls.delete(id);
      this.#unclaimed.delete(control);
      this.forget(id);
    }
  };

  cancel(id: string): void {
    this.#controls.get(id)?.cancel();
  }

  forget(id: string): void {
    this.unrecorded.get(id)?.done();
    this.unrecorded.delete(id);
  }

  /** Lets go of the jobs that have not been claimed. */
  stop(): void {
    for (const control of this.#unclaimed) control.cancel(STOPPING);
  }

  /** Stops the running jobs too, and waits no longer for a store that is down. */
  interrupt(): void {
    this.#outOfTime = true;
    for (const control of this.#controls.values()) control.cancel(STOPPING);
  }

  async #claimAndRun({ id }: Ticket, control: Call, vacate: (runMs?: number) => void): Promise<void> {
    const { writes, metrics, store } = this.#parts;
    if (control.cancelled) return;
    this.#unclaimed.delete(control);
    const held = this.unrecorded.get(id)?.work;
    const row = await this.#persist(() => writes.claim(id));
    if (!row) return;
    if (row.cancelling) control.cancel();
    store.signals.send(TOPICS.status, id);
    metrics.wait.observe(Math.max(0, row.started_at! - row.created_at) / 1000);

    const events = new EventLog(this.#parts, row);
    metrics.running.inc();
    const { outcome, started, work } = await this.#run(row, control, events, held);
    metrics.running.dec();
    // The next may start while this result is written, unless only one is ever to be `running`.
    if (row.sharing > 0) vacate(started ? outcome?.execution_ms : undefined);

    await events.written;
    if (!outcome) return this.#persist(() => endInterrupted(this.#parts, row, started));
    const options = { recorded: row.request !== null, eventBytes: events.bytes };
    await this.#persist(() => endJob(this.#parts, row, outcome, options));
    // What this misses, the sweep deletes.
    if (work?.request.files?.length) await writes.deleteInputFiles(id).catch(() => {});
  }

  async #run(row: JobRow, control: Call, events: EventLog, work?: Work): Promise<Ran> {
    try {
      work ??= await this.#persist(() => restoreWork(this.#parts, row));
    } catch (thrown) {
      return { outcome: this.#outOfTime ? undefined : failedWith(row, Failure.from(thrown)), started: false };
    }
    const call = new Call({
      ...work.call,
      id: row.id,
      purpose: 'job',
      onEvent: (event) => events.add(event),
    });
    control.onCancel((reason) => call.cancel(reason));
    const outcome = await this.#parts.pipeline.invoke({ ...work.request, call });
    const started = call.startedAt !== undefined;
    return !outcome.success && wasStopped(call) ? { started } : { outcome, started, work };
  }

  #persist<Result>(work: () => Promise<Result>): Promise<Result> {
    return retryWhileUnavailable(work, () => this.#outOfTime);
  }
}

/** The sequence numbers of a run begin after this one, and so after all of an earlier run's. */
export function seqBefore({ runs }: Pick<JobRow, 'runs'>): number {
  return (runs - 1) * 1e9;
}

/** Stores one run's progress and log lines, for followers on any replica. An outage loses them. */
export class EventLog {
  bytes = 0;
  /** Resolves when all so far are stored. */
  written: Promise<void> | undefined;
  readonly #parts: JobParts;
  readonly #row: JobRow;
  readonly #counts = { log: 0, progress: 0 };
  #seq: number;
  #lastProgressAt = 0;

  constructor(parts: JobParts, row: JobRow) {
    this.#parts = parts;
    this.#row = row;
    this.#seq = seqBefore(row);
  }

  add(given: CallEvent): void {
    const event = this.#allowed(given);
    if (!event) return;
    const { id } = this.#row;
    const text = stringifyJson({ ...event, message: event.message?.slice(0, JOB_LIMITS.eventMessageLength) });
    this.bytes += text.length;
    this.written = this.#parts.writes
      .addEvent({ job_id: id, seq: ++this.#seq, type: event.type, event: text })
      .then(
        () => this.#parts.store.signals.send(TOPICS.event, id),
        () => {},
      );
  }

  #allowed(event: CallEvent): CallEvent | undefined {
    // The words of a `record: false` skill may repeat its input.
    const recorded = this.#row.request !== null;
    const beyond = ++this.#counts[event.type] - JOB_LIMITS.eventsOfAType;
    if (event.type === 'log') {
      if (!recorded || beyond > 1) return undefined;
      return beyond === 1
        ? { type: 'log', level: 'warn', message: 'Further log lines are not kept.' }
        : event;
    }
    if (beyond > 0 && performance.now() - this.#lastProgressAt < JOB_LIMITS.lateProgressMs) return undefined;
    this.#lastProgressAt = performance.now();
    return recorded ? event : { type: 'progress', fraction: event.fraction };
  }
}
