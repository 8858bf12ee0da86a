import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { CALL_LIMITS, TEXT_LIMITS } from '../../src/sandbox/limits.ts';
import { isAlive, newCall, onLinux, openHarness, type Harness } from './harness.ts';

let h: Harness;
beforeAll(async () => void (h = await openHarness()));
afterAll(() => h.close());

const js = (body: string) => `import fs from 'node:fs'; import cp from 'node:child_process';
  export async function run({ withinLimits }, ctx) { if (withinLimits) return 'fine'; ${body} }`;
const py = (body: string) =>
  `import os, subprocess, time\ndef run(withinLimits=False):\n    if withinLimits: return "fine"\n    ${body}`;
const FOREVER = 'await new Promise(() => {});';
const OVER_FOLDER = CALL_LIMITS.folderBytes + 1;

async function expectExceeded(code: string, manifest: string, message: RegExp) {
  const skill = await h.skill(code, manifest);
  const { failure } = await h.run(skill);
  expect(failure?.body).toMatchObject({ code: 'RESOURCE_EXCEEDED', message: expect.stringMatching(message) });
  expect(await h.data(skill, { withinLimits: true })).toBe('fine');
}

describe.skipIf(!onLinux)('memory', () => {
  test.each([
    ['buffers', js(`globalThis.held = Buffer.alloc(150e6, 1); ${FOREVER}`)],
    ['the heap', js('for (const held = []; ; ) held.push(new Array(1e5).fill(1.5));')],
    ['a peak that ends before the result is sent', py('return len(b"x" * 200_000_000)')],
    ['one impossible allocation', py('bytearray(1 << 50)')],
    ['a child', py('os.fork() or (b"x" * 150_000_000, time.sleep(60))\n    time.sleep(60)')],
  ])('%s', (_name, code) => expectExceeded(code, 'memory: 64MB', /memory limit of 64 MB/));

  test("V8's heap is limited too, so that it collects garbage in time", async () => {
    const code = 'import v8 from "node:v8"; export const run = () => v8.getHeapStatistics().heap_size_limit;';
    expect(await h.data(await h.skill(code, 'memory: 160MB'))).toBeLessThanOrEqual(160 * 2 ** 20);
  });

  test('garbage does not count', async () => {
    const churns = js(`const held = [];
      for (let n = 0; n < 600; n++) held[n % 60] = new Array(1e5).fill(n + 0.5);
      return 'fine';`);
    expect(await h.data(await h.skill(churns, 'memory: 160MB'))).toBe('fine');
  });

  test('processes', () =>
    expectExceeded(
      py('[subprocess.Popen(["sleep", "60"]) for _ in range(80)]\n    time.sleep(60)'),
      '',
      /64 processes/,
    ));
});

test.each([
  [
    'a folder, while the call runs',
    js(`fs.writeFileSync('a', ''); fs.truncateSync('a', ${OVER_FOLDER}); ${FOREVER}`),
    /folder/,
  ],
  ['a folder, at the end', py(`open("a", "w").truncate(${OVER_FOLDER})`), /folder/],
  ['a Node result', js(`return 'x'.repeat(${CALL_LIMITS.resultBytes});`), /result exceeded its limit/],
  ['a Python result', py(`return "x" * ${CALL_LIMITS.resultBytes}`), /result exceeded its limit/],
  ['prints', js('for (;;) console.log("x".repeat(1e5));'), /log output/],
  ["a child's prints", py('os.system("yes")'), /log output/],
])('%s', (_name, code, message) => expectExceeded(code, '', message));

test('open requests', async () => {
  const code = js('await Promise.all(Array.from({ length: 2000 }, () => ctx.model("")));');
  const { failure } = await h.run(await h.skill(code), {}, { serve: () => new Promise(() => {}) });
  expect(failure.body).toMatchObject({
    code: 'RESOURCE_EXCEEDED',
    message: expect.stringContaining('requests open'),
  });
});

test('long output below the limit is truncated in the log, and the call succeeds', async () => {
  const call = newCall();
  await h.data(await h.skill(py('print("x" * 100_000 + "\\n" + "line\\n" * 50_000)')), {}, { call });
  const lines = h.logs.filter(({ id }) => id === call.id).map(({ msg }) => msg);
  expect(lines[0]).toHaveLength(TEXT_LIMITS.lineLength);
  expect(lines.slice(TEXT_LIMITS.loggedLines)).toEqual(['Further output is not logged.']);
});

test('a long message is truncated, and frequent progress reports are throttled', async () => {
  let reports = 0;
  const code = js('for (let n = 0; n < 5000; n++) ctx.progress(n / 5000); throw new Error("x".repeat(1e6));');
  const { failure } = await h.run(await h.skill(code), {}, { onEvent: () => reports++ });
  expect(failure.message).toHaveLength(TEXT_LIMITS.messageLength);
  expect(reports).toBeGreaterThanOrEqual(TEXT_LIMITS.progressReports);
  expect(reports).toBeLessThan(2 * TEXT_LIMITS.progressReports);
});

test.each([
  ['text', js(`fs.writeSync(3, 'hello\\n'); ${FOREVER}`)],
  ['an endless frame', py('while True: os.write(3, b"x" * 1_000_000)')],
  ['a folder outside its own', py('os.write(3, b\'done 1 {"used": "../.."}\\n\')\n    time.sleep(60)')],
])('a handler that writes %s to the channel fails only its own call', async (_name, code) => {
  const skill = await h.skill(code);
  expect((await h.run(skill)).failure).toMatchObject({ code: 'UNEXPECTED_ERROR', interrupted: true });
  expect(await h.data(skill, { withinLimits: true })).toBe('fine');
});

describe.skipIf(!inject('canConfine'))('processes', () => {
  test.each([
    js('return +cp.execSync("sleep 60 >/dev/null 2>&1 & echo $!");'),
    py('return subprocess.Popen(["sleep", "60"], start_new_session=True).pid'),
  ])('none is left behind (%#)', async (code) => {
    const pid = await h.data(await h.skill(code));
    await expect.poll(() => isAlive(pid)).toBe(false);
  });

  test('multiprocessing works without /dev/shm, call after call', async () => {
    const skill = await h.skill(`import concurrent.futures, multiprocessing
def square(n): return n * n
def add(total, queue):
    with total.get_lock(): total.value += 1
    queue.put("added")
def run():
    fork = multiprocessing.get_context()
    with fork.Pool(2) as pool: squares = pool.map(square, [1, 2, 3])
    with concurrent.futures.ProcessPoolExecutor(2, fork) as executor: squares += executor.map(square, [4])
    total, queue = fork.Value("i", 0), fork.Queue()
    child = fork.Process(target=add, args=(total, queue))
    child.start()
    said = queue.get()
    child.join()
    return [squares, total.value, said]`);
    for (let n = 0; n < 2; n++) expect(await h.data(skill)).toEqual([[1, 4, 9, 16], 1, 'added']);
  });
});

test("numpy's threads do not grow with the machine's cores", async () => {
  const skill = await h.skill('import os\ndef run():\n    return os.environ["OPENBLAS_NUM_THREADS"]');
  expect(await h.data(skill)).toBe('4');
});
