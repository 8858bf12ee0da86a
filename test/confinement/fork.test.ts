// Checks the assumptions listed in src/sandbox/confine/kernel/fork.ts against the Node version in use.
import { spawnSync } from 'node:child_process';
import { buildSync } from 'esbuild';
import { describe, expect, inject, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { FORK_SAFE_NODE_FLAG } from '../../src/sandbox/confine/supervisor-protocol.ts';

const PRELUDE = `
  import { readdirSync, readFileSync, writeSync } from 'node:fs';
  import { enableForking } from './src/sandbox/confine/kernel/fork.ts';
  import { syscall } from './src/sandbox/confine/kernel/libc.ts';

  const print = (value) => writeSync(1, value + '\\n');
  const allocate = (length = 50_000) => Array.from({ length }, (_, n) => ({ n }));
  const sum = (items) => items.reduce((total, { n }) => total + n, 0);

  /** Triggers minor garbage collections and the optimising compiler, which normally use background threads. */
  function exerciseV8() {
    for (let round = 0; round < 2000; round++) sum(allocate(1000));
  }

  function printExit(pid) {
    const status = new Int32Array(1);
    syscall('wait4', pid, status, 0);
    print(status[0] & 0x7f ? 'signal ' + (status[0] & 0x7f) : 'exit ' + (status[0] >> 8));
  }
`;
const SUM = String((50_000 * 49_999) / 2);

/** Runs a script in a new Node process, because enabling forking cannot be undone. */
function runScript(script: string, flags = [FORK_SAFE_NODE_FLAG]) {
  const { outputFiles } = buildSync({
    stdin: { contents: PRELUDE + script, resolveDir: packageRoot },
    bundle: true,
    platform: 'node',
    format: 'esm',
    packages: 'external',
    write: false,
  });
  const args = [...flags, '--expose-gc', '--input-type=module', '--eval', outputFiles[0]!.text];
  // The timeout turns a deadlock into a failed test.
  const { stdout, stderr } = spawnSync(process.execPath, args, {
    cwd: packageRoot,
    env: {},
    encoding: 'utf8',
    timeout: 50_000,
    killSignal: 'SIGKILL',
  });
  return { lines: stdout.trim().split('\n'), stderr };
}

describe.skipIf(!inject('canConfine'))('forking Node', () => {
  test('the flag keeps compilation and minor garbage collection off background threads', () => {
    const script = `
      /** Waits until all other threads are asleep, and returns their context switch counts. */
      function backgroundSwitches() {
        for (;;) {
          const threads = readdirSync('/proc/self/task').filter((id) => id !== String(process.pid));
          const read = () => threads.flatMap((id) =>
            readFileSync('/proc/self/task/' + id + '/status', 'utf8').match(/^State:.*|ctxt_switches:.*/gm)).join();
          const status = read();
          if (!/State:\\s[^S]/.test(status) && status === read()) return status;
        }
      }
      const before = backgroundSwitches();
      exerciseV8();
      print(backgroundSwitches() === before ? 'idle' : 'used');`;
    expect(runScript(script, [])).toEqual({ lines: ['used'], stderr: '' });
    expect(runScript(script)).toEqual({ lines: ['idle'], stderr: '' });
  });

  test('a child can use objects from before and after forking was enabled, and can run a full collection', () => {
    const result = runScript(`
      const older = allocate();
      const fork = enableForking();
      const newer = allocate();
      printExit(fork(() => {
        syscall('prctl', 1, 9); // PR_SET_PDEATHSIG: do not outlive the test if this deadlocks.
        gc();
        exerciseV8();
        print(sum(older));
        print(sum(newer));
      }));`);
    expect(result).toEqual({ lines: [SUM, SUM, 'exit 127'], stderr: '' });
  });

  test.each(['return', 'throw new Error()'])('a child never reaches the event loop after `%s`', (ending) => {
    const result = runScript(`
      process.on('exit', () => print('exit handler'));
      setImmediate(() => print('event loop'));
      printExit(enableForking()(() => { ${ending}; }));`);
    expect(result).toEqual({ lines: ['exit 127', 'event loop', 'exit handler'], stderr: '' });
  });

  test('is refused without the flag', () => {
    expect(runScript('enableForking();', []).stderr).toContain(
      `Error: forking requires Node to be started with ${FORK_SAFE_NODE_FLAG}`,
    );
  });
});
