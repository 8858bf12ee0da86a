import type { JobReads, JobState } from '../store/jobs/reads.ts';
import { JOB_LIMITS } from './limits.ts';
import { TOPICS, type JobParts } from './parts.ts';

/** Reads the job's row. */
type Look = () => Promise<JobState | undefined>;

export interface WatchOptions {
  topics: string[];
  /** On the clock of `performance.now()`. */
  until?: number;
  signal?: AbortSignal;
}

/** Tells those who wait on a job when to look at it again. */
export class Watch {
  readonly #wakers = new Map<string, Set<(topic?: string) => void>>();
  readonly #reads: JobReads;
  #ended = false;

  constructor({ store, reads }: JobParts) {
    this.#reads = reads;
    for (const topic of [TOPICS.status, TOPICS.event])
      store.signals.on(topic, (id) => this.#wakers.get(id)?.forEach((wake) => wake(topic)));
  }

  /** Yields at once, after each signal, and now and then without one. No change is missed between two looks. */
  async *looks(id: string, { topics, until = Infinity, signal }: WatchOptions): AsyncGenerator<Look> {
    let changed: boolean;
    let resume: (() => void) | undefined;
    const wake = (topic?: string): void => {
      if (topic !== undefined && !topics.includes(topic)) return;
      changed = true;
      resume?.();
    };
    const onAbort = (): void => wake();
    const wakers = this.#wakers.get(id) ?? new Set();
    this.#wakers.set(id, wakers.add(wake));
    signal?.addEventListener('abort', onAbort);
    try {
      for (;;) {
        changed = false;
        // A look that began before the end may have missed the job's last change.
        const isLast = this.#ended;
        yield () => this.#reads.byId(id);
        const leftMs = until - performance.now();
        if (leftMs <= 0 || isLast || signal?.aborted) return;
        if (changed) continue;
        const timer = setTimeout(wake, Math.min(leftMs, JOB_LIMITS.pollMs));
        await new Promise<void>((resolve) => (resume = resolve));
        clearTimeout(timer);
      }
    } finally {
      signal?.removeEventListener('abort', onAbort);
      wakers.delete(wake);
      if (wakers.size === 0) this.#wakers.delete(id);
    }
  }

  /** Everyone gets a last look. */
  end(): void {
    this.#ended = true;
    for (const wakers of this.#wakers.values()) for (const wake of wakers) wake();
  }
}
