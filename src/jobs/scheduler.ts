import type { Ticket } from '../store/jobs/reads.ts';
import { JOB_LIMITS } from './limits.ts';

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
