import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runCli, serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

const slow =
  'export async function run({ ms }) { console.log("began"); await new Promise((done) => setTimeout(done, ms)); return { ms }; }';

async function serve(args: string[] = []) {
  const cwd = writeFiles(
    tempFolder(),
    codeSkill('slow', slow, 'concurrency: 20\ntimeout: 60', 'skills/slow'),
  );
  const s = await serveCli(args, { cwd });
  onTestFinished(async () => void (await s.stop('SIGKILL')));
  const begun = (count: number) =>
    expect.poll(() => s.logs.filter(({ msg }) => msg === 'began').length).toBe(count);
  return { ...s, cwd, begun };
}

test('SIGTERM lets accepted calls finish, logs them, and leaves nothing behind', async () => {
  const s = await serve();
  const calls = Array.from({ length: 10 }, () => s.invoke('slow', { ms: 1500 }));
  await s.begun(10);
  expect(await s.stop()).toBe(0);
  for (const result of await Promise.all(calls)) expect(result.data).toEqual({ ms: 1500 });
  expect(s.logs.filter(({ code }) => code === 'OK')).toHaveLength(10);
  expect(readdirSync(join(s.cwd, '.skillhost/run'))).toEqual([]);
});

test('a call that outlasts the drain is still answered', async () => {
  const s = await serve(['--drain-seconds', '0']);
  const call = s.invoke('slow', { ms: 1e6 });
  await s.begun(1);
  expect(await s.stop()).toBe(0);
  expect((await call).error).toMatchObject({
    code: 'UNAVAILABLE',
    message: expect.stringContaining('shutting down'),
  });
});

test('a port in use is one clear line', async () => {
  const { port } = new URL((await serve()).url);
  const { code, stderr } = await runCli(['serve', '--port', port]);
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(new RegExp(`^skillhost: .*${port}.*--port.*\n$`)),
  ]);
});
