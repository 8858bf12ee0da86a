import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Failure } from '../../src/core/errors.ts';
import { SCALING } from '../../src/sandbox/limits.ts';
import type { HostRequest } from '../../src/sandbox/task.ts';
import {
  CORES,
  isAlive,
  newCall,
  onLinux,
  openHarness,
  times,
  callWithProgress,
  type Harness,
} from './harness.ts';

let h: Harness;
beforeAll(async () => void (h = await openHarness({ maxWorkers: 32 })));
afterAll(() => h.close());

/** Replies to requests only when `count` of them are waiting at the same time. */
function barrier(count: number) {
  const waiting: ((value: string) => void)[] = [];
  return () =>
    new Promise<string>((resolve) => {
      if (waiting.push(resolve) === count) waiting.forEach((release) => release(''));
    });
}

const WAITS = `export async function run({ act }, ctx) {
  if (act) ctx.progress(0, String(process.pid));
  if (act === 'spin') for (;;);
  if (act === 'hang') await new Promise(() => {});
  if (act === 'obey') await new Promise((resolve) => ctx.signal.addEventListener('abort', resolve));
  else if (act !== 'none') await ctx.model('');
  return { pid: process.pid, workdir: ctx.workdir };
}`;
const PID = 'import os\ndef run():\n    return os.getpid()';

test('a pool grows to a worker for each call that waits', async () => {
  const [skill, serve] = [await h.skill(WAITS), barrier(6)];
  const seen = await times(6, () => h.data(skill, {}, { serve }));
  expect(new Set(seen.map(({ pid }) => pid)).size).toBe(6);
});

test('sequential calls share one warm worker', async () => {
  const skill = await h.skill(PID);
  const pid = await h.data(skill);
  for (let n = 0; n < 50; n++) expect(await h.data(skill)).toBe(pid);
});

test.skipIf(!onLinux)('a burst of fast calls does not start a worker per call', async () => {
  const skill = await h.skill(PID);
  expect(new Set(await times(1000, () => h.data(skill))).size).toBeLessThanOrEqual(4 * CORES);
});

test('a caller gets a worker while jobs of the same skill use all cores', async () => {
  const skill = await h.skill('def run(spin):\n    while spin: pass\n    return "served"');
  const calls = Array.from({ length: SCALING.stalledWorkersPerCore * CORES + 1 }, () =>
    newCall({ purpose: 'job' }),
  );
  const jobs = calls.map((call) => h.run(skill, { spin: true }, { call }));
  expect(await h.data(skill, { spin: false })).toBe('served');
  for (const call of calls) call.cancel();
  for (const { failure } of await Promise.all(jobs)) expect(failure.code).toBe('CANCELLED');
});

test.each([
  WAITS,
  'import os\nasync def run(ctx):\n    await ctx.amodel("")\n    return dict(pid=os.getpid(), workdir=ctx.workdir)',
  'import os\ndef run(ctx):\n    ctx.model("")\n    return dict(pid=os.getpid(), workdir=ctx.workdir)',
])('with concurrency, calls share a worker and have their own folders (%#)', async (code) => {
  const [skill, serve] = [await h.skill(code, 'concurrency: 20'), barrier(20)];
  const seen = await times(20, () => h.data(skill, {}, { serve }));
  expect(new Set(seen.map(({ pid }) => pid)).size).toBe(1);
  expect(new Set(seen.map(({ workdir }) => workdir)).size).toBe(20);
});

describe('when one of the calls that share a worker is stopped', () => {
  async function stopBesideNeighbour(act: string) {
    const skill = await h.skill(WAITS, 'concurrency: 4');
    let release!: (value: string) => void;
    const held = new Promise<string>((resolve) => (release = resolve));
    const [first, second] = [callWithProgress(), callWithProgress()];
    const neighbour = h.run(skill, { act: 'wait' }, { call: first.call, serve: () => held });
    await first.reported;
    const stopped = h.run(skill, { act }, { call: second.call });
    const pid = Number(await second.reported);
    second.call.cancel();
    expect((await stopped).failure).toMatchObject({ code: 'CANCELLED', interrupted: true });
    release('');
    return { pid, ...(await neighbour) };
  }

  test('its neighbour finishes, and then the worker is killed', async () => {
    const { pid, data } = await stopBesideNeighbour('hang');
    expect(data.pid).toBe(pid);
    await expect.poll(() => isAlive(pid)).toBe(false);
  });

  test('its neighbour fails if the worker is stuck', async () => {
    const { failure } = await stopBesideNeighbour('spin');
    expect(failure).toMatchObject({ code: 'UNEXPECTED_ERROR', interrupted: true });
  });

  test('its ctx.signal is aborted', async () => {
    const skill = await h.skill(
      `export const run = (_, ctx) => new Promise(() => {
      ctx.signal.onabort = () => console.log('aborted'); ctx.progress(0); });`,
      'concurrency: 2',
    );
    const [neighbour, { call, reported }] = [callWithProgress(), callWithProgress()];
    const results = [h.run(skill, {}, { call: neighbour.call }), h.run(skill, {}, { call })];
    await reported;
    call.cancel();
    await expect.poll(() => h.logs.some(({ msg }) => msg === 'aborted')).toBe(true);
    neighbour.call.cancel();
    await Promise.all(results);
  });
});

