import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { agentCaller, type CallEvent } from '../../src/core/call.ts';
import { CALL_LIMITS } from '../../src/sandbox/limits.ts';
import { codeSkill } from '../support/files.ts';
import { bearer, startService } from '../support/service.ts';
import { newCall, openHarness, times, type Harness } from './harness.ts';

let h: Harness;
beforeAll(async () => void (h = await openHarness()));
afterAll(() => h.close());

const [a, b] = [agentCaller('a'), agentCaller('b')];

test("a module variable and HOME keep one agent's data from another, unless the skill is shared", async () => {
  const node = `import fs from 'node:fs';
    let first;
    export function run({ value }) {
      fs.appendFileSync(process.env.HOME + '/cache', value);
      return { first: (first ??= value), file: fs.readFileSync(process.env.HOME + '/cache', 'utf8') };
    }`;
  const python = `import pathlib
seen = []
def run(value):
    seen.append(value)
    with open(pathlib.Path.home() / "cache", "a") as file: file.write(value)
    return dict(first=seen[0], file=(pathlib.Path.home() / "cache").read_text())`;
  const service = await startService({
    skills: {
      ...codeSkill('node', node),
      ...codeSkill('python', python),
      ...codeSkill('shared', node, 'isolation: shared'),
    },
  });
  onTestFinished(() => service.close());
  const keys: Record<string, string> = {};
  for (const name of ['a', 'b'])
    keys[name] = (
      await service.admin('PUT', `/v1/agents/${name}`, { skills: { node: '*', python: '*', shared: '*' } })
    ).body.key;
  const call = async (id: string, value: string) =>
    (await service.invoke(id, { value }, bearer(keys[value]!))).data;

  for (const id of ['node', 'python']) {
    await call(id, 'a');
    expect(await call(id, 'b')).toEqual({ first: 'b', file: 'b' });
    expect(await call(id, 'a')).toEqual({ first: 'a', file: 'aa' });
  }
  await call('shared', 'a');
  expect(await call('shared', 'b')).toEqual({ first: 'a', file: 'ab' });
});

describe('HOME', () => {
  const CODE = `import os, time
def run(name, size, sleep, repeat=False):
    while True:
        open(os.path.expanduser(f"~/{name}{time.time()}"), "w").truncate(size)
        time.sleep(sleep)
        if not repeat: return os.getpid()`;

  test('leftovers fail no call, and a worker with too many is replaced', async () => {
    const skill = await h.skill(CODE);
    const input = { name: 'left', size: (CALL_LIMITS.folderBytes * 5) / 8, sleep: 0.2 };
    const first = await h.data(skill, input);
    await h.data(skill, input);
    await expect.poll(() => h.data(skill, { ...input, size: 0 })).not.toBe(first);
  });

  test('one call cannot fill it', async () => {
    const input = { name: 'big', size: CALL_LIMITS.folderBytes / 4, sleep: 0.02, repeat: true };
    expect((await h.run(await h.skill(CODE), input)).failure.code).toBe('RESOURCE_EXCEEDED');
  });
});

test.each([
  [
    'a timer',
    `let wake;
    export async function run({ first }, ctx) {
      if (first) return void new Promise((resolve) => (wake = resolve)).then(() => { console.log('late'); ctx.log('late'); });
      wake();
      await new Promise((resolve) => setTimeout(resolve));
      console.log('own');
    }`,
  ],
  [
    'a thread',
    `import concurrent.futures, threading
wake, pool, threads = threading.Event(), concurrent.futures.ThreadPoolExecutor(1), []
def run(first, ctx):
    if first:
        pool.submit(int).result()
        threads.append(threading.Thread(target=lambda: (wake.wait(), print("late"), ctx.log("late"))))
        return threads[0].start()
    wake.set()
    threads[0].join()
    pool.submit(print, "own").result()`,
  ],
])('a line that %s logs after its call has ended is not put down to another call', async (_name, code) => {
  const skill = await h.skill(code, 'isolation: shared');
  await h.data(skill, { first: true }, { caller: a });
  const events: CallEvent[] = [];
  const call = newCall({ caller: b, onEvent: (event) => events.push(event) });
  await h.data(skill, { first: false }, { call });
  expect(events.map(({ message }) => message)).toEqual(['own']);
  const late = h.logs.filter((line) => line.skill === skill.id && line.msg === 'late');
  expect(late.map(({ id }) => id)).toEqual([undefined, undefined]);
});

describe('fair shares', () => {
  const WAITS = 'def run(ctx):\n    ctx.model("")';

  test('a caller whose calls hang leaves workers for the others', async () => {
    const small = await openHarness({ maxWorkers: 4 });
    onTestFinished(() => small.close());
    const skills = await times(2, () => small.skill(WAITS));
    let running = 0;
    const serve = () => new Promise<never>(() => running++);
    void times(20, (n) => small.run(skills[n % 2]!, {}, { caller: b, serve }));
    await expect.poll(() => running).toBe(3);
    await small.data(skills[0]!, {}, { caller: a, serve: async () => '' });
    expect(running).toBe(3);
  });

  test('callers take turns in the queue of a shared skill', async () => {
    const small = await openHarness({ maxWorkers: 1 });
    onTestFinished(() => small.close());
    const skill = await small.skill(WAITS, 'isolation: shared');
    const order: string[] = [];
    await Promise.all(
      [b, b, b, b, a, a].map((caller) =>
        small.data(skill, {}, { caller, serve: async () => String(order.push(caller.agent!)) }),
      ),
    );
    expect(order.join('')).toBe('bababb');
  });
});
