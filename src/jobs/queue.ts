import type { Call } from '../core/call.ts';
import type { Ticket } from '../store/jobs/reads.ts';
import { STOPPING } from './endings.ts';
import { JOB_LIMITS } from './limits.ts';
import { TOPICS, type JobParts } from './parts.ts';
import { JobRunner } from './runner.ts';
import { Scheduler } from './scheduler.ts';
import type { Work } from './stored-request.ts';

/** Brings tickets to the replicas that run jobs. It may lose or repeat one: the row decides. */
export interface Carrier {
  send(ticket: Ticket): void;
  close(): Promise<void>;
}

/** The jobs on their way through this process. */
export class JobQueue {
  isDraining = false;
  readonly #parts: JobParts;
  readonly #runner: JobRunner;
  readonly #scheduler: Scheduler;
  readonly #synchronous = new Map<string, { call: Call; ended: Promise<unknown> }>();
  readonly #stopListening: () => void;
  #carrier: Carrier | undefined;

  constructor(parts: JobParts) {
    this.#parts = parts;
    this.#runner = new JobRunner(parts);
    this.#scheduler = new Scheduler(this.#runner.start, parts.concurrency);
    this.#stopListening = parts.store.signals.on(TOPICS.cancel, (id) => this.#cancel(id));
  }

  async connect(): Promise<void> {
    const { databaseUrl, telemetry } = this.#parts;
    if (!databaseUrl) return;
    const { openBullCarrier } = await import('./bullmq.ts');
    const deliver = this.#runsJobs ? (ticket: Ticket) => this.#scheduler.offer(ticket) : undefined;
    this.#carrier = await openBullCarrier(databaseUrl, deliver, telemetry.log);
  }

  send({ id, skill, sharing }: Ticket): void {
    if (this.#carrier) this.#carrier.send({ id, skill, sharing });
    else if (this.#runsJobs) void this.#scheduler.offer({ id, skill, sharing });
  }

  /** Runs a job here, whatever the role, because its input is nowhere else. */
  keep(ticket: Ticket, work: Work): void {
    const needed = new Promise<void>((done) => this.#runner.unrecorded.set(ticket.id, { work, done }));
    this.#parts.replica.holding(() => needed).catch(() => {});
    void this.#scheduler.offer(ticket);
  }

  /** A synchronous call that has a row can be cancelled by its id, and a drain waits until its result is stored. */
  track<Result>(call: Call, result: Promise<Result>): Promise<Result> {
    const ended = Promise.allSettled([result]).then(() => this.#synchronous.delete(call.id));
    this.#synchronous.set(call.id, { call, ended });
    return result;
  }

  /** Acts on the cancellations whose signal did not arrive. */
  async catchUp(): Promise<void> {
    for (const id of await this.#parts.reads.cancelling(this.#parts.replica.id)) this.#cancel(id);
  }

  /** Takes up the jobs that nobody starts: after a restart, an interruption or a lost ticket. */
  async findWaiting(evenIfBusy: boolean): Promise<void> {
    if (!this.#runsJobs || !(evenIfBusy || this.#scheduler.hasRoom)) return;
    const tickets = await this.#parts.reads.waiting({
      before: this.#carrier ? Date.now() - JOB_LIMITS.redeliverAfterMs : Number.MAX_SAFE_INTEGER,
      exceptSkills: evenIfBusy ? [] : this.#scheduler.linedUp,
      limit: JOB_LIMITS.offeredPerPoll,
    });
    for (const ticket of tickets) {
      // A full replica may be holding the ticket, and then the carrier ignores it. The claim decides.
      if (this.#scheduler.hasRoom) void this.#scheduler.offer(ticket);
      else this.send(ticket);
    }
  }

  /** Starts no more jobs, and gives the running ones `graceMs` to end. */
  async drain(graceMs: number): Promise<void> {
    this.isDraining = true;
    const timer = setTimeout(() => {
      this.#runner.interrupt();
      for (const { call } of this.#synchronous.values()) call.cancel(STOPPING);
    }, graceMs);
    const ended = this.#scheduler.stop();
    this.#runner.stop();
    await Promise.all([ended, this.#carrier?.close()]);
    for (const { ended } of this.#synchronous.values()) await ended;
    clearTimeout(timer);
    this.#stopListening();
  }

  get #runsJobs(): boolean {
    return this.#parts.role !== 'api';
  }

  #cancel(id: string): void {
    this.#scheduler.withdraw(id);
    this.#runner.cancel(id);
    this.#runner.forget(id);
    this.#synchronous.get(id)?.call.cancel();
  }
}
