import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { INVOKE_LIMITS } from './limits.ts';

/** Holds a skill's turn against other replicas. Resolves to the way to give it back. */
export type Exclusive = (skillId: string, call: Call) => Promise<() => void>;

/** `allow_parallel: false`: one call at a time for each id, whatever its version, in order of arrival. */
export class Turns {
  /** The first of each line has the turn. A value wakes its call. */
  readonly #lines = new Map<string, Map<Call, () => void>>();
  readonly #exclusive: Exclusive | undefined;

  constructor(exclusive?: Exclusive) {
    this.#exclusive = exclusive;
  }

  async inTurn<Result>(skillId: string, call: Call, work: () => Promise<Result>): Promise<Result> {
    const line = this.#lines.get(skillId) ?? new Map<Call, () => void>();
    for (let ancestor = call.parent; ancestor; ancestor = ancestor.parent) {
      if (line.has(ancestor))
        throw new Failure('EXEC_FAILED', `${skillId} runs one call at a time, so it cannot wait for itself.`);
    }
    if (line.size > INVOKE_LIMITS.waitingForTurn && call.purpose !== 'job')
      throw new Failure('OVERLOADED', `${skillId} runs one call at a time, and its queue is full.`);
    this.#lines.set(skillId, line);

    let release: (() => void) | undefined;
    try {
      await waitInLine(line, skillId, call);
      release = await this.#exclusive?.(skillId, call);
      return await work();
    } finally {
      release?.();
      line.delete(call);
      if (line.size === 0) this.#lines.delete(skillId);
      else line.values().next().value?.();
    }
  }
}

function waitInLine(line: Map<Call, () => void>, skillId: string, call: Call): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  let stopListening: () => void;
  return new Promise<void>((resolve, reject) => {
    line.set(call, resolve);
    stopListening = call.onCancel(reject);
    if (line.size === 1) return resolve();
    if (call.purpose === 'job') return;
    const giveUp = (): void =>
      reject(
        new Failure('OVERLOADED', `${skillId} runs one call at a time, and this one's turn did not come.`),
      );
    timer = setTimeout(giveUp, INVOKE_LIMITS.waitForTurnMs);
  }).finally(() => {
    clearTimeout(timer);
    stopListening();
  });
}
