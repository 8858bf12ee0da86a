import { expect, onTestFinished, test } from 'vitest';
import { MB } from '../../src/core/units.ts';
import { CAPACITY, SCALING } from '../../src/sandbox/limits.ts';
import type { SandboxOptions } from '../../src/sandbox/sandbox.ts';
import { isAlive, onLinux, openHarness, times } from './harness.ts';

async function open(options: Partial<SandboxOptions> = {}) {
  const h = await openHarness(options);
  onTestFinished(() => h.close());
  return h;
}

const PID = 'import os\ndef run():\n    return os.getpid()';

test.skipIf(!onLinux)('with little memory, large workers take turns and no call fails', async () => {
  const roomMb = 350;
  const h = await open({ maxMemory: (process.memoryUsage.rss() / MB + roomMb) / CAPACITY.memoryShare });
  const skills = await times(5, () => h.skill(`held = b"x" * ${100 * MB}\n${PID}`));
  const pids: number[] = [];
  for (const skill of skills) pids.push(await h.data(skill));
  await expect.poll(() => pids.filter(isAlive).length).toBeLessThanOrEqual(3);
  await times(15, async (n) => {
    await h.data(skills[n % 5]!);
    expect(await h.metric('skillhost_workers')).toBeLessThanOrEqual(3);
  });
  expect(await h.metric('skillhost_worker_memory_bytes')).toBeGreaterThan(100 * MB);
  expect(await h.metric('skillhost_worker_kills_total')).toBe(
    await h.metric('skillhost_worker_kills_total', { reason: 'evicted' }),
  );
});

test('a little-used worker is evicted before a much-used one that has been idle slightly longer', async () => {
  const h = await open({ maxWorkers: 2 });
  const [popular, rare] = [await h.skill(PID), await h.skill(PID)];
  const rarePid = await h.data(rare);
  const pids = new Set<number>();
  for (let n = 0; n < 400; n++) pids.add(await h.data(popular));
  await h.data(rare);
  await h.data(await h.skill(PID));
  expect([...pids, rarePid].map(isAlive)).toEqual([true, false]);
});

test.skipIf(!onLinux)('a worker that grows while it is idle is killed', async () => {
  const h = await open();
  const code =
    'export const run = () => void setTimeout(() => (globalThis.held = Buffer.alloc(100e6, 1)), 100);';
  await h.data(await h.skill(code, 'memory: 64MB'));
  await expect.poll(() => h.metric('skillhost_worker_kills_total', { reason: 'memory' })).toBe(1);
});

test('the log suggests concurrency once, for a skill that mostly waits', async () => {
  const h = await open();
  const skill = await h.skill('def run(ctx):\n    ctx.model("")');
  const suggestions = () => h.logs.filter(({ msg }) => msg.includes('`concurrency: 64`'));
  const waiting: ((value: string) => void)[] = [];
  const count = SCALING.suggestConcurrencyAt + 2;
  const serve = () =>
    new Promise<string>(
      (resolve) => waiting.push(resolve) === count && waiting.forEach((release) => release('')),
    );
  await times(count, () => h.data(skill, {}, { serve }));
  expect(suggestions()).toMatchObject([{ skill: skill.id, level: 40 }]);
});

test('an idle worker is kept only for idleSeconds', async () => {
  const h = await open({ idleSeconds: 1 });
  await h.data(await h.skill(PID));
  await expect.poll(() => h.metric('skillhost_worker_kills_total', { reason: 'idle' })).toBe(1);
});
