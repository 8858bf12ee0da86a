import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { groupCommit } from '../db/group-commit.ts';
import { JOB_LIMITS } from './limits.ts';
import type { Ticket } from './queries.ts';
import { type JobParts, STOPPING, TOPICS, type Work } from './records.ts';
import { JobRunner } from './runner.ts';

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
    this.#parts.replica.withHeartbeat(() => needed).catch(() => {});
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

/** Runs a job and never rejects. It calls `vacate` when the worker is free, with the run time if it ran. */
export type Start = (ticket: Ticket, vacate: (runMs?: number) => void) => Promise<void>;

/** One skill's jobs, in order of arrival. */
interface Lane {
  waiting: Map<string, { ticket: Ticket; taken: () => void }>;
  running: number;
  quick: boolean;
}

/** A whole worker, in the units that jobs which share one are counted in. */
const WORKER = JOB_LIMITS.sharing;

/**
 * Decides when this process starts a job. A job is claimed only once there is room for it, so that a crash
 * leaves the others queued. Skills take turns, and together stay within a number of workers.
 */
export class Scheduler {
  readonly #start: Start;
  readonly #lanes = new Map<string, Lane>();
  readonly #started = new Map<string, Promise<void>>();
  readonly #reserve: number;
  #room: number;
  #stopped = false;

  constructor(start: Start, workers: number = JOB_LIMITS.concurrency) {
    this.#start = start;
    this.#room = workers * WORKER;
    this.#reserve = Math.floor(workers * JOB_LIMITS.reservedShare) * WORKER;
  }

  get hasRoom(): boolean {
    return this.#room >= WORKER;
  }

  /** The skills that have jobs waiting here already. */
  get linedUp(): string[] {
    return [...this.#lanes].filter(([, lane]) => lane.waiting.size > 0).map(([skill]) => skill);
  }

  /** Resolves once the job no longer stands in the way of fetching another. A repeated offer is ignored. */
  offer(ticket: Ticket): Promise<void> {
    const lane: Lane = this.#lanes.get(ticket.skill) ?? { waiting: new Map(), running: 0, quick: false };
    if (this.#stopped || lane.waiting.has(ticket.id) || this.#started.has(ticket.id))
      return Promise.resolve();
    this.#lanes.set(ticket.skill, lane);
    return new Promise((taken) => {
      lane.waiting.set(ticket.id, { ticket, taken });
      // A long line of one-at-a-time jobs must not keep other skills' jobs from arriving.
      if (ticket.sharing === 0) taken();
      this.#fill();
    });
  }

  withdraw(id: string): void {
    for (const { waiting } of this.#lanes.values()) {
      waiting.get(id)?.taken();
      waiting.delete(id);
    }
  }

  /** Starts no more, and resolves when the running ones have ended. Those that wait stay queued in the store. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const { waiting } of this.#lanes.values()) for (const id of waiting.keys()) this.withdraw(id);
    await Promise.all(this.#started.values());
  }

  #fill(): void {
    let isDownToReserve = false;
    // A lane that is served moves to the end, where this loop meets it again.
    for (const [skill, lane] of this.#lanes) {
      const next = first(lane);
      if (!next) {
        if (lane.running === 0) this.#lanes.delete(skill);
        continue;
      }
      const weight = weightOf(next.ticket, lane);
      if (weight === undefined) continue;
      // Lighter jobs behind it wait too, or they could take all the room that comes free for ever.
      if (weight > this.#room) return;
      if (lane.running > 0) {
        isDownToReserve ||= weight > this.#room - this.#reserve;
        if (isDownToReserve) continue;
      }
      this.#lanes.delete(skill);
      this.#lanes.set(skill, lane);
      lane.waiting.delete(next.ticket.id);
      next.taken();
      this.#run(next.ticket, lane, weight);
    }
  }

  #run(ticket: Ticket, lane: Lane, weight: number): void {
    this.#room -= weight;
    lane.running++;
    const vacate = (runMs?: number): void => {
      this.#room += weight;
      lane.running--;
      if (runMs !== undefined) lane.quick = runMs < JOB_LIMITS.quickMs;
      this.#fill();
    };
    this.#started.set(
      ticket.id,
      this.#start(ticket, vacate).finally(() => this.#started.delete(ticket.id)),
    );
  }
}

function first({ waiting }: Lane): ReturnType<Lane['waiting']['get']> {
  return waiting.values().next().value;
}

/** Undefined while it must wait for another of its skill. */
function weightOf({ sharing }: Ticket, { running, quick }: Lane): number | undefined {
  if (running === 0) return WORKER;
  return sharing === 0
    ? undefined
    : Math.ceil(WORKER / Math.max(sharing, quick ? JOB_LIMITS.quickSharing : 1));
}

interface Load {
  jobs: number;
  bytes: number;
}

/** Bounds the jobs that wait. It adds its own to the store's last count, and counts again before it refuses. */
export class Backlog {
  readonly #parts: JobParts;
  readonly #limit: number;
  #estimate: Load = { jobs: 0, bytes: 0 };
  /** Running totals, of what was admitted and of what has since reached the store or failed to. */
  readonly #admitted: Load = { jobs: 0, bytes: 0 };
  readonly #settled: Load = { jobs: 0, bytes: 0 };

  constructor(parts: JobParts) {
    this.#parts = parts;
    this.#limit = parts.backlog ?? JOB_LIMITS.backlog;
  }

  /** Asks the store, and gives the number of jobs that wait there. */
  readonly count = groupCommit<void, number>(async () => {
    const settled = { ...this.#settled };
    const { jobs, bytes } = await this.#parts.reads.backlog();
    this.#estimate = {
      jobs: jobs + this.#admitted.jobs - settled.jobs,
      bytes: bytes + this.#admitted.bytes - settled.bytes,
    };
    this.#parts.metrics.queued.set(jobs);
    return () => jobs;
  });

  /** Runs `insert` if there is room for a job of this size. */
  async admit<Result>(bytes: number, insert: () => Promise<Result>): Promise<Result> {
    if (!this.#fits(bytes)) await this.count();
    if (!this.#fits(bytes)) {
      const limit = `${this.#limit} jobs or ${JOB_LIMITS.backlogBytes} bytes`;
      throw new Failure('OVERLOADED', `The backlog of jobs is full; it holds ${limit}.`);
    }
    add(this.#estimate, bytes);
    add(this.#admitted, bytes);
    return insert().finally(() => add(this.#settled, bytes));
  }

  #fits(bytes: number): boolean {
    return this.#estimate.jobs < this.#limit && this.#estimate.bytes + bytes <= JOB_LIMITS.backlogBytes;
  }
}

function add(load: Load, bytes: number): void {
  load.jobs++;
  load.bytes += bytes;
}
