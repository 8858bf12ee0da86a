import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { WORKER_LIMITS } from '../../src/sandbox/limits.ts';
import { isAlive, newCall, openHarness, callWithProgress, type Harness } from './harness.ts';

// The host's clock can be advanced. Its timers, and the workers, stay real.
const clock = vi.hoisted(() => ({ aheadMs: 0 }));
vi.mock('../../src/guest/clock.ts', () => ({
  monotonicMs: () => Number(process.hrtime.bigint()) / 1e6 + clock.aheadMs,
}));

let h: Harness;
beforeAll(async () => void (h = await openHarness({ maxWorkers: 1 })));
afterAll(() => h.close());

const CODE = `export const run = ({ hang }, ctx) => (hang ? new Promise(() => ctx.progress(0)) : process.pid);`;

test('a call that waits too long for a worker gets OVERLOADED, and a job keeps waiting', async () => {
  const skill = await h.skill(CODE);
  const holder = callWithProgress();
  const holding = h.run(skill, { hang: true }, { call: holder.call });
  await holder.reported;
  const [plain, durable] = [h.run(skill), h.data(skill, {}, { purpose: 'job' })];
  await expect.poll(() => h.metric('skillhost_queue_depth')).toBe(2);
  clock.aheadMs += WORKER_LIMITS.queueWaitMs;
  expect((await plain).failure).toMatchObject({ code: 'OVERLOADED', interrupted: false });
  holder.call.cancel();
  await holding;
  expect(await durable).toBeGreaterThan(0);
});

test('an idle worker is killed after an hour, and the next call starts another', async () => {
  const skill = await h.skill(CODE);
  const pid = await h.data(skill);
  clock.aheadMs += WORKER_LIMITS.idleMs;
  await expect.poll(() => h.metric('skillhost_worker_kills_total', { reason: 'idle' })).toBe(1);
  expect(isAlive(pid)).toBe(false);
  expect(await h.data(skill)).not.toBe(pid);
});

test('a lease that is never released ends when its worker has been idle too long', async () => {
  const lease = await h.sandbox.acquire({ skill: await h.skill(CODE), role: 'handler', call: newCall() });
  clock.aheadMs += WORKER_LIMITS.shortIdleMs;
  expect(await lease.ended).toBe('idle');
});
