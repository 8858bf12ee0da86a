import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { ConfinementUnavailableError, createLauncher } from '../../src/sandbox/confine/launcher.ts';
import { systemPaths } from '../../src/sandbox/confine/system-paths.ts';
import { Runtimes } from '../../src/sandbox/dependencies/runtimes.ts';
import type { Launcher, LaunchOptions } from '../../src/sandbox/launch.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { isRunning } from './support.ts';

const canConfine = inject('canConfine');
const runDir = tempFolder();

function shell(script: string, more: Partial<LaunchOptions> = {}): LaunchOptions {
  const limits = { memoryBytes: 2 ** 29, fileBytes: 2 ** 20 };
  const env = { PATH: '/usr/bin:/bin' };
  return {
    command: '/bin/sh',
    args: ['-c', script],
    env,
    cwd: runDir,
    read: [],
    write: [],
    sockets: false,
    ...limits,
    ...more,
  };
}

async function run(launcher: Launcher, launch: LaunchOptions) {
  const { output, channel, exited } = await launcher.launch(launch);
  const [stdout, stderr, sent] = await Promise.all([...output, channel].map((stream) => text(stream)));
  return { stdout: stdout!.trim(), stderr: stderr!.trim(), sent: sent!.trim(), ...(await exited) };
}

async function startProcessTree(launcher: Launcher) {
  const launched = await launcher.launch(shell('sleep 300 & echo $! $PPID; wait'));
  const [line] = await once(createInterface(launched.output[0]!), 'line');
  const [child, parent] = line.split(' ').map(Number);
  return { ...launched, child, parent };
}

for (const confine of [true, false])
  describe.skipIf(confine && !canConfine)(confine ? 'confined' : 'unconfined', () => {
    let launcher: Launcher;
    beforeAll(async () => void (launcher = await createLauncher({ confine, runDir })));
    afterAll(() => launcher.close());

    test('a process gets three streams, an empty stdin and only the given environment', async () => {
      const result = await run(launcher, shell('cat; echo "out$HOME"; echo err >&2; echo sent >&3; exit 7'));
      expect(result).toEqual({ stdout: 'out', stderr: 'err', sent: 'sent', code: 7, signal: null });
    });

    test('launching a missing command fails', async () => {
      await expect(launcher.launch(shell('', { command: join(runDir, 'absent') }))).rejects.toThrow('ENOENT');
    });

    test('killing a process also kills the children that keep its output open', async () => {
      const tree = await startProcessTree(launcher);
      const closed = once(tree.output[0]!, 'close');
      tree.kill();
      expect(await tree.exited).toEqual({ code: null, signal: 'SIGKILL' });
      await closed;
    });

    test('when a process exits, its children are killed', async () => {
      expect(await run(launcher, shell('sleep 300 & echo left'))).toMatchObject({ stdout: 'left', code: 0 });
    });
  });

// The oldest ABI, the last without truncation rules, the last without signal scoping, and this kernel's.
describe.skipIf(!canConfine).each([1, 2, 5, undefined])('with Landlock ABI %s', (highestAbi) => {
  let launcher: Launcher;
  let python: (code: string, more?: Partial<LaunchOptions>) => ReturnType<typeof run>;
  beforeAll(async () => {
    launcher = await createLauncher({ confine: true, runDir, highestAbi });
    const { command, read } = await new Runtimes({ dataDir: runDir, env: process.env }).base('python');
    python = (code, more) =>
      run(
        launcher,
        shell('', { ...more, command, args: ['-c', code], read: [...read, ...(more?.read ?? [])] }),
      );
  });
  afterAll(() => launcher.close());

  test('a read-only file cannot be truncated', async () => {
    const cwd = writeFiles(tempFolder(), { file: 'whole' });
    for (const code of ['truncate("file", 0)', 'open("file", os.O_RDONLY | os.O_TRUNC)'])
      expect((await python(`import os; os.${code}`, { cwd, read: [cwd] })).stderr).toContain(
        'PermissionError',
      );
    expect(readFileSync(join(cwd, 'file'), 'utf8')).toBe('whole');
  });

  test('a process can signal only its own children', async () => {
    const outsider = spawn('sleep', ['300']);
    onTestFinished(() => void outsider.kill());
    const own =
      'import subprocess as s; child = s.Popen(["sleep", "300"]); child.kill(); print(child.wait())';
    expect((await python(own)).stdout).toBe('-9');
    expect((await python(`import os; os.kill(${outsider.pid}, 9)`)).stderr).toContain('PermissionError');
    expect(isRunning(outsider.pid!)).toBe(true);
  });
});

