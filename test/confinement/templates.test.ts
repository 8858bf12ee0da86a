import { mkdirSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { createLauncher } from '../../src/sandbox/confine/launcher.ts';
import { Runtimes } from '../../src/sandbox/dependencies/runtimes.ts';
import type { Launcher, LaunchOptions } from '../../src/sandbox/launch.ts';
import { builtFile } from '../../src/core/files.ts';
import { baseTemplate } from '../../src/sandbox/program/python.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { ATTEMPT, isRunning } from './support.ts';

const DENIED = { refused: 'EACCES' };
const FORBIDDEN = { refused: 'EPERM' };
const canConfine = inject('canConfine');
const runDir = tempFolder();
const outside = writeFiles(tempFolder(), { file: 'private' });

/** Evaluates each line on its channel, and answers in JSON. */
const EVALUATOR = `
import json, os, subprocess, sys
from attempt import attempt
for line in open(3, closefd=False):
    os.write(3, json.dumps(eval(line)).encode() + b"\\n")`;

/** Packages whose state a fork would share with its siblings, or lose. */
const UNSAFE: Record<string, [code: string, reason: string]> = {
  thread: [
    'import threading\nthreading.Thread(target=time.sleep, args=[300], daemon=True).start()',
    'starts a thread',
  ],
  home: ['CACHE = os.path.expanduser("~/.cache")', 'reads HOME'],
  temporary: ['FOLDER = os.getenv("TMPDIR")', 'reads TMPDIR'],
  folder: ['HERE = os.path.abspath(".")', 'reads the working directory'],
  descriptor: ['DATA = open(__file__)', 'keeps a file or socket open'],
  memory: ['import mmap\nSHARED = mmap.mmap(-1, 4096)', 'maps shared memory'],
  child: ['import subprocess\nCHILD = subprocess.Popen(["/bin/sleep", "300"])', 'starts a process'],
  generator: ['import random\nGENERATOR = random.Random()', 'creates a random generator'],
  identifier: ['import uuid\nID = uuid.uuid4()', 'reads random bytes'],
  seeded: ['import random\nrandom.seed(1)', 'reads or seeds `random`'],
  banner: ['print("hello")', 'prints'],
  writer: ['open("state", "w").close()', 'writes a file'],
  broken: ['raise ValueError', 'raises ValueError'],
};

/** It takes long enough to be worth a template, and records which process imported it. */
const pythonPackage = (code = '') => `import os, time\ntime.sleep(0.005)\nIMPORTER = os.getpid()\n${code}\n`;

const code = writeFiles(tempFolder(), {
  'main.py': EVALUATOR,
  'attempt.py': ATTEMPT.python,
  'heavy.py': pythonPackage(),
  'curious.py': pythonPackage(`from attempt import attempt
RESULTS = [attempt(action, target) for action, target in __import__("json").loads(os.environ["ATTEMPTS"])]`),
  'hangs.py': 'import time\ntime.sleep(300)',
  'greedy.py': 'import time\nDATA = b"x" * (100 << 20)\ntime.sleep(300)',
  ...Object.fromEntries(
    Object.entries(UNSAFE).map(([name, [body]]) => [`${name}_package.py`, pythonPackage(body)]),
  ),
});

let count = 0;
const newFolder = (parent = runDir) => {
  const folder = join(parent, `f${++count}`);
  mkdirSync(folder);
  return folder;
};

function useLauncher(confine: boolean, highestAbi?: number) {
  const context = { launcher: undefined as unknown as Launcher, notices: [] as string[], fork, skill };
  let python: { command: string; read: string[] };
  beforeAll(async () => {
    const log = { info: (message: unknown) => void context.notices.push(String(message)) };
    context.launcher = await createLauncher({ confine, runDir, highestAbi, log });
    python = await new Runtimes({ dataDir: runDir, env: process.env }).base('python');
  });
  afterAll(() => context.launcher.close());

  async function fork(more: Partial<LaunchOptions> = {}, parent?: string) {
    const cwd = newFolder(parent);
    const template = baseTemplate(confine)!;
    const launched = await context.launcher.launch({
      command: python.command,
      args: [join(code, 'main.py')],
      cwd,
      read: [...python.read, code, builtFile('guest')],
      write: [cwd],
      sockets: false,
      memoryBytes: 2 ** 29,
      fileBytes: 2 ** 20,
      template,
      ...more,
      env: { ...template.env, HOME: cwd, TMPDIR: cwd, PYTHONPATH: code, ...more.env },
    });
    onTestFinished(async () => void (launched.kill(), await launched.exited));
    const lines = createInterface(launched.channel.on('error', () => {}))[Symbol.asyncIterator]();
    const evaluate = async (expression: string) => {
      launched.channel.write(`${expression}\n`);
      return JSON.parse((await lines.next()).value ?? '"exited"');
    };
    return {
      ...launched,
      cwd,
      evaluate,
      attempt: (action: string, target: unknown) =>
        evaluate(`attempt("${action}", ${JSON.stringify(target)})`),
      /** The process that imported a module before this one started, or null. */
      importerOf: (name: string) => evaluate(`getattr(sys.modules.get("${name}"), "IMPORTER", None)`),
    };
  }

  /** Returns a function that starts one worker of a skill with these imports. */
  function skill(modules: string[], more: Partial<LaunchOptions> = {}, options = {}) {
    const preload = { imports: modules.map((name) => [name]), folder: newFolder(), eager: true, ...options };
    return () => fork({ ...more, template: { ...baseTemplate(confine)!, preload } }, preload.folder);
  }
  return context;
}

// The oldest ABI, the last without signal scoping, and this kernel's.
describe.skipIf(!canConfine).each([1, 5, undefined])('with Landlock ABI %s', (highestAbi) => {
  const context = useLauncher(true, highestAbi);

  test.each([[[]], [['heavy']]])(
    'a fork holding %j cannot reach its sibling or its template',
    async (modules) => {
      const start = modules.length > 0 ? context.skill(modules) : context.fork;
      const [worker, sibling] = [await start(), await start()];
      const templates = context.launcher.helperPids();
      expect(readFileSync(`/proc/${worker.pid}/cmdline`, 'utf8')).toContain('template.py');
      if (modules.length > 0) expect(templates).toContain(await worker.importerOf('heavy'));

      expect(await sibling.attempt('write', 'note')).toEqual({ value: null });
      for (const path of [join(sibling.cwd, 'note'), join(outside, 'file')])
        for (const action of ['read', 'write', 'truncate', 'remove'])
          expect(await worker.attempt(action, path), `${action} ${path}`).toEqual(DENIED);
      expect(await worker.attempt('write', '../planted')).toEqual(DENIED);
      expect(await worker.attempt('listen', 0)).toEqual(DENIED);
      for (const pid of [sibling.pid, process.pid, ...templates]) {
        expect(await worker.attempt('signal', pid)).toEqual(FORBIDDEN);
        expect(await worker.attempt('renice', pid)).toEqual(FORBIDDEN);
        for (const file of ['mem', 'environ', 'cmdline', 'fd/3'])
          expect(await worker.attempt('read', `/proc/${pid}/${file}`), file).toEqual(DENIED);
      }
    },
  );

  test("a package is imported with only its skill's permissions", async () => {
    const other = await context.fork();
    const attempts = [
      ['read', join(outside, 'file')],
      ['list', other.cwd],
      ['list', runDir],
      ['write', join(code, 'heavy.py')],
      ['read', `/proc/${process.pid}/cmdline`],
      ['listen', 0],
    ];
    const signals = [other.pid, ...context.launcher.helperPids()].map((pid) => ['signal', pid]);
    const env = { ATTEMPTS: JSON.stringify([...attempts, ...signals]) };
    const worker = await context.skill(['curious'], { env })();
    expect(await worker.evaluate('sys.modules["curious"].RESULTS')).toEqual([
      ...attempts.map(() => DENIED),
      ...signals.map(() => FORBIDDEN),
    ]);
  });

  test('a fork can signal its own child, also after its template has exited', async () => {
    const worker = await context.skill(['heavy'])();
    const template = await worker.importerOf('heavy');
    process.kill(template, 'SIGKILL');
    await expect.poll(() => context.launcher.helperPids()).not.toContain(template);
    expect(
      await worker.evaluate('[(child := subprocess.Popen(["/bin/sleep", "300"])).kill(), child.wait()][1]'),
    ).toBe(-9);
  });
});

describe.skipIf(!canConfine)('a confined fork', () => {
  const context = useLauncher(true);

  test('has no capabilities, only its own descriptors, and its own kernel limits', async () => {
    const worker = await context.skill(['heavy'])();
    await worker.evaluate('0');
    const proc = `/proc/${worker.pid}`;
    expect(readFileSync(`${proc}/status`, 'utf8')).toMatch(/CapPrm:\s0+\nCapEff:\s0+\n.*NoNewPrivs:\s1/s);
    expect(readdirSync(`${proc}/fd`)).toEqual(['0', '1', '2', '3']);
    expect(readFileSync(`${proc}/limits`, 'utf8')).toMatch(/Max file size\s+2097152\s+2097152/);
    const template = `/proc/${await worker.importerOf('heavy')}`;
    for (const fd of [1, 2, 3])
      expect(readlinkSync(`${template}/fd/${fd}`)).not.toBe(readlinkSync(`${proc}/fd/${fd}`));
  });

  test("inherits nothing of an earlier fork's launch, not even in freed memory", async () => {
    const secret = `secret-${'abcdefgh'.repeat(40)}`;
    // The pattern does not match its own text.
    const search =
      `any(__import__("re").search(b"secret-(abcdefgh){30}", os.pread(memory, end - start, start))
      for memory in [os.open("/proc/self/mem", os.O_RDONLY)] for line in open("/proc/self/maps") if " rw-p " in line
      for start, end in [[int(at, 16) for at in line.split()[0].split("-")]])`.replaceAll('\n', ' ');
    expect(await (await context.fork({ env: { TOKEN: secret } })).evaluate(search)).toBe(true);
    // The first of these was forked ahead.
    for (const worker of [await context.fork(), await context.fork()])
      expect(await worker.evaluate(search)).toBe(false);
  });

  test('gets its own grants and sockets, and can read its own folder in /proc', async () => {
    const granted = await context.fork({ granted: { read: [outside], write: [] }, sockets: true });
    expect(await granted.attempt('read', join(outside, 'file'))).toEqual({ value: 'private' });
    expect(await granted.attempt('listen', 0)).toEqual({ value: null });
    expect((await granted.attempt('read', '/proc/self/status')).value).toContain(`Pid:\t${granted.pid}`);
    expect(await (await context.fork()).attempt('read', join(outside, 'file'))).toEqual(DENIED);
  });

  test('adopts orphans, and its descendants cannot leave its group', async () => {
    const worker = await context.fork();
    const orphan = await worker.evaluate(
      'int(subprocess.check_output("sleep 300 >/dev/null & echo $!", shell=True, start_new_session=True))',
    );
    expect(readFileSync(`/proc/${orphan}/status`, 'utf8')).toContain(`PPid:\t${worker.pid}\n`);
    worker.kill();
    await expect.poll(() => isRunning(orphan)).toBe(false);
  });

  test.each(Object.entries(UNSAFE))(
    'the %s package is not preloaded, but those before it are',
    async (name, [, reason]) => {
      const worker = await context.skill(['heavy', `${name}_package`])();
      expect(await worker.importerOf('heavy')).toBeGreaterThan(1);
      expect(await worker.importerOf(`${name}_package`)).toBeNull();
      expect(context.notices.at(-1)).toContain(`${name}_package ${reason}`);
    },
  );

  test('a package that hangs does not keep a worker from starting', async () => {
    expect(await (await context.skill(['hangs'], {}, { waitMs: 1 })()).importerOf('hangs')).toBeNull();
  });

  test("a template that exceeds its skill's memory limit is killed", async () => {
    await context.skill(['greedy'], { memoryBytes: 50 << 20 })();
    await expect.poll(() => context.notices).toContain('The imports of greedy are not preloaded: it exited.');
  });
});

for (const confine of [true, false])
  describe.skipIf(confine ? !canConfine : process.platform !== 'linux')(
    confine ? 'confined' : 'unconfined',
    () => {
      const context = useLauncher(confine);

      test('forks share one import, but not their state, folders, random numbers or fate', async () => {
        const start = context.skill(['absent_package', 'heavy']);
        const [first, second] = await Promise.all([start(), start()]);
        expect(context.launcher.helperPids()).toContain(await first.importerOf('heavy'));
        expect(await second.importerOf('heavy')).toBe(await first.importerOf('heavy'));
        await first.evaluate('setattr(sys.modules["heavy"], "IMPORTER", 0)');
        expect(await (await start()).importerOf('heavy')).toBeGreaterThan(1);
        const folders = '[os.getcwd(), os.environ["HOME"], __import__("tempfile").gettempdir()]';
        expect(await second.evaluate(folders)).toEqual([second.cwd, second.cwd, second.cwd]);
        const draw = '__import__("random").random()';
        expect(await first.evaluate(draw)).not.toBe(await second.evaluate(draw));
        await first.evaluate('sys.exit(7)');
        expect(await first.exited).toEqual({ code: 7, signal: null });
        expect(await second.evaluate('1 + 1')).toBe(2);
      });

      test("a warm skill's template starts with its second worker, if the imports are slow", async () => {
        writeFiles(code, { 'slow.py': pythonPackage('time.sleep(0.03)') });
        const start = context.skill(['slow'], {}, { eager: false });
        expect(await (await start()).importerOf('slow')).toBeNull();
        expect(await (await start()).importerOf('slow')).toBeGreaterThan(1);
      });

      test('templates that are killed are replaced', async () => {
        const start = context.skill(['heavy']);
        const before = await (await start()).importerOf('heavy');
        for (const pid of context.launcher.helperPids().slice(1)) process.kill(pid, 'SIGKILL');
        await expect.poll(() => context.launcher.helperPids()).toHaveLength(1);
        const after = await (await start()).importerOf('heavy');
        expect([after > 1, after === before]).toEqual([true, false]);
      });

      test('a launch works, and the cause is logged, if no template can start', async () => {
        const worker = await context.fork({ template: { env: { PYTHONHOME: join(runDir, 'absent') } } });
        expect(await worker.evaluate('1 + 1')).toBe(2);
        expect(context.notices.at(-1)).toContain('their template failed');
      });

      test('no template or fork outlives the supervisor', async () => {
        const worker = await context.skill(['heavy'])();
        await worker.evaluate('0');
        const [supervisor] = context.launcher.helperPids();
        const children = readFileSync(`/proc/${supervisor}/task/${supervisor}/children`, 'utf8')
          .match(/\d+/g)!
          .map(Number);
        expect(children).toEqual(
          expect.arrayContaining([worker.pid, ...context.launcher.helperPids().slice(1)]),
        );
        process.kill(supervisor!, 'SIGKILL');
        await expect.poll(() => children.filter(isRunning)).toEqual([]);
      });
    },
  );
