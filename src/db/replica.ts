import { randomUUID } from 'node:crypto';
import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import type { Kysely } from 'kysely';
import { isProcessRunning, startHeartbeat } from '../core/heartbeat.ts';
import { groupCommit } from './group-commit.ts';
import { notNull } from './migrate.ts';
import type { Store } from './store.ts';

/** A replica with work writes a heartbeat at this interval. It counts as dead after missing `maxMissed`. */
export const HEARTBEAT = { intervalMs: 1000, maxMissed: 10 } as const;

/**
 * This process, as one of those that share the database. While it has work, it increments a heartbeat counter in
 * its row. Other replicas count how many of their own checks find the counter unchanged instead of comparing
 * clocks, so a database outage does not mark replicas as dead.
 */
export class Replica {
  readonly id: string = randomUUID();
  readonly #db: Kysely<ReplicaTables>;
  readonly #host: string;
  readonly #stopHeartbeat: () => void;
  readonly #beat = groupCommit<void>(() => this.#writeBeat());
  /** For each other replica: its last counter value, and how many checks in a row found it unchanged. */
  #seen = new Map<string, { beat: number; missed: number }>();
  #beats = 0;
  #lastBeatAt = -Infinity;
  #activeWork = 0;
  #closed = false;

  constructor(store: Store) {
    this.#db = store.tables();
    // Process ids are comparable only with SQLite, where all processes are on one machine.
    this.#host = store.kind === 'sqlite' ? pidNamespace() : this.id;
    this.#stopHeartbeat = startHeartbeat(HEARTBEAT.intervalMs, () => this.#tick());
  }

  get isClosed(): boolean {
    return this.#closed;
  }

  /** Writes heartbeats while `work` runs, so that it can own jobs and locks. An idle replica writes nothing. */
  async withHeartbeat<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#activeWork++;
    try {
      if (Date.now() - this.#lastBeatAt > 2 * HEARTBEAT.intervalMs) await this.#beat();
      return await work();
    } finally {
      this.#activeWork--;
    }
  }

  /** Removes dead replicas and their locks. Their jobs become orphans, which the job service recovers. */
  async removeDeadReplicas(): Promise<void> {
    const before = this.#seen;
    // If a query fails, the counts restart from zero.
    this.#seen = new Map();
    const seen: typeof before = new Map();
    for (const row of await this.#db
      .selectFrom('replicas')
      .selectAll()
      .where('id', '!=', this.id)
      .execute()) {
      const last = before.get(row.id);
      const missed = last?.beat === row.beat ? last.missed + 1 : 0;
      if (missed >= HEARTBEAT.maxMissed || (row.host === this.#host && !isProcessRunning(row.pid)))
        await this.#remove(row);
      else seen.set(row.id, { beat: row.beat, missed });
    }
    await this.#releaseOrphanedLocks();
    this.#seen = seen;
  }

  /** Releases this replica's jobs and locks. If the database is down, others will notice the missed heartbeats. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#stopHeartbeat();
    if (this.#beats === 0) return;
    await this.#remove({ id: this.id, beat: this.#beats })
      .then(() => this.#releaseOrphanedLocks())
      .catch(() => {});
  }

  async #tick(): Promise<void> {
    try {
      if (this.#activeWork > 0) await this.#beat();
      await this.removeDeadReplicas();
    } catch {
      this.#seen.clear();
    }
  }

  async #writeBeat(): Promise<void> {
    if (this.#closed) return;
    const [beat, sentAt] = [++this.#beats, Date.now()];
    await this.#db
      .insertInto('replicas')
      .values({ id: this.id, host: this.#host, pid: process.pid, beat })
      .onConflict((conflict) => conflict.column('id').doUpdateSet({ beat }))
      .execute();
    this.#lastBeatAt = sentAt;
  }

  /** Does nothing if the replica has written a newer heartbeat. */
  async #remove({ id, beat }: { id: string; beat: number }): Promise<void> {
    await this.#db.deleteFrom('replicas').where('id', '=', id).where('beat', '<=', beat).execute();
  }

  async #releaseOrphanedLocks(): Promise<void> {
    const alive = this.#db.selectFrom('replicas').select('id');
    await this.#db.deleteFrom('skill_locks').where('holder', 'not in', alive).execute();
  }
}

/** Containers can share a host name and a data folder without seeing each other's processes. */
function pidNamespace(): string {
  return process.platform === 'linux' ? `${hostname()} ${readlinkSync('/proc/self/ns/pid')}` : hostname();
}

export interface ReplicaTables {
  /** `host` identifies the machine and namespace that `pid` belongs to. */
  replicas: { id: string; host: string; pid: number; beat: number };
  /** `wanted` is 1 when another process is waiting for the lock. */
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
