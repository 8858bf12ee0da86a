import { expect, test } from 'vitest';
import { Scheduler } from '../../src/jobs/scheduler.ts';

function schedulerOf(workers: number) {
  const started: string[] = [];
  const running = new Map<string, (runMs?: number) => void>();
  const scheduler = new Scheduler(async ({ id }, release) => {
    started.push(id);
    await new Promise<void>((resolve) =>
      running.set(id, (runMs) => (running.delete(id), release(runMs), resolve())),
    );
  }, workers);
  const add = (skill: string, count: number, sharing = 1, owner = 'api') =>
    Array.from({ length: count }, (_, at) =>
      scheduler.add({ id: `${owner === 'api' ? '' : `${owner}:`}${skill}${at}`, owner, skill, sharing }),
    );
  return { scheduler, started, running, add, end: (id: string, runMs = 1000) => running.get(id)!(runMs) };
}

test('skills are served round-robin, so a long queue does not delay another skill', () => {
  const { started, add, end } = schedulerOf(1);
  add('a', 100);
  add('b', 2);
  for (let count = 0; count < 5; count++) end(started.at(-1)!);
  expect(started).toEqual(['a0', 'a1', 'b0', 'a2', 'b1', 'a3']);
});

test('long jobs leave capacity for the first job of other skills', () => {
  const { scheduler, running, started, add, end } = schedulerOf(16);
  add('a', 100);
  expect([running.size, scheduler.waitingQueues]).toEqual([12, [{ owner: 'api', skill: 'a' }]]);
  for (const skill of 'bcdef') add(skill, 2);
  expect(started.slice(12)).toEqual(['b0', 'c0', 'd0', 'e0']);
  end('a0');
  expect(started.slice(16)).toEqual(['f0']);
});

test('jobs that share a worker, or are known to be fast, count as a fraction of one', () => {
  const shared = schedulerOf(2);
  shared.add('a', 100, 8);
  expect(shared.running.size).toBe(9);

  const quick = schedulerOf(2);
  quick.add('a', 100);
  expect(quick.running.size).toBe(2);
  quick.end('a0', 0.1);
  expect(quick.running.size).toBe(5);
});

test('a queue of allow_parallel: false jobs neither uses up capacity nor blocks the broker', async () => {
  const { scheduler, started, add } = schedulerOf(2);
  await Promise.all(add('a', 100, 0));
  add('b', 1);
  expect(started).toEqual(['a0', 'b0']);
  expect(scheduler.waitingQueues).toEqual([{ owner: 'api', skill: 'a' }]);
});

test('a duplicate, removed or late job is not started', async () => {
  const { scheduler, started, add, end } = schedulerOf(1);
  const added = [...add('a', 4), ...add('a', 4)];
  scheduler.remove('a1');
  end('a0');
  const stopped = scheduler.stop();
  added.push(...add('b', 1));
  end('a2');
  await Promise.all([stopped, ...added]);
  expect(started).toEqual(['a0', 'a2']);
});

test('freed workers go to the caller that has the fewest, however many skills the other uses', () => {
  const { running, add, end } = schedulerOf(8);
  for (const skill of 'abc') add(skill, 100, 1, 'bob');
  add('a', 100, 1, 'ann');
  for (let count = 0; count < 20; count++) end([...running.keys()][0]!);
  const ann = [...running.keys()].filter((id) => id.startsWith('ann')).length;
  expect([ann, running.size - ann]).toEqual([3, 3]);
});

test('callers take turns at a skill with allow_parallel: false', () => {
  const { started, running, add, end } = schedulerOf(4);
  add('a', 100, 0, 'bob');
  add('a', 1, 0, 'ann');
  end('bob:a0');
  end('bob:a1');
  expect([started, running.size]).toEqual([['bob:a0', 'bob:a1', 'ann:a0'], 1]);
});

test('a caller that has other running jobs gets its turn at such a skill too', () => {
  const { started, add, end } = schedulerOf(4);
  add('long', 1, 1, 'ann');
  for (const owner of ['bob', 'cy', 'ann']) add('a', 100, 0, owner);
  for (let count = 0; count < 6; count++) end(started.at(-1)!);
  expect(started.slice(2)).toEqual(['bob:a1', 'cy:a0', 'ann:a0', 'bob:a2', 'cy:a1', 'ann:a1']);
});
