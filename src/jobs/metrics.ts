import { Counter, Gauge, Histogram, type Registry } from 'prom-client';

export class JobMetrics {
  readonly finished: Counter<'status'>;
  readonly interrupted: Counter;
  readonly queued: Gauge;
  readonly running: Gauge;
  readonly wait: Histogram;

  constructor(metrics: Registry) {
    const named = (name: string, help: string) => ({ name: `skillhost_${name}`, help, registers: [metrics] });
    this.finished = new Counter({ ...named('jobs_total', 'Jobs that ended.'), labelNames: ['status'] });
    for (const status of ['succeeded', 'failed', 'cancelled']) this.finished.inc({ status }, 0);
    this.interrupted = new Counter(named('jobs_interrupted_total', 'Jobs whose process stopped under them.'));
    this.queued = new Gauge(named('jobs_queued', 'Jobs that wait, on all replicas together.'));
    this.running = new Gauge(named('jobs_running', 'Jobs that this process is running.'));
    this.wait = new Histogram({
      ...named('job_wait_seconds', 'Time from accepting a job to running it.'),
      buckets: [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600],
    });
  }
}
