import { Call } from '../core/call.ts';
import { LOCAL_CALLER } from '../core/caller.ts';
import { Failure } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';
import { persist } from '../store/faults.ts';
import type { Ticket } from '../store/jobs/reads.ts';
import type { JobRow } from '../store/jobs/tables.ts';
import { endInterrupted, endJob, STOPPING, wasStopped } from './endings.ts';
import { EventLog } from './event-log.ts';
import { TOPICS, type JobParts } from './parts.ts';
import { failedWith } from './results.ts';
import type { Start } from './scheduler.ts';
import { restoreWork, type Work } from './stored-request.ts';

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
      await persist(
        () => replica.holding(() => this.#claimAndRun(ticket, control, (ms) => free?.(ms))),
        () => !control.waitsOutOutages,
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
    const call = new Call({ ...work.call, id: row.id, purpose: 'job', sink: (event) => events.add(event) });
    control.onCancel((reason) => call.cancel(reason));
    const outcome = await this.#parts.pipeline.invoke({ ...work.request, call });
    const started = call.startedAt !== undefined;
    return !outcome.success && wasStopped(call) ? { started } : { outcome, started, work };
  }

  #persist<Result>(work: () => Promise<Result>): Promise<Result> {
    return persist(work, () => this.#outOfTime);
  }
}