describe.skipIf(!canConfine)('the confined launcher', () => {
  let launcher: Launcher;
  beforeAll(async () => void (launcher = await createLauncher({ confine: true, runDir })));
  afterAll(() => launcher.close());

  test('leaks no capabilities or file descriptors', async () => {
    const { pid, kill } = await launcher.launch(shell('', { command: '/bin/sleep', args: ['300'] }));
    onTestFinished(kill);
    expect(readFileSync(`/proc/${pid}/status`, 'utf8')).toMatch(
      /CapPrm:\s0+\nCapEff:\s0+\n.*NoNewPrivs:\s1/s,
    );
    await expect.poll(() => readdirSync(`/proc/${pid}/fd`)).toEqual(['0', '1', '2', '3']);
  });

  test('enforces the file size rlimit', async () => {
    const cwd = tempFolder();
    const { signal } = await run(
      launcher,
      shell('exec head -c 9000000 /dev/zero > big', { cwd, write: [cwd] }),
    );
    expect(signal).toBe('SIGXFSZ');
  });

  test('a granted path that was replaced by a symbolic link grants nothing', async () => {
    const cwd = writeFiles(tempFolder(), { 'real/file': 'text' });
    symlinkSync('real', join(cwd, 'link'));
    const readThrough = (name: string) =>
      run(launcher, shell('cat real/file', { cwd, granted: { read: [join(cwd, name)], write: [] } }));
    expect((await readThrough('real')).stdout).toBe('text');
    expect((await readThrough('link')).stderr).toContain('Permission denied');
  });

  test("a worker's folder that was replaced by a symbolic link grants nothing", async () => {
    const cwd = writeFiles(tempFolder(), { 'real/file': 'text' });
    symlinkSync('real', join(cwd, 'link'));
    const { stderr } = await run(launcher, shell('cat real/file', { cwd, write: [join(cwd, 'link')] }));
    expect(stderr).toContain('Permission denied');
  });

  test('concurrent launches each get their own streams', async () => {
    const numbers = Array.from({ length: 60 }, (_, index) => String(index));
    const results = await Promise.all(numbers.map((number) => run(launcher, shell(`echo ${number} >&3`))));
    expect(results.map(({ sent }) => sent)).toEqual(numbers);
  });

  test('if the supervisor is killed, its workers are killed and the next launch works', async () => {
    const tree = await startProcessTree(launcher);
    process.kill(tree.parent, 'SIGKILL');
    expect((await tree.exited).signal).toBe('SIGKILL');
    await expect.poll(() => isRunning(tree.child)).toBe(false);
    expect((await run(launcher, shell('echo again'))).stdout).toBe('again');
  });

  test('a hidden folder inside a system folder is excluded, but its siblings are not', async () => {
    const [hidden, neighbour] = readdirSync('/usr/share', { withFileTypes: true })
      .filter((entry) => entry.isDirectory())
      .map(({ name }) => join('/usr/share', name));
    const paths = systemPaths([hidden!]);
    expect(paths).toContain(neighbour);
    expect(paths.filter((path) => `${hidden}/`.startsWith(`${path}/`))).toEqual([]);
  });
});

test('createLauncher throws if the test launch fails', async () => {
  await expect(createLauncher({ confine: true, runDir: join(runDir, 'absent') })).rejects.toThrow(
    ConfinementUnavailableError,
  );
});

test.each([
  [
    ['/bin/node', '/bin/skillhost', 'serve', '--skills', 'my skills'],
    "/bin/skillhost serve --skills 'my skills'",
  ],
  [['/bin/node', '/app/dist/cli.js', 'run', 'x'], '/bin/node /app/dist/cli.js run x'],
])('the error suggests the same command with the sandbox off', (argv, command) => {
  expect(new ConfinementUnavailableError('no Landlock', argv).message).toContain(
    `\n  ${command} --sandbox off\n`,
  );
});
