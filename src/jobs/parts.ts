import type { Pipeline } from '../invoke/pipeline.ts';
import type { VersionKeeper } from '../registry/view.ts';
import type { JobReads } from '../store/jobs/reads.ts';
import type { JobWrites } from '../store/jobs/writes.ts';
import type { KeptFiles } from '../store/kept-files.ts';
import type { Replica } from '../store/replicas/replica.ts';
import type { SkillLocks } from '../store/replicas/skill-locks.ts';
import type { Store } from '../store/store.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import type { JobMetrics } from './metrics.ts';
import type { Results } from './results.ts';

export interface DispatcherOptions {
  store: Store;
  replica: Replica;
  locks: SkillLocks;
  pipeline: Pipeline;
  versions: VersionKeeper;
  keptFiles: KeptFiles;
  telemetry: Telemetry;
  /** With it, BullMQ carries the jobs. */
  databaseUrl?: string;
  /** `api` accepts jobs and leaves them to other processes. */
  role?: 'all' | 'api' | 'worker';
  concurrency?: number;
  backlog?: number;
}

/** What the pieces of this folder share. */
export interface JobParts extends DispatcherOptions {
  reads: JobReads;
  writes: JobWrites;
  results: Results;
  metrics: JobMetrics;
}

/** Signals. The subject of each is a job's id. */
export const TOPICS = { status: 'job-status', event: 'job-event', cancel: 'job-cancel' } as const;
