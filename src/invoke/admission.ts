import { Gauge, type Registry } from 'prom-client';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { Shares } from '../core/fair-share.ts';
import { INVOKE_LIMITS } from './limits.ts';

/** Admission control: tracks the calls in flight and rejects new ones that would exceed the limits. */
export class Admission {
  /**
   * Not a Set. A Set with this much turnover leaves a chain of old tables, which keeps every finished call alive until
   * a full garbage collection.
   */
  readonly #calls: Call[] = [];
  readonly #all = new Shares(INVOKE_LIMITS.totalCalls);
  readonly #bySkill = new Map<string, Shares>();
  readonly #onIdle: (() => void)[] = [];
  #closeReason: Failure | undefined;
  #refusal: Failure | undefined;

  constructor(metrics: Registry) {
    const gauge: Gauge = new Gauge({
      name: 'skillhost_invocations_in_flight',
      help: 'Calls that are running or waiting.',
      registers: [metrics],
      collect: () => gauge.set(this.#calls.length),
    });
  }

  get size(): number {
    return this.#calls.length;
  }

  enter(call: Call, skillId: string): void {
    if (this.#closeReason) throw this.#closeReason;
    const { owner } = call.caller;
    let ofSkill = this.#bySkill.get(skillId);
    if (!ofSkill) this.#bySkill.set(skillId, (ofSkill = new Shares(INVOKE_LIMITS.callsPerSkill)));
    // Child calls and jobs are exempt: the parent was already admitted, and a job was already accepted.
    if (!call.parent && call.purpose !== 'job') {
      if (this.#refusal) throw this.#refusal;
      if (!ofSkill.admits(owner))
        throw new Failure('OVERLOADED', `${skillId} already has ${ofSkill.total} calls running or waiting.`);
      if (!this.#all.admits(owner))
        throw new Failure(
          'OVERLOADED',
          `The service already has ${this.#calls.length} calls running or waiting.`,
        );
    }
    this.#calls.push(call);
    this.#all.add(owner, 1);
    ofSkill.add(owner, 1);
  }

  leave(call: Call, skillId: string): void {
    const index = this.#calls.indexOf(call);
    if (index === -1) return;
    this.#calls[index] = this.#calls.at(-1)!;
    this.#calls.pop();
    this.#all.add(call.caller.owner, -1);
    this.#bySkill.get(skillId)?.add(call.caller.owner, -1);
    if (this.#calls.length === 0 && this.#onIdle.length > 0)
      for (const resolve of this.#onIdle.splice(0)) resolve();
  }

  /** Resolves when no calls are in flight. */
  idle(): Promise<void> {
    return new Promise((resolve) => (this.#calls.length === 0 ? resolve() : void this.#onIdle.push(resolve)));
  }

  /** Rejects later calls, except jobs and the children of calls in flight. */
  refuseNewCalls(reason: Failure): void {
    this.#refusal = reason;
  }

  /** Cancels the calls in flight and rejects all later ones. */
  close(reason: Failure): void {
    this.#closeReason = reason;
    for (const call of [...this.#calls]) call.cancel(reason);
  }
}
