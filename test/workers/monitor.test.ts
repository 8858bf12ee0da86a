import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { monotonicMs } from '../../src/guest/clock.ts';
import { MONITORING } from '../../src/sandbox/limits.ts';
import { type MonitoredWorker, MonitorSchedule, ResourceMonitor } from '../../src/sandbox/pool/monitor.ts';
import { CORES } from './harness.ts';

// Other programs on the machine must not set off the check of all workers.
vi.mock('node:os', async (original) => ({ ...(await original<object>()), freemem: () => 2 ** 32 }));
beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout'] }));
afterEach(() => void vi.useRealTimers());

/** Records its checks instead of reading a process's state. */
class RecordingMonitor extends ResourceMonitor {
  readonly checks: string[] = [];

  constructor(tasks: object[], sinceMs = monotonicMs()) {
    const inFlight = { tasks, waiting: 0, sinceMs };
    const worker = { inFlight, finishedTasks: 0, root: '/missing', program: { slots: 1 } };
    super(worker as unknown as MonitoredWorker, () => {});
  }

  override checkProcesses(threads: string): undefined {
    this.checks.push(threads);
  }

  override measureSharedMemory(): void {}
}

test.each([20, 2000])(
  'a round checks the same number of workers when %i are idle, and each in turn',
  (count) => {
    const schedule = new MonitorSchedule(CORES);
    const monitors = Array.from({ length: count }, () => new RecordingMonitor([]));
    for (const monitor of monitors) {
      schedule.add(monitor);
      schedule.markBusy(monitor);
    }
    vi.runAllTimers();
    schedule.checkIdle(monotonicMs());
    expect(monitors.flatMap(({ checks }) => checks)).toHaveLength(MONITORING.idle);
    for (let round = 1; round < count / MONITORING.idle; round++) schedule.checkIdle(monotonicMs());
    expect(monitors.every(({ checks }) => checks[0] === 'all')).toBe(true);
  },
);

test.each([
  ['has computed all the time', { openRequests: 0, waitedMs: 0 }, ['all', 'main', 'main', 'main']],
  ['still waits for the service', { openRequests: 1, waitedMs: -1 }, ['all', 'main', 'main', 'main']],
  ['has only just had its reply', { openRequests: 0, waitedMs: 1990 }, ['main', 'main', 'main', 'all']],
])('the checks of a 2 s old call that %s', (_name, task, expected) => {
  const startMs = monotonicMs();
  const monitor = new RecordingMonitor([task], startMs);
  for (let round = 0; round < MONITORING.pollsPerFullCheck; round++) monitor.poll(startMs + 2000);
  expect(monitor.checks).toEqual(expected);
});
