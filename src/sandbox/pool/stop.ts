import { Failure } from '../../core/errors.ts';
import { WORKER_LIMITS } from '../limits.ts';
import type { KillReason } from '../metrics.ts';
import { afterDrain } from './drain.ts';
import type { Job } from './job.ts';
import type { Worker } from './worker.ts';

/** Stops one job, and harms the worker's other jobs only if it has left them no way to finish. */
export function stopJob(worker: Worker, job: Job, reason: Failure): void {
  if (job.stopped) return;
  job.stopped = reason;
  worker.link!.queue('cancel', job.number, null);
  worker.link!.flush();
  const why = killReason(reason);

  const enforce = (): void => {
    if (job.holder !== worker || !worker.jobs.includes(job)) return;
    // Jobs that wait behind it are about to be taken back. Until then, one of them could start at any moment.
    if (worker.lineup.waiting > 0) return void afterDrain(1, enforce);
    worker.retire(why);
    if (worker.state === 'killed') setTimeout(() => job.interrupt(reason), WORKER_LIMITS.exitWaitMs).unref();
    else {
      job.interrupt(reason);
      afterDrain(WORKER_LIMITS.hearMs, killIfDeaf).unref();
    }
  };
  const killIfDeaf = (): void => {
    if (job.heard) return;
    const message = 'Another call blocked the worker that this one shared, and both were stopped.';
    worker.kill(why, new Failure('UNEXPECTED_ERROR', message));
  };
  afterDrain(WORKER_LIMITS.stopGraceMs, enforce);
}

function killReason({ code }: Failure): KillReason {
  if (code === 'TIMEOUT') return 'timeout';
  return code === 'RESOURCE_EXCEEDED' ? 'output' : 'cancelled';
}
