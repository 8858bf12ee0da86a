import { setTimeout as sleep } from 'node:timers/promises';
import { Counter } from 'prom-client';
import { Failure, messageOf } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { STORE_LIMITS } from './limits.ts';

/** The keys are the values of the metric's `cause` label. */
const CAUSES = {
  unreachable: 'the database cannot be reached',
  cut_off: 'the connection to the database was lost',
  refused: 'the database rejected the user, the password or the database name',
  full: 'its disk is full',
  read_only: 'it is read-only',
  busy: 'the database is busy',
  io: 'its disk failed or is full',
  damaged: 'the database file is damaged',
  closed: 'the service is stopping',
} as const;

export type OutageCause = keyof typeof CAUSES;

/** Counts and logs database outages (not invalid statements), and converts them to `UNAVAILABLE`. */
export class OutageReporter {
  readonly #log: Telemetry['log'];
  readonly #count: Counter<'cause'>;
  #nextLogAt = 0;

  constructor({ log, metrics }: Telemetry) {
    this.#log = log;
    this.#count = new Counter({
      name: 'skillhost_store_faults_total',
      help: 'Statements that failed because the store was unavailable.',
      labelNames: ['cause'],
      registers: [metrics],
    });
  }

  /** Records the outage and returns the error to throw. */
  report(cause: OutageCause, error: unknown): Failure {
    const detail = messageOf(error);
    this.#count.inc({ cause });
    if (cause !== 'closed' && performance.now() >= this.#nextLogAt) {
      this.#nextLogAt = performance.now() + STORE_LIMITS.outageLogIntervalMs;
      this.#log.error({ cause, detail }, 'the store is unavailable');
    }
    return new StoreUnavailable(cause, detail);
  }
}

class StoreUnavailable extends Failure {
  readonly outage: OutageCause;

  constructor(outage: OutageCause, detail: string) {
    super('UNAVAILABLE', `The store is unavailable: ${CAUSES[outage]}.`, { detail });
    this.outage = outage;
  }
}

/** Whether the error is a database outage, so that the same statement may succeed later. */
export function isUnavailable(error: unknown): error is Failure {
  return error instanceof StoreUnavailable;
}

/** Whether a failed statement may have been committed anyway, because the connection was lost. */
export function mayHaveCommitted(error: unknown): boolean {
  return error instanceof StoreUnavailable && error.outage === 'cut_off';
}

/** Retries `work` during an outage, until it succeeds or `giveUp` returns true. */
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
 * Runs `work` repeatedly with a pause between runs, without keeping the process alive. Outages are not passed
 * to `onError`, because the store already reports them. Returns a stop function.
 */
export function runPeriodically(
  pauseMs: number,
  work: () => Promise<unknown>,
  onError: (error: unknown) => void,
): () => Promise<void> {
  let currentRun: Promise<unknown> = Promise.resolve();
  let stopped = false;
  const timer = setTimeout(() => {
    currentRun = work()
      .catch((error: unknown) => isUnavailable(error) || onError(error))
      .then(() => stopped || timer.refresh());
  }, pauseMs).unref();
  return async () => {
    stopped = true;
    clearTimeout(timer);
    await currentRun;
  };
}
