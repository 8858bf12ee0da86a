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

async function startFamily(launcher: Launcher) {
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

    test('a process gets its three streams, an empty input and only the environment given', async () => {
      const result = await run(launcher, shell('cat; echo "out$HOME"; echo err >&2; echo sent >&3; exit 7'));
      expect(result).toEqual({ stdout: 'out', stderr: 'err', sent: 'sent', code: 7, signal: null });
    });

    test('a command that does not exist is refused', async () => {
      await expect(launcher.launch(shell('', { command: join(runDir, 'absent') }))).rejects.toThrow('ENOENT');
    });

    test('killing it ends its children, which held its output open', async () => {
      const family = await startFamily(launcher);
      const closed = once(family.output[0]!, 'close');
      family.kill();
      expect(await family.exited).toEqual({ code: null, signal: 'SIGKILL' });
      await closed;
    });

    test('when it exits, its children go too', async () => {
      expect(await run(launcher, shell('sleep 300 & echo left'))).toMatchObject({ stdout: 'left', code: 0 });
    });
  });

// The oldest version, the last before truncation was covered, the last before signals were, and this kernel's.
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

  test('a file that may only be read cannot be emptied', async () => {
    const cwd = writeFiles(tempFolder(), { file: 'whole' });
    for (const code of ['truncate("file", 0)', 'open("file", os.O_RDONLY | os.O_TRUNC)'])
      expect((await python(`import os; os.${code}`, { cwd, read: [cwd] })).stderr).toContain(
        'PermissionError',
      );
    expect(readFileSync(join(cwd, 'file'), 'utf8')).toBe('whole');
  });

  test("signals reach a process's own children and no one else", async () => {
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

  test('passes on no capability and no descriptor of its own', async () => {
    const { pid, kill } = await launcher.launch(shell('', { command: '/bin/sleep', args: ['300'] }));
    onTestFinished(kill);
    expect(readFileSync(`/proc/${pid}/status`, 'utf8')).toMatch(
      /CapPrm:\s0+\nCapEff:\s0+\n.*NoNewPrivs:\s1/s,
    );
    await expect.poll(() => readdirSync(`/proc/${pid}/fd`)).toEqual(['0', '1', '2', '3']);
  });

  test('stops a file that outruns the monitor', async () => {
    const cwd = tempFolder();
    const { signal } = await run(
      launcher,
      shell('exec head -c 9000000 /dev/zero > big', { cwd, write: [cwd] }),
    );
    expect(signal).toBe('SIGXFSZ');
  });

  test('a grant that has become a link gives nothing', async () => {
    const cwd = writeFiles(tempFolder(), { 'real/file': 'text' });
    symlinkSync('real', join(cwd, 'link'));
    const readThrough = (name: string) =>
      run(launcher, shell('cat real/file', { cwd, granted: { read: [join(cwd, name)], write: [] } }));
    expect((await readThrough('real')).stdout).toBe('text');
    expect((await readThrough('link')).stderr).toContain('Permission denied');
  });

  test('many launches at once each get their own answer', async () => {
    const numbers = Array.from({ length: 60 }, (_, index) => String(index));
    const results = await Promise.all(numbers.map((number) => run(launcher, shell(`echo ${number} >&3`))));
    expect(results.map(({ sent }) => sent)).toEqual(numbers);
  });

  test('if the keeper is killed, its workers end and the next launch works', async () => {
    const family = await startFamily(launcher);
    process.kill(family.parent, 'SIGKILL');
    expect((await family.exited).signal).toBe('SIGKILL');
    await expect.poll(() => isRunning(family.child)).toBe(false);
    expect((await run(launcher, shell('echo again'))).stdout).toBe('again');
  });

  test("a hidden folder among the system's is left out, and its neighbours are not", async () => {
    const [hidden, neighbour] = readdirSync('/usr/share', { withFileTypes: true })
      .filter((entry) => entry.isDirectory())
      .map(({ name }) => join('/usr/share', name));
    const paths = systemPaths([hidden!]);
    expect(paths).toContain(neighbour);
    expect(paths.filter((path) => `${hidden}/`.startsWith(`${path}/`))).toEqual([]);
  });
});

test('a trial launch that fails is a refusal to start', async () => {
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
])('the refusal gives the same command with the sandbox off', (argv, command) => {
  expect(new ConfinementUnavailableError('no Landlock', argv).message).toContain(
    `\n  ${command} --sandbox off\n`,
  );
});
