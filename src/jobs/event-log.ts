import type { CallEvent } from '../core/call.ts';
import { stringifyJson } from '../core/json.ts';
import type { JobRow } from '../store/jobs/tables.ts';
import { JOB_LIMITS } from './limits.ts';
import { TOPICS, type JobParts } from './parts.ts';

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
