import { Gauge, type Registry } from 'prom-client';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { INVOKE_LIMITS } from './limits.ts';

/** Counts the calls in flight, refuses those past the limits, and knows when the last has ended. */
export class Admission {
  readonly #calls = new Set<Call>();
  readonly #countBySkill = new Map<string, number>();
  readonly #onIdle: (() => void)[] = [];
  #closedBecause: Failure | undefined;

  constructor(metrics: Registry) {
    const gauge: Gauge = new Gauge({
      name: 'skillhost_invocations_in_flight',
      help: 'Calls that are running or waiting.',
      registers: [metrics],
      collect: () => gauge.set(this.#calls.size),
    });
  }

  get size(): number {
    return this.#calls.size;
  }

  enter(call: Call, skillId: string): void {
    if (this.#closedBecause) throw this.#closedBecause;
    const count = this.#countBySkill.get(skillId) ?? 0;
    // A step belongs to a call that was admitted, and a job has been promised.
    if (!call.parent && call.purpose !== 'job') {
      if (count >= INVOKE_LIMITS.callsPerSkill)
        throw new Failure('OVERLOADED', `${skillId} already has ${count} calls running or waiting.`);
      if (this.#calls.size >= INVOKE_LIMITS.callsInAll)
        throw new Failure(
          'OVERLOADED',
          `The service already has ${this.#calls.size} calls running or waiting.`,
        );
    }
    this.#calls.add(call);
    this.#countBySkill.set(skillId, count + 1);
  }

  leave(call: Call, skillId: string): void {
    if (!this.#calls.delete(call)) return;
    this.#countBySkill.set(skillId, (this.#countBySkill.get(skillId) ?? 1) - 1);
    if (this.#calls.size === 0 && this.#onIdle.length > 0)
      for (const resolve of this.#onIdle.splice(0)) resolve();
  }

  idle(): Promise<void> {
    return new Promise((resolve) => (this.#calls.size === 0 ? resolve() : void this.#onIdle.push(resolve)));
  }

  /** Stops the calls in flight, and refuses any more. */
  close(reason: Failure): void {
    this.#closedBecause = reason;
    for (const call of this.#calls) call.cancel(reason);
  }
}
