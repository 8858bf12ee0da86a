import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isWithinShare } from '../core/fair-share.ts';
import { startHeartbeat } from '../core/heartbeat.ts';
import { retryWhileUnavailable } from '../db/outages.ts';
import { HEARTBEAT, type Replica, type ReplicaTables } from '../db/replica.ts';
import type { Store } from '../db/store.ts';
import { INVOKE_LIMITS } from './limits.ts';

/** A call that holds a skill's lock or is waiting for it. */
interface Waiter {
  owner: string;
  grant(this: void): void;
  fail(this: void, error: unknown): void;
  /** Resolves when the call has released the lock or stopped waiting. */
  released: Promise<void>;
  /** When the database last showed that this process holds the lock. */
  confirmedAt: number;
}

/** One skill's waiters in this process, by call id, in the order of their turns. Only the first can hold the lock. */
type WaitQueue = Map<string, Waiter>;

/**
 * Enforces `allow_parallel: false`: one call at a time per skill id, across all versions and all processes.
 * Calls queue within this process, and the first in the queue competes with other processes for a row in
 * `skill_locks`. PostgreSQL's advisory locks are not used because a database restart would drop them all.
 */
export class SkillLocks {
  readonly #db: Kysely<ReplicaTables>;
  readonly #replica: Replica;
  readonly #queues = new Map<string, WaitQueue>();

  constructor(store: Store, replica: Replica) {
    this.#db = store.tables();
    this.#replica = replica;
  }

  /**
   * Runs `work` under the skill's lock. A replica that is declared dead loses its locks, although it may only be
   * frozen or cut off. So the lock is confirmed at intervals, before each effect and before the result is accepted.
   */
  async runExclusively<Result>(skill: string, call: Call, work: () => Promise<Result>): Promise<Result> {
    const release = await this.acquire(skill, call);
    const holder = this.#queues.get(skill)!.get(call.id)!;
    let lost: Failure | undefined;
    let finished = false;
    const confirm = async (): Promise<void> => {
      const askedAt = Date.now();
      if (await this.#holdsRow(skill)) holder.confirmedAt = askedAt;
      else if (!finished) call.cancel((lost ??= lockLost(skill)));
    };
    const requireLock = async (): Promise<void> => {
      if (!lost && Date.now() - holder.confirmedAt > INVOKE_LIMITS.lockTrustedMs)
        await retryWhileUnavailable(confirm, () => !call.waitsForDatabase);
      if (lost) throw lost;
    };
    call.effectGuards = [...call.effectGuards, requireLock];
    const stopConfirming = startHeartbeat(HEARTBEAT.intervalMs, confirm);
    try {
      await requireLock();
      const result = await work();
      await requireLock();
      return result;
    } catch (thrown) {
      throw lost ?? thrown;
    } finally {
      finished = true;
      stopConfirming();
      release();
    }
  }

  /**
   * Waits for the skill's lock and returns a release function. A job waits indefinitely, even through a database
   * outage. It leaves the queue between retries, so that synchronous calls behind it still fail fast.
   */
  async acquire(skill: string, call: Call): Promise<() => void> {
    const queue = this.#queues.get(skill);
    // The lock is reentrant, because a job acquires it before it is claimed and then enters the pipeline.
    if (queue?.has(call.id)) return () => {};
    for (let ancestor = call.parent; ancestor; ancestor = ancestor.parent) {
      if (queue?.has(ancestor.id))
        throw new Failure('EXEC_FAILED', `${skill} runs one call at a time, so it cannot wait for itself.`);
    }
    if (queue && call.purpose !== 'job' && !hasRoom(queue, call.caller.owner))
      throw new Failure('OVERLOADED', `${skill} runs one call at a time, and its queue is full.`);
    return retryWhileUnavailable(
      () => this.#waitInQueue(skill, call),
      () => !call.waitsForDatabase,
    );
  }

  async #waitInQueue(skill: string, call: Call): Promise<() => void> {
    const existing = this.#queues.get(skill);
    const queue = existing ?? new Map<string, Waiter>();
    let release!: () => void;
    const released = new Promise<void>((resolve) => {
      release = () => {
        queue.delete(call.id);
        resolve();
      };
    });
    let timer: NodeJS.Timeout | undefined;
    let stopListening: (() => void) | undefined;
    try {
      await new Promise<void>((grant, fail) => {
        queue.set(call.id, { owner: call.caller.owner, grant, fail, released, confirmedAt: 0 });
        if (!existing) void this.#serve(skill, queue);
        stopListening = call.onCancel(fail);
        if (call.purpose === 'job') return;
        const message = `${skill} runs one call at a time, and this call timed out in its queue.`;
        timer = setTimeout(() => fail(new Failure('OVERLOADED', message)), INVOKE_LIMITS.lockWaitMs);
      });
      return release;
    } catch (error) {
      release();
      throw error;
    } finally {
      clearTimeout(timer);
      stopListening?.();
    }
  }