test('a timeout stops a busy loop and its children, also while it is being imported', async () => {
  const before = await h.metric('skillhost_worker_kills_total', { reason: 'timeout' });
  const spins = await h.skill(`import subprocess
def run(ctx, spin=False):
    if spin: ctx.progress(0, str(subprocess.Popen(["sleep", "60"]).pid))
    while spin: pass`);
  await h.data(spins);
  const { call, reported } = callWithProgress();
  void reported.then(() => call.cancel(new Failure('TIMEOUT', 'Time is up.')));
  const results = await Promise.all([
    h.run(spins, { spin: true }, { call }),
    h.run(await h.skill('for (;;);'), {}, { timeoutMs: 200 }),
  ]);
  for (const { failure } of results) expect(failure).toMatchObject({ code: 'TIMEOUT', interrupted: true });
  const child = Number(await reported);
  await expect.poll(() => isAlive(child)).toBe(false);
  await expect.poll(() => h.metric('skillhost_worker_kills_total', { reason: 'timeout' })).toBe(before + 2);
});

test('isolation: fresh gives each call a new process, and starts a spare in advance', async () => {
  const skill = await h.skill(
    'console.log("imported"); let calls = 0; export const run = () => [process.pid, ++calls];',
    'isolation: fresh',
  );
  const imports = () => h.logs.filter((line) => line.skill === skill.id && line.msg === 'imported').length;
  await h.data(skill);
  await expect.poll(imports).toBe(2);
  const seen = await times(4, () => h.data(skill));
  expect(new Set(seen.map(([pid]) => pid)).size).toBe(4);
  expect(seen.map(([, calls]) => calls)).toEqual([1, 1, 1, 1]);
});

test('isolation: fresh keeps the temporary files that a spare made while it imported the skill', async () => {
  const skill = await h.skill(
    `import fs from 'node:fs';
    import os from 'node:os';
    const files = [os.tmpdir() + '/a', process.cwd() + '/b'];
    for (const file of files) fs.writeFileSync(file, 'kept');
    console.log('imported');
    export const run = () => files.map((file) => fs.readFileSync(file, 'utf8'));`,
    'isolation: fresh',
  );
  const imports = () => h.logs.filter((line) => line.skill === skill.id && line.msg === 'imported').length;
  await h.data(skill);
  await expect.poll(imports).toBe(2);
  expect(await h.data(skill)).toEqual(['kept', 'kept']);
});

test('a worker that was killed from outside is replaced', async () => {
  const skill = await h.skill(PID);
  const crashes = () => h.metric('skillhost_worker_kills_total', { reason: 'crashed' });
  const [pid, before] = [await h.data(skill), await crashes()];
  process.kill(pid, 'SIGKILL');
  await expect.poll(crashes).toBe(before + 1);
  expect(await h.data(skill)).not.toBe(pid);
});

describe('at the cap', () => {
  let small: Harness;
  beforeAll(async () => void (small = await openHarness({ maxWorkers: 1 })));
  afterAll(() => small.close());

  test('skills share the workers, and no call fails', async () => {
    const skills = await times(5, () => small.skill(PID));
    await times(20, async (n) => {
      await small.data(skills[n % 5]!);
      expect(await small.metric('skillhost_workers')).toBeLessThanOrEqual(1);
    });
  });

  test('a skill under constant load gives up its worker to another', async () => {
    const flooded = await small.skill('import time\ndef run():\n    time.sleep(0.005)');
    await small.data(flooded);
    let floods = true;
    const flood = times(8, async () => {
      while (floods) await small.data(flooded);
    });
    expect(await small.data(await small.skill(PID))).toBeGreaterThan(0);
    floods = false;
    await flood;
  });

  test('waiting for a worker does not count as run time, and a shadow run does not wait', async () => {
    const holder = callWithProgress();
    const holding = small.run(await small.skill(WAITS), { act: 'hang' }, { call: holder.call });
    await holder.reported;
    const [skill, call] = [await small.skill(PID), newCall()];
    expect((await small.run(skill, {}, { purpose: 'shadow' })).failure.code).toBe('OVERLOADED');
    const waiting = small.data(skill, {}, { call });
    await expect.poll(() => small.metric('skillhost_queue_depth')).toBe(1);
    expect(call.startedAt).toBeUndefined();
    holder.call.cancel();
    await Promise.all([holding, waiting]);
    expect(call.startedAt).toBeDefined();
  });

  test('a skill that calls itself does not deadlock', async () => {
    const skill = await small.skill(
      'def run(n, ctx):\n    return n and 1 + ctx.invoke("self", {"n": n - 1})',
    );
    const descend = (input: unknown, call = newCall()): Promise<number> =>
      small.data(skill, input, {
        call,
        serve: (request: HostRequest) => descend((request as any).input, call.child()),
      });
    expect(await times(4, () => descend({ n: 3 }))).toEqual([3, 3, 3, 3]);
    await expect.poll(() => small.metric('skillhost_workers')).toBe(1);
  });
});
