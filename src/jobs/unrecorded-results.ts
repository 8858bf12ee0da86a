import { LRUCache } from 'lru-cache';
import { STORE_LIMITS } from '../db/limits.ts';
import { JOB_LIMITS } from './limits.ts';

interface Result {
  owner: string;
  text: string;
  bytes: number;
  /** When a job finished, on the clock of `performance.now()`, until its result is first read. */
  unreadSince?: number;
}

/** The results of `record: false` skills, by job id. They never leave this process. */
export class UnrecordedResults {
  /** Each caller's total size, and its ids from the oldest. */
  readonly #byOwner = new Map<string, { bytes: number; ids: Set<string> }>();
  #bytes = 0;
  readonly #results = new LRUCache<string, Result>({
    ttl: JOB_LIMITS.unrecordedResultsMs,
    ttlAutopurge: true,
    dispose: ({ owner, bytes }, id) => {
      const own = this.#byOwner.get(owner)!;
      own.ids.delete(id);
      own.bytes -= bytes;
      this.#bytes -= bytes;
      if (own.ids.size === 0) this.#byOwner.delete(owner);
    },
  });

  /** Above the size limit, it evicts the oldest results of the caller that holds the most. */
  add({ id, owner }: { id: string; owner: string }, text: string, { isJob }: { isJob: boolean }): void {
    const bytes = Buffer.byteLength(text) + STORE_LIMITS.rowOverheadBytes;
    this.#results.set(id, { owner, text, bytes, unreadSince: isJob ? performance.now() : undefined });
    const own = this.#byOwner.get(owner) ?? { bytes: 0, ids: new Set<string>() };
    this.#byOwner.set(owner, own);
    own.ids.add(id);
    own.bytes += bytes;
    this.#bytes += bytes;
    while (this.#bytes > JOB_LIMITS.unrecordedResultsBytes) {
      const largest = [...this.#byOwner.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a));
      this.#results.delete(largest.ids.values().next().value!);
    }
  }

  read(id: string): string | undefined {
    const result = this.#results.get(id);
    if (result) result.unreadSince = undefined;
    return result?.text;
  }

  /** Whether a job that finished after `time` has a result that nobody has read. */
  hasUnread(time: number): boolean {
    return this.#results.find(({ unreadSince = -Infinity }) => unreadSince > time) !== undefined;
  }
}