  /** Grants the lock to the callers in turn. The row is unlocked between calls, to be fair to other processes. */
  async #serve(skill: string, queue: WaitQueue): Promise<void> {
    const replica = this.#replica;
    this.#queues.set(skill, queue);
    try {
      await replica.withHeartbeat(async () => {
        // A Map's iterator skips deleted entries and visits those added later.
        for (const [id, waiter] of queue) {
          await replica
            .withHeartbeat(() => this.#lockRow(skill, waiter, () => queue.get(id) === waiter))
            .then(waiter.grant, waiter.fail);
          await waiter.released;
          // During an outage the next waiter inherits the row, and unlocks it instead.
          await retryWhileUnavailable(
            () => this.#unlockRow(skill),
            () => queue.size > 0 || replica.isClosed,
          ).catch(() => {});
          sendToBack(queue, waiter.owner);
        }
        this.#queues.delete(skill);
      });
    } catch (error) {
      this.#queues.delete(skill);
      for (const waiter of queue.values()) waiter.fail(error);
    }
  }

  async #lockRow(skill: string, waiter: Waiter, isWaiting: () => boolean): Promise<void> {
    const holder = this.#replica.id;
    while (isWaiting()) {
      const askedAt = Date.now();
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
      if (lock?.holder === holder) return void (waiter.confirmedAt = askedAt);
      await sleep(INVOKE_LIMITS.lockPollMs);
    }
  }

  /** The heartbeat comes first, so that a lock that is found here is not about to be released as an orphan. */
  async #holdsRow(skill: string): Promise<boolean> {
    const query = this.#db.selectFrom('skill_locks').select('holder').where('skill', '=', skill);
    const lock = await this.#replica.withHeartbeat(() => query.executeTakeFirst());
    return lock?.holder === this.#replica.id;
  }

  async #unlockRow(skill: string): Promise<void> {
    const lock = await this.#db
      .deleteFrom('skill_locks')
      .where((where) => where.and({ skill, holder: this.#replica.id }))
      .returning('wanted')
      .executeTakeFirst();
    // Pause so that a waiting process gets the lock. Otherwise a busy process would hold it forever.
    if (lock?.wanted) await sleep(1.5 * INVOKE_LIMITS.lockPollMs);
  }
}

/** A caller's long queue must not keep the others waiting until they time out. */
function sendToBack(queue: WaitQueue, owner: string): void {
  for (const [id, waiter] of [...queue])
    if (waiter.owner === owner && queue.delete(id)) queue.set(id, waiter);
}

function hasRoom(queue: WaitQueue, owner: string): boolean {
  const waiting = [...queue.values()].slice(1);
  const own = waiting.filter((waiter) => waiter.owner === owner);
  return isWithinShare(own.length, waiting.length, INVOKE_LIMITS.lockWaiters);
}

function lockLost(skill: string): Failure {
  const message = `${skill} runs one call at a time. This call lost its lock while its replica was unresponsive, and was stopped.`;
  return new Failure('CONFLICT', message);
}
