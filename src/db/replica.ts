import { randomUUID } from 'node:crypto';
import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import type { Kysely } from 'kysely';
import { groupCommit } from './group-commit.ts';
import { STORE_LIMITS } from './limits.ts';
import { notNull } from './migrate.ts';
import type { Store } from './store.ts';

type Row = ReplicaTables['replicas'];

/**
 * This process among those that share the store. While it holds work, it counts beats in its row. The others
 * judge by that count and their own, not by a clock, so an outage that silences everyone buries no one.
 */
export class Replica {
  readonly id: string = randomUUID();
  readonly #db: Kysely<ReplicaTables>;
  readonly #host: string;
  readonly #beat = groupCommit<void>(() => this.#writeBeat());
  /** For each other replica, its last beat and how many rounds ago that was. */
  #seen = new Map<string, { beat: number; silence: number }>();
  #beats = 0;
  #lastBeatAt = -Infinity;
  #holds = 0;
  #timer: NodeJS.Timeout | undefined;
  #left = false;

  constructor(store: Store) {
    this.#db = store.tables();
    // Only the processes of one data folder are sure to be on one machine.
    this.#host = store.kind === 'sqlite' ? pidScope() : this.id;
    this.#nextRound();
  }

  get isClosed(): boolean {
    return this.#left;
  }

  /** Runs `work`, during which rows may name this replica as their holder. An idle replica writes nothing. */
  async withHeartbeat<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#holds++;
    try {
      if (Date.now() - this.#lastBeatAt > 2 * STORE_LIMITS.beatMs) await this.#beat();
      return await work();
    } finally {
      this.#holds--;
    }
  }

  /** Removes the replicas that are dead, with their locks. Their jobs are then held by no one. */
  async removeDeadReplicas(): Promise<void> {
    const before = this.#seen;
    // If the store fails, the counts start again.
    this.#seen = new Map();
    const seen: typeof before = new Map();
    for (const row of await this.#db
      .selectFrom('replicas')
      .selectAll()
      .where('id', '!=', this.id)
      .execute()) {
      const last = before.get(row.id);
      const silence = last?.beat === row.beat ? last.silence + 1 : 0;
      if (silence >= STORE_LIMITS.silentBeats || (row.host === this.#host && !isRunning(row.pid)))
        await this.#remove(row);
      else seen.set(row.id, { beat: row.beat, silence });
    }
    await this.#freeLocks();
    this.#seen = seen;
  }

  /** Gives up whatever is still held. If the store is down, the others will notice the silence. */
  async close(): Promise<void> {
    this.#left = true;
    clearTimeout(this.#timer);
    if (this.#beats === 0) return;
    await this.#remove({ id: this.id, beat: this.#beats })
      .then(() => this.#freeLocks())
      .catch(() => {});
  }

  #nextRound(): void {
    const round = async (): Promise<void> => {
      if (this.#holds > 0) await this.#beat();
      await this.removeDeadReplicas();
    };
    if (this.#left) return;
    this.#timer = setTimeout(() => {
      void round()
        .catch(() => this.#seen.clear())
        .finally(() => this.#nextRound());
    }, STORE_LIMITS.beatMs).unref();
  }

  async #writeBeat(): Promise<void> {
    if (this.#left) return;
    const [beat, sentAt] = [++this.#beats, Date.now()];
    await this.#db
      .insertInto('replicas')
      .values({ id: this.id, host: this.#host, pid: process.pid, beat })
      .onConflict((conflict) => conflict.column('id').doUpdateSet({ beat }))
      .execute();
    this.#lastBeatAt = sentAt;
  }

  /** Not if it has woken up since. */
  async #remove({ id, beat }: Pick<Row, 'id' | 'beat'>): Promise<void> {
    await this.#db.deleteFrom('replicas').where('id', '=', id).where('beat', '<=', beat).execute();
  }

  async #freeLocks(): Promise<void> {
    const living = this.#db.selectFrom('replicas').select('id');
    await this.#db.deleteFrom('skill_locks').where('holder', 'not in', living).execute();
  }
}

/** Containers may share a host name and a folder, and yet not see each other's processes. */
function pidScope(): string {
  return process.platform === 'linux' ? `${hostname()} ${readlinkSync('/proc/self/ns/pid')}` : hostname();
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

export interface ReplicaTables {
  /** `host` names where `pid` has a meaning. */
  replicas: { id: string; host: string; pid: number; beat: number };
  /** `wanted`: another process waits for it. */
  skill_locks: { skill: string; holder: string; wanted: 0 | 1 };
}

export async function createReplicaTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('replicas')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('host', 'text', notNull)
    .addColumn('pid', 'integer', notNull)
    .addColumn('beat', 'bigint', notNull)
    .execute();
  await schema
    .createTable('skill_locks')
    .addColumn('skill', 'text', (column) => column.primaryKey())
    .addColumn('holder', 'text', notNull)
    .addColumn('wanted', 'integer', notNull)
    .execute();
}
