import { expect, test, vi } from 'vitest';
import { SCALING } from '../../src/sandbox/limits.ts';
import { Autoscaler } from '../../src/sandbox/pool/autoscaler.ts';
import type { PendingTask } from '../../src/sandbox/pool/in-flight.ts';
import type { Worker } from '../../src/sandbox/pool/worker.ts';
import { CORES } from './harness.ts';

const machine = vi.hoisted(() => ({ isBusy: true }));
vi.mock('../../src/sandbox/proc.ts', () => ({ areCoresBusy: () => machine.isBusy, isRunnable: () => false }));

const { otherCallsPerSecond, workersPerCore, startMs } = SCALING.contended;
const CONTENDED = {
  isBusy: true,
  otherCalls: otherCallsPerSecond,
  workers: workersPerCore * CORES,
  sinceStartMs: 50,
};

test.each([
  ['waits while it competes with other skills', {}, false],
  ['still grows slowly then', { sinceStartMs: startMs }, true],
  ['grows at once if it is small', { workers: CONTENDED.workers - 1 }, true],
  ['grows at once if the traffic is its own', { otherCalls: 10 }, true],
  ['grows at once if a core is free', { isBusy: false }, true],
])('a pool of waiting calls %s', (_name, change, grows) => {
  const { isBusy, otherCalls, workers, sinceStartMs } = { ...CONTENDED, ...change };
  const [scaler, nowMs, ownCalls] = [new Autoscaler(CORES), 1000, 2 * otherCallsPerSecond];
  machine.isBusy = isBusy;
  for (let call = 0; call < ownCalls; call++) {
    scaler.recordResult(100, 100, nowMs);
  }
  for (let sample = 0; sample < 20; sample++) scaler.sampleLoad(ownCalls + otherCalls, nowMs);
  const worker = {
    state: 'serving',
    readyMs: nowMs - sinceStartMs,
    tasks: [{}],
    inFlight: { sinceMs: nowMs },
  };
  const pool = Array<Worker>(workers).fill(worker as unknown as Worker);
  expect(scaler.shouldAddWorker(pool, [{ queuedMs: 0 } as PendingTask], nowMs)).toBe(grows);
});
