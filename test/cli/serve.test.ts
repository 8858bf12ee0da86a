import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { Gates } from '../jobs/gated.ts';
import { cliEnv, runCli, serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

async function serve(args: string[] = []) {
  const gates = new Gates();
  const skills = writeFiles(tempFolder(), gates.skill('slow', 'concurrency: 20\nidempotent: true'));
  const cwd = tempFolder();
  const s = await serveCli(['--skills', skills, ...args], { cwd });
  onTestFinished(async () => void (await s.stop('SIGKILL')));
  return { ...s, cwd, gate: gates.gate() };
}

test('SIGTERM lets accepted calls finish, logs them, and leaves nothing behind', async () => {
  const s = await serve();
  const calls = Array.from({ length: 10 }, () => s.invoke('slow', s.gate.input));
  await s.gate.reached(10);
  const exited = s.stop();
  await expect.poll(() => s.logs.some(({ msg }) => msg === 'draining')).toBe(true);
  s.gate.open();
  expect(await exited).toBe(0);
  for (const result of await Promise.all(calls)) expect(result.success).toBe(true);
  expect(s.logs.filter(({ code }) => code === 'OK')).toHaveLength(10);
  expect(readdirSync(join(s.cwd, '.skillhost/run'))).toEqual([]);
});

test('a call still running at the drain timeout gets an error response', async () => {
  const s = await serve(['--drain-seconds', '0']);
  const call = s.invoke('slow', s.gate.input);
  await s.gate.reached();
  expect(await s.stop()).toBe(0);
  expect((await call).error).toMatchObject({
    code: 'UNAVAILABLE',
    action: 'retry_later',
    message: expect.stringContaining('shutting down'),
  });
});

test('an unread log blocks neither calls nor shutdown', async () => {
  const loud =
    'export function run() { for (let line = 0; line < 500; line++) console.log("x".repeat(1000)); return {}; }';
  const s = await serveCli(['--skills', writeFiles(tempFolder(), codeSkill('loud', loud))]);
  onTestFinished(() => void s.child.stdout.resume());
  s.child.stdout.pause();
  for (let round = 0; round < 5; round++) expect((await s.invoke('loud')).success).toBe(true);
  s.child.kill();
  expect(await once(s.child, 'exit')).toEqual([0, null]);
});

test('a signal to `npm start` reaches the service', async () => {
  const args = ['start', '--ignore-scripts', '--silent', '--', '--port', '0', '--data', tempFolder()];
  const npm = spawn('npm', args, { cwd: packageRoot, env: cliEnv(), stdio: ['ignore', 'pipe', 'inherit'] });
  const messages: string[] = [];
  for await (const line of createInterface(npm.stdout)) {
    messages.push(JSON.parse(line).msg);
    if (messages.at(-1) === 'listening') npm.kill();
  }
  expect(messages.at(-1)).toBe('draining');
});

test('a port that is in use gives a one-line error', async () => {
  const { port } = new URL((await serve()).url);
  const { code, stderr } = await runCli(['serve', '--port', port]);
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(new RegExp(`^skillhost: .*${port}.*--port.*\n$`)),
  ]);
});
