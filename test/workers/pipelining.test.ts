import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { tempFolder } from '../support/files.ts';
import { isAlive, newCall, openHarness, times, callWithProgress, type Harness } from './harness.ts';

let h: Harness;
beforeAll(async () => void (h = await openHarness()));
afterAll(() => h.close());

const NODE = `import fs from 'node:fs';
  export function run({ n, act, ms, journal }, ctx) {
    fs.appendFileSync(journal, n + '\\n');
    if (act === 'crash') process.exit(7);
    if (act === 'leftover') fs.writeFileSync('leftover', '');
    if (act === 'spin') for (ctx.progress(0, String(process.pid)); ; );
    for (const end = performance.now() + (ms ?? 0); performance.now() < end; );
    return { n, pid: process.pid, leftover: fs.readdirSync('..', { recursive: true }).filter((f) => f.endsWith('leftover')).length };
  }`;
const PYTHON = `import glob, os, time
def run(n, journal, ctx, act=None, ms=0):
    with open(journal, "a") as file: file.write(f"{n}\\n")
    if act == "crash": os._exit(7)
    if act == "leftover": open("leftover", "w").close()
    if act == "spin":
        ctx.progress(0, str(os.getpid()))
        while True: pass
    if ms: time.sleep(ms / 1000)
    return dict(n=n, pid=os.getpid(), leftover=len(glob.glob("../*/leftover")))`;

describe.each([
  ['Node', NODE],
  ['Python', PYTHON],
])('%s', (_language, code) => {
  /** A skill that records each run in a file, warmed up with enough fast calls to be pipelined. */
  async function fastSkill() {
    const folder = tempFolder();
    const skill = await h.skill(code, `permissions: {write: ["${folder}"]}`);
    for (let n = 0; n < 60; n++) await h.data(skill, { n, journal: `${folder}/warm` });
    return {
      run: (n: number, input = {}, options = {}) =>
        h.run(skill, { n, journal: `${folder}/runs`, ...input }, options),
      runs: () =>
        readFileSync(`${folder}/runs`, 'utf8')
          .trim()
          .split('\n')
          .map(Number)
          .sort((a, b) => a - b),
    };
  }
  const upTo = (count: number) => [...Array(count).keys()];

  test('each call runs once and gets its own result, however long the calls before it take', async () => {
    const { run, runs } = await fastSkill();
    // Some take about as long as the others may wait, so that reclaiming races with starting.
    for (let round = 0; round < 10; round++) {
      const results = await times(60, (at) => run(round * 60 + at, at === 1 ? { ms: 16 + round } : {}));
      expect(results.map(({ data }) => data.n - round * 60)).toEqual(upTo(60));
    }
    expect(runs()).toEqual(upTo(600));
  });

  test('no call runs twice when the host is too busy to read the results', async () => {
    const { run, runs } = await fastSkill();
    const results = times(30, (n) => run(n, n === 0 ? { ms: 5 } : {}));
    await new Promise((resolve) => setImmediate(resolve));
    execFileSync('sleep', ['0.1']);
    await results;
    expect(runs()).toEqual(upTo(30));
  });

  test('calls behind a busy loop finish while it still spins, and cancelling it kills its worker', async () => {
    const { run, runs } = await fastSkill();
    const { call, reported } = callWithProgress();
    const spinning = run(0, { act: 'spin' }, { call });
    const others = await times(20, (n) => run(n + 1));
    expect(others.map(({ data }) => data.n - 1)).toEqual(upTo(20));
    const pid = Number(await reported);
    call.cancel();
    expect((await spinning).failure).toMatchObject({ code: 'CANCELLED', interrupted: true });
    await expect.poll(() => isAlive(pid)).toBe(false);
    expect(runs()).toEqual(upTo(21));
  });

  test('a crash fails only one call', async () => {
    const { run, runs } = await fastSkill();
    const results = await times(40, (n) => run(n, n === 3 ? { act: 'crash' } : {}));
    expect(results.flatMap(({ failure }, n) => (failure ? [n] : []))).toEqual([3]);
    expect(results[3].failure).toMatchObject({ code: 'UNEXPECTED_ERROR', interrupted: true });
    expect(results[3].failure.message).toContain('exit code 7');
    expect(runs()).toEqual(upTo(40));
  });

  test('results that a dead worker left in the pipe are read, even if the host writes to it first', async () => {
    const { run, runs } = await fastSkill();
    const call = newCall();
    const results = times(3, (n) => run(n, n === 1 ? { act: 'crash' } : {}, n === 2 ? { call } : {}));
    await new Promise((resolve) => setImmediate(resolve));
    execFileSync('sleep', ['0.2']);
    // The cancellation is written to a closed pipe, before anything has been read from it.
    call.cancel();
    const codes = (await results).map(({ failure }) => failure?.code);
    expect(codes).toEqual([undefined, 'UNEXPECTED_ERROR', 'CANCELLED']);
    expect(runs().filter((n) => n < 2)).toEqual([0, 1]);
  });

  test("a call cannot find an earlier call's files", async () => {
    const { run, runs } = await fastSkill();
    const results = await times(40, (n) => run(n, n % 4 === 0 ? { act: 'leftover' } : {}));
    expect(results.map(({ data }) => data.leftover)).toEqual(upTo(40).map((n) => (n % 4 === 0 ? 1 : 0)));
    expect(runs()).toEqual(upTo(40));
  });

  test('a call that is cancelled while it waits never runs, and does not affect the others', async () => {
    const { run, runs } = await fastSkill();
    const call = newCall();
    const results = times(3, (n) => run(n, {}, n === 1 ? { call } : {}));
    call.cancel();
    expect((await results).map(({ failure }) => failure?.code)).toEqual([undefined, 'CANCELLED', undefined]);
    expect(runs()).toEqual([0, 2]);
  });
});

describe.each([
  [
    'Node',
    `export async function run({ n, requests }, ctx) {
      const replies = [];
      for (let at = 0; at < requests; at++) replies.push(await ctx.model(n + '.' + at));
      return replies;
    }`,
  ],
  ['Python', 'def run(n, requests, ctx):\n    return [ctx.model(f"{n}.{at}") for at in range(requests)]'],
])('%s, with requests to the host', (_language, code) => {
  test('a call that is sent with a reply runs once, even if the call before it goes on waiting', async () => {
    const skill = await h.skill(code);
    const asked: string[] = [];
    // A second request is answered only when every other call has been, so none may be stuck behind it.
    let release = () => {};
    const released = new Promise<void>((resolve) => (release = resolve));
    const serve = async ({ messages }: any) => {
      asked.push(messages);
      if (asked.filter((text) => text.endsWith('.0')).length === 200) release();
      if (messages.endsWith('.1')) await released;
      return `reply ${messages}`;
    };
    const textsOf = (n: number) => (n === 60 || n === 120 ? [`${n}.0`, `${n}.1`] : [`${n}.0`]);
    const results = await times(200, (n) => h.data(skill, { n, requests: textsOf(n).length }, { serve }));
    expect(results).toEqual(results.map((_, n) => textsOf(n).map((text) => `reply ${text}`)));
    expect(asked.sort()).toEqual(results.flatMap((_, n) => textsOf(n)).sort());
  });
});
