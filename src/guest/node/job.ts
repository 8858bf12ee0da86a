import { AsyncLocalStorage } from 'node:async_hooks';
import type { RunFrame } from '../protocol.ts';

/** One call, while the worker has it. */
export interface Job {
  readonly number: number;
  readonly order: RunFrame;
  readonly workdir: string;
  startedMs: number;
  keep?: Set<string>;
  aborter?: AbortController;
}

export const running = new Map<number, Job>();

/** The job that started the code now running, which may be a timer that has outlived it. */
export const origin = new AsyncLocalStorage<Job>();

/** The running job that the code now running works for. */
export function currentJob(): Job | undefined {
  const job = origin.getStore();
  if (job && running.has(job.number)) return job;
  // A queue or client that the module made during an earlier call now works for this one.
  return running.size === 1 ? running.values().next().value : undefined;
}
