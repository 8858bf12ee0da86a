import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { retryWhileUnavailable } from '../db/outages.ts';
import type { Replica, ReplicaTables } from '../db/replica.ts';
import type { Store } from '../db/store.ts';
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

/** One spell of wanting, holding and giving back a skill's lock. */
interface Tenure {
  users: number;
  acquired: Promise<void>;
  end(): void;
  over: Promise<void>;
}

/**
 * `allow_parallel: false` between processes. A lock belongs to the process, whose own calls take turns in the
 * pipeline. It is a row, because PostgreSQL's advisory locks would all be lost in a restart of the database.
 */
export class SkillLocks {
  readonly #db: Kysely<ReplicaTables>;
  readonly #replica: Replica;
  readonly #tenures = new Map<string, Tenure>();

  constructor(store: Store, replica: Replica) {
    this.#db = store.tables();
    this.#replica = replica;
  }

  /** Waits for the lock, and resolves to the way to give it back. A job waits as long as it takes, outages too. */
  take(skill: string, call: Call): Promise<() => void> {
    return retryWhileUnavailable(
      () => this.#take(skill, call),
      () => !call.waitsForDatabase,
    );
  }

  async #take(skill: string, call: Call): Promise<() => void> {
    const last = this.#tenures.get(skill);
    const tenure = last?.users ? last : this.#begin(skill, last);
    tenure.users++;
    const giveBack = (): void => void (--tenure.users === 0 && tenure.end());
    let timer: NodeJS.Timeout | undefined;
    let stopListening: (() => void) | undefined;
    try {
      await new Promise((resolve, reject) => {
        tenure.acquired.then(resolve, reject);
        stopListening = call.onCancel(reject);
        if (call.purpose === 'job') return;
        const message = `${skill} runs one call at a time, and another process did not give up its turn.`;
        timer = setTimeout(() => reject(new Failure('OVERLOADED', message)), STORE_LIMITS.lockWaitMs);
      });
      return giveBack;
    } catch (error) {
      giveBack();
      throw error;
    } finally {
      clearTimeout(timer);
      stopListening?.();
    }
  }

  #begin(skill: string, previous: Tenure | undefined): Tenure {
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    let over!: Promise<void>;
    const acquired = new Promise<void>((resolve, reject) => {
      const hold = async (): Promise<void> => {
        await previous?.over;
        await this.#acquire(skill, tenure).then(resolve, reject);
        await ended;
        // A successor takes over a lock that could not be given back, and gives it back in its turn.
        const giveUp = (): boolean => this.#tenures.get(skill) !== tenure || this.#replica.isClosed;
        await retryWhileUnavailable(() => this.#release(skill), giveUp);
      };
      over = Promise.resolve()
        .then(() => this.#replica.withHeartbeat(hold))
        .catch(reject)
        .finally(() => this.#tenures.get(skill) === tenure && this.#tenures.delete(skill));
    });
    const tenure: Tenure = { users: 0, acquired, end, over };
    this.#tenures.set(skill, tenure);
    return tenure;
  }

  async #acquire(skill: string, tenure: Tenure): Promise<void> {
    const holder = this.#replica.id;
    while (tenure.users > 0) {
      const lock = await this.#db
        .insertInto('skill_locks')
        .values({ skill, holder, wanted: 0 })
        .onConflict((conflict) =>
          conflict
            .column('skill')
            .doUpdateSet({ wanted: 1 })
            .where((where) => where.or({ 'skill_locks.wanted': 0, 'skill_locks.holder': holder })),
        )
        .returning('holder')
        .executeTakeFirst();
      if (lock?.holder === holder) return;
      await sleep(STORE_LIMITS.lockPollMs);
    }
  }

  async #release(skill: string): Promise<void> {
    const lock = await this.#db
      .deleteFrom('skill_locks')
      .where((where) => where.and({ skill, holder: this.#replica.id }))
      .returning('wanted')
      .executeTakeFirst();
    // Standing back lets the one who waits come first; a busy holder would otherwise keep it for ever.
    if (lock?.wanted) await sleep(1.5 * STORE_LIMITS.lockPollMs);
  }
}
