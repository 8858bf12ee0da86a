import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { Counter, type Registry } from 'prom-client';
import { Failure, messageOf } from '../core/errors.ts';
import { STORE_LIMITS } from './limits.ts';

const CAUSES = {
  unreachable: 'the database cannot be reached',
  cut_off: 'the connection to the database was lost',
  refused: 'the database refused the user, the password or the database name',
  full: 'its disk is full',
  read_only: 'it is read-only',
  busy: 'the database is busy',
  io: 'its disk failed or is full',
  damaged: 'the database file is damaged',
  closed: 'the service is stopping',
} as const;

export type OutageCause = keyof typeof CAUSES;

/** Turns a fault of the database, as opposed to a wrong statement, into `UNAVAILABLE`. */
export class OutageReporter {
  readonly #log: Logger;
  readonly #count: Counter<'cause'>;
  #quietUntil = 0;

  constructor({ log, metrics }: { log: Logger; metrics: Registry }) {
    this.#log = log;
    this.#count = new Counter({
      name: 'skillhost_store_faults_total',
      help: 'Statements that failed because the store was unavailable.',
      labelNames: ['cause'],
      registers: [metrics],
    });
  }

  failure(cause: OutageCause, error: unknown): Failure {
    const detail = messageOf(error);
    this.#count.inc({ cause });
    if (cause !== 'closed' && performance.now() >= this.#quietUntil) {
      this.#quietUntil = performance.now() + STORE_LIMITS.faultLogIntervalMs;
      this.#log.error({ cause, detail }, 'the store is unavailable');
    }
    return new StoreFault(cause, detail);
  }
}

class StoreFault extends Failure {
  readonly fault: OutageCause;

  constructor(fault: OutageCause, detail: string) {
    super('UNAVAILABLE', `The store is unavailable: ${CAUSES[fault]}.`, { detail });
    this.fault = fault;
  }
}

/** Whether a statement that failed may yet have been committed. */
export function mayHaveCommitted(error: unknown): boolean {
  return error instanceof StoreFault && error.fault === 'cut_off';
}

/** Whether the store was at fault, so that the same statement may succeed later. */
export function isUnavailable(error: unknown): error is Failure {
  return error instanceof StoreFault;
}

/** Repeats `work` through an outage, until it succeeds or `giveUp` says so. */
export async function retryWhileUnavailable<Result>(
  work: () => Promise<Result>,
  giveUp: () => boolean,
): Promise<Result> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isUnavailable(error) || giveUp()) throw error;
      await sleep(STORE_LIMITS.retryMs);
    }
  }
}

/**
 * Does `work` again and again with a pause between, without holding the process open. `report` hears of no
 * outage, which the store reports itself. Returns the way to stop.
 */
export function runPeriodically(
  pauseMs: number,
  work: () => Promise<unknown>,
  report: (error: unknown) => void,
): () => Promise<void> {
  let round: Promise<unknown> = Promise.resolve();
  let stopped = false;
  const timer = setTimeout(() => {
    round = work()
      .catch((error: unknown) => isUnavailable(error) || report(error))
      .then(() => stopped || timer.refresh());
  }, pauseMs).unref();
  return async () => {
    stopped = true;
    clearTimeout(timer);
    await round;
  };
}
