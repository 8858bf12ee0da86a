import { Counter } from 'prom-client';
import { Failure, messageOf } from '../core/errors.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { STORE_LIMITS } from './limits.ts';

const CAUSES = {
  unreachable: 'the database cannot be reached',
  refused: 'the database refused the user, the password or the database name',
  full: 'its disk is full',
  read_only: 'it is read-only',
  busy: 'the database is busy',
  io: 'its disk failed or is full',
  damaged: 'the database file is damaged',
  closed: 'the service is stopping',
} as const;

export type Fault = keyof typeof CAUSES;

/** Turns a fault of the database, as opposed to a wrong statement, into `UNAVAILABLE`. */
export class Faults {
  readonly #log: Telemetry['log'];
  readonly #count: Counter<'cause'>;
  #quietUntil = 0;

  constructor({ log, metrics }: Telemetry) {
    this.#log = log;
    this.#count = new Counter({
      name: 'skillhost_store_faults_total',
      help: 'Statements that failed because the store was unavailable.',
      labelNames: ['cause'],
      registers: [metrics],
    });
  }

  failure(cause: Fault, error: unknown): Failure {
    const detail = messageOf(error);
    this.#count.inc({ cause });
    if (cause !== 'closed' && performance.now() >= this.#quietUntil) {
      this.#quietUntil = performance.now() + STORE_LIMITS.faultLogIntervalMs;
      this.#log.error({ cause, detail }, 'the store is unavailable');
    }
    return new Failure('UNAVAILABLE', `The store is unavailable: ${CAUSES[cause]}.`, { detail });
  }
}

export function isUnavailable(error: unknown): error is Failure {
  return error instanceof Failure && error.code === 'UNAVAILABLE';
}
