import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { builtFile, packageRoot } from '../../src/core/files.ts';
import { cliEnv, runCli } from '../support/cli.ts';
import { tempFolder } from '../support/files.ts';

const input = JSON.stringify({ order_id: '2026010100000000002', amount: 160 });
const args = ['run', 'refund_order', '--skills', join(packageRoot, 'skills'), '--input', input];

/** Runs a command on a pseudo-terminal, and types the answer once it asks. */
const ON_TERMINAL = `
import os, pty, sys
def read(fd):
    data = os.read(fd, 4096)
    if b"[y/N]" in data:
        os.write(fd, sys.argv[1].encode() + b"\\n")
    return data
pty.spawn(sys.argv[2:], read)`;

test.each([
  ['y', '"refund_id"'],
  ['n', 'APPROVAL_DENIED'],
])('run asks on a terminal, and the answer %s gives %s', async (answer, expected) => {
  const command = ['-c', ON_TERMINAL, answer, process.execPath, builtFile('cli.js'), ...args];
  const { stdout } = await promisify(execFile)('python3', command, { cwd: tempFolder(), env: cliEnv() });
  const [question, result] = stdout.split('Run it?');
  expect(question).toContain('"order_total": 160');
  expect(result).toContain(expected);
});

test('run does not take piped input for an approval', async () => {
  const { code, stdout } = await runCli(args, { stdin: 'y\n' });
  expect([code, JSON.parse(stdout).error.code]).toEqual([1, 'APPROVAL_REQUIRED']);
});
