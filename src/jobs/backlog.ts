import { Failure } from '../core/errors.ts';
import { isWithinShare } from '../core/fair-share.ts';
import { groupCommit } from '../db/group-commit.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobRecords } from './records.ts';
import type { JobRow } from './tables.ts';

interface Usage {
  jobs: number;
  bytes: number;
}

type OwnerUsage = Usage & { owner: string };

/**
 * Limits each caller's queued and waiting jobs across all replicas. It estimates them as the database's last count plus the jobs
 * admitted here since then, and recounts before it rejects a job.
 */
export class Backlog {
  readonly #records: JobRecords;
  readonly #limit: number;
  #total: Usage = { jobs: 0, bytes: 0 };
  readonly #byOwner = new Map<string, Usage>();
  readonly #inserting = new Set<OwnerUsage>();
  /** While a count is running: the admitted jobs that it may not see. */
  #uncounted: OwnerUsage[] | undefined;

  constructor(records: JobRecords, limit: number = JOB_LIMITS.backlog) {
    this.#records = records;
    this.#limit = limit;
  }

  /** Counts the queued jobs in the database, and refreshes the estimate and the metrics. */
  readonly count = groupCommit<void, { queued: number; paused: number }>(async () => {
    const uncounted = (this.#uncounted = [...this.#inserting]);
    const rows = await this.#records.reads.backlog().finally(() => (this.#uncounted = undefined));
    this.#total = { jobs: 0, bytes: 0 };
    this.#byOwner.clear();
    for (const usage of rows) this.#add(usage);
    const queued = rows.filter(({ status }) => status === 'queued');
    const sumOf = (key: 'jobs' | 'paused'): number => queued.reduce((sum, row) => sum + row[key], 0);
    const counts = { queued: sumOf('jobs'), paused: sumOf('paused') };
    this.#records.metrics.waiting.set(this.#total.jobs - counts.queued);
    for (const usage of uncounted) this.#add(usage);
    this.#records.metrics.queued.set(counts.queued);
    this.#records.metrics.paused.set(counts.paused);
    return () => counts;
  });

  /** Runs `insert` if the job fits in its caller's share. Otherwise throws `OVERLOADED`. */
  async admit<Result>(
    { owner, size }: Pick<JobRow, 'owner' | 'size'>,
    insert: () => Promise<Result>,
  ): Promise<Result> {
    const job = { owner, jobs: 1, bytes: size };
    if (!this.#fits(job)) await this.count();
    if (!this.#fits(job)) {
      const limit = `at most ${this.#limit} jobs or ${JOB_LIMITS.backlogBytes} bytes`;
      throw new Failure(
        'OVERLOADED',
        `This caller's share of the job backlog is full (${limit}); retry later.`,
      );
    }
    this.#add(job);
    this.#uncounted?.push(job);
    this.#inserting.add(job);
    return insert().finally(() => this.#inserting.delete(job));
  }

  #fits({ owner, bytes }: OwnerUsage): boolean {
    const own = this.#byOwner.get(owner) ?? { jobs: 0, bytes: 0 };
    return (
      isWithinShare(own.jobs, this.#total.jobs, this.#limit) &&
      isWithinShare(own.bytes + bytes, this.#total.bytes + bytes, JOB_LIMITS.backlogBytes)
    );
  }

  #add({ owner, jobs, bytes }: OwnerUsage): void {
    const own = this.#byOwner.get(owner) ?? { jobs: 0, bytes: 0 };
    this.#byOwner.set(owner, own);
    for (const usage of [own, this.#total]) {
      usage.jobs += jobs;
      usage.bytes += bytes;
    }
  }
}
