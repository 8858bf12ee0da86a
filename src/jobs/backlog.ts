import { Failure } from '../core/errors.ts';
import { inGroups } from '../store/group-commit.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobParts } from './parts.ts';

interface Load {
  jobs: number;
  bytes: number;
}

/** Bounds the jobs that wait. It adds its own to the store's last count, and counts again before it refuses. */
export class Backlog {
  readonly #parts: JobParts;
  readonly #limit: number;
  #estimate: Load = { jobs: 0, bytes: 0 };
  /** Running totals, of what was admitted and of what has since reached the store or failed to. */
  readonly #admitted: Load = { jobs: 0, bytes: 0 };
  readonly #settled: Load = { jobs: 0, bytes: 0 };

  constructor(parts: JobParts) {
    this.#parts = parts;
    this.#limit = parts.backlog ?? JOB_LIMITS.backlog;
  }

  /** Asks the store, and gives the number of jobs that wait there. */
  readonly count = inGroups<void, number>(async () => {
    const settled = { ...this.#settled };
    const { jobs, bytes } = await this.#parts.reads.backlog();
    this.#estimate = {
      jobs: jobs + this.#admitted.jobs - settled.jobs,
      bytes: bytes + this.#admitted.bytes - settled.bytes,
    };
    this.#parts.metrics.queued.set(jobs);
    return () => jobs;
  });

  /** Runs `insert` if there is room for a job of this size. */
  async admit<Result>(bytes: number, insert: () => Promise<Result>): Promise<Result> {
    if (!this.#fits(bytes)) await this.count();
    if (!this.#fits(bytes)) {
      const limit = `${this.#limit} jobs or ${JOB_LIMITS.backlogBytes} bytes`;
      throw new Failure('OVERLOADED', `The backlog of jobs is full; it holds ${limit}.`);
    }
    add(this.#estimate, bytes);
    add(this.#admitted, bytes);
    return insert().finally(() => add(this.#settled, bytes));
  }

  #fits(bytes: number): boolean {
    return this.#estimate.jobs < this.#limit && this.#estimate.bytes + bytes <= JOB_LIMITS.backlogBytes;
  }
}

function add(load: Load, bytes: number): void {
  load.jobs++;
  load.bytes += bytes;
}
