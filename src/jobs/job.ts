import type { CallEvent } from '../core/call.ts';
import type { Outcome, StepReport } from '../core/outcome.ts';

/** A stored call, as `GET /v1/invocations/{id}` returns it. */
export type Job = PendingJob | FinishedJob;

interface Times {
  /** ISO 8601. */
  created_at: string;
  started_at?: string;
}

export interface PendingJob extends Times {
  id: string;
  skill: string;
  version: string;
  status: 'queued' | 'running' | 'waiting';
  /** Set on a job that will not start until an operator resumes it. */
  paused?: true;
  progress?: { fraction: number; message?: string };
  steps?: StepReport[];
  /** The oldest of the approvals that it waits for. */
  approval?: ApprovalLink;
}

export interface ApprovalLink {
  id: string;
  /** The approval's page in the console. */
  url: string;
  expires_at: string;
}

/** A job in a list, without its result. */
export interface JobSummary extends Times, Pick<PendingJob, 'id' | 'skill' | 'version' | 'paused'> {
  caller: string;
  status: Job['status'];
  finished_at?: string;
}

export type FinishedJob = Outcome &
  Times & { status: 'succeeded' | 'failed' | 'cancelled'; finished_at: string };

/** An event on a job's stream. `seq` increases within a job, and `result` is always last. */
export type JobEvent =
  (CallEvent & { seq: number }) | { type: 'status'; job: PendingJob } | { type: 'result'; job: FinishedJob };

export function isJob(result: Outcome | Job): result is Job {
  return 'status' in result;
}

export function isFinished(job: Job): job is FinishedJob {
  return 'finished_at' in job;
}

export function toIsoString(timeMs: number): string {
  return new Date(timeMs).toISOString();
}
