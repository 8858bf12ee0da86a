import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { agentCaller } from '../../src/core/call.ts';
import type { LeaseTask, WorkerLease } from '../../src/sandbox/pool/lease.ts';
import type { Skill } from '../../src/skill/skill.ts';
import { callWithProgress, isAlive, newCall, openHarness, times, type Harness } from './harness.ts';

let h: Harness;
beforeAll(async () => void (h = await openHarness()));
afterAll(() => h.close());

const NODE = `import fs from 'node:fs';
  let count = 0;
  export function run({ act }, ctx) {
    if (act === 'crash') process.exit(7);
    if (act === 'hang') return new Promise(() => ctx.progress(0));
    if (act === 'copy') fs.copyFileSync('in', 'out'), ctx.keep('out');
    return { pid: process.pid, count: ++count };
  }`;
const PYTHON = `import os
count = 0
def run():
    global count
    count += 1
    return dict(pid=os.getpid(), count=count)`;

async function acquire(skill: Skill, harness = h, call = newCall()): Promise<WorkerLease> {
  const lease = await harness.sandbox.acquire({ skill, role: 'handler', call });
  onTestFinished(() => lease.release());
  return lease;
}

/** Resolves to the task's result, or to `{failure}`. */
function run(lease: WorkerLease, input = {}, options: Partial<LeaseTask> = {}): Promise<any> {
  const serve = () => Promise.resolve(null);
  return lease.run({ call: newCall(), input, serve, ...options }).catch((failure) => ({ failure }));
}

async function openWithCap(maxWorkers: number): Promise<Harness> {
  const harness = await openHarness({ maxWorkers });
  onTestFinished(() => harness.close());
  return harness;
}

test.each([
  ['Node', NODE],
  ['Python', PYTHON],
])('%s tasks run in order in one process, which no pool or other lease uses', async (_language, code) => {
  const skill = await h.skill(code);
  const [lease, other] = await Promise.all([acquire(skill), acquire(skill)]);
  const results = await times(20, () => run(lease));
  const { pid } = results[0].data;
  expect(results.map(({ data }) => data)).toEqual(results.map((_, n) => ({ pid, count: n + 1 })));
  expect((await run(other)).data.count).toBe(1);
  expect((await h.data(skill)).count).toBe(1);

  await lease.release();
  expect(isAlive(pid)).toBe(false);
  expect(await lease.ended).toBe('released');
  expect((await run(lease)).failure).toMatchObject({ code: 'UNAVAILABLE', interrupted: false });
});

test('a task can have input and output files', async () => {
  const content = Buffer.from('text');
  const lease = await acquire(await h.skill(NODE));
  const { outputFiles } = await run(lease, { act: 'copy' }, { files: [{ path: 'in', content }] });
  expect(outputFiles).toEqual([{ path: 'out', content }]);
});

test('a crash ends the lease, and the worker is not replaced', async () => {
  const lease = await acquire(await h.skill(NODE));
  const [crashed, queued] = await Promise.all([run(lease, { act: 'crash' }), run(lease)]);
  expect(crashed.failure).toMatchObject({ code: 'UNEXPECTED_ERROR', interrupted: true });
  expect(queued.failure).toMatchObject({ code: 'UNAVAILABLE', interrupted: false });
  expect(await lease.ended).toBe('crashed');
});

test('cancelling a queued task affects no other, and release cancels the running one', async () => {
  const lease = await acquire(await h.skill(NODE));
  const [{ call, reported }, queuedCall] = [callWithProgress(), newCall()];
  const [running, queued] = [run(lease, { act: 'hang' }, { call }), run(lease, {}, { call: queuedCall })];
  await reported;
  queuedCall.cancel();
  expect((await queued).failure).toMatchObject({ code: 'CANCELLED', interrupted: false });
  await lease.release();
  expect((await running).failure).toMatchObject({ message: 'The worker was released.', interrupted: true });
});

test('a timeout kills the leased worker', async () => {
  const lease = await acquire(await h.skill(NODE));
  const call = newCall();
  call.setTimeout(50);
  expect((await run(lease, { act: 'hang' }, { call })).failure.code).toBe('TIMEOUT');
  expect(await lease.ended).toBe('timeout');
});

test('a call without effects cannot use a worker that was leased with effects', async () => {
  const lease = await acquire(await h.skill(NODE));
  const { failure } = await run(lease, {}, { call: newCall({ effectsAllowed: false }) });
  expect(failure.code).toBe('PERMISSION_DENIED');
});

test('leased workers are not evicted, and leave room for pools', async () => {
  const small = await openWithCap(4);
  const skill = await small.skill(PYTHON);
  const leases = await times(3, () => acquire(skill, small));
  await expect(acquire(skill, small)).rejects.toMatchObject({ code: 'OVERLOADED' });
  for (let n = 0; n < 2; n++) await small.data(await small.skill(PYTHON));
  expect(await small.metric('skillhost_worker_kills_total', { reason: 'evicted' })).toBe(1);
  for (const lease of leases) expect((await run(lease)).data.count).toBe(1);
});

test('at the cap, a lease waits for a busy worker, and the wait can be cancelled', async () => {
  const small = await openWithCap(1);
  const skill = await small.skill(NODE);
  const { call, reported } = callWithProgress();
  const busy = small.run(skill, { act: 'hang' }, { call });
  await reported;
  const impatient = newCall();
  const cancelled = acquire(skill, small, impatient);
  impatient.cancel();
  await expect(cancelled).rejects.toMatchObject({ code: 'CANCELLED' });
  await expect(acquire(skill, small, newCall({ purpose: 'shadow' }))).rejects.toMatchObject({
    code: 'OVERLOADED',
  });

  const waiting = acquire(skill, small);
  call.cancel();
  await busy;
  expect((await run(await waiting)).data.count).toBe(1);
});

test('closing the sandbox ends its leases', async () => {
  const closing = await openHarness();
  const skill = await closing.skill(PYTHON);
  const lease = await acquire(skill, closing);
  await closing.close();
  expect(await lease.ended).toBe('shutdown');
  await expect(acquire(skill, closing)).rejects.toMatchObject({ code: 'UNAVAILABLE' });
});

test("one caller's leases leave room for another's", async () => {
  const small = await openWithCap(5);
  const skill = await small.skill(PYTHON);
  const as = (name: string) => acquire(skill, small, newCall({ caller: agentCaller(name) }));
  for (let n = 0; n < 3; n++) await as('greedy');
  await expect(as('greedy')).rejects.toMatchObject({ code: 'OVERLOADED' });
  expect((await run(await as('modest'))).data.count).toBe(1);
});
