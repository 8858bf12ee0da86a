import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

function edition(number: number) {
  const properties = Object.fromEntries(
    Array.from({ length: 400 }, (_, at) => [`p${number}_${at}`, { type: 'string', maxLength: at + 1 }]),
  );
  return codeSkill(
    'a',
    `export const run = () => ${number};`,
    `input_schema: ${JSON.stringify({ properties })}`,
    'skills/a',
  );
}

test('the heap is given back after edits of a large schema', async () => {
  // The answer to SIGUSR2 is a log line with the size of the live heap.
  const probe = `process.on('SIGUSR2', () => {
    gc(); gc();
    require('node:fs').writeSync(1, JSON.stringify({ heapMb: process.memoryUsage().heapUsed / 2 ** 20 }) + '\\n');
  });`;
  const cwd = writeFiles(tempFolder(), {
    ...edition(0),
    'probe.cjs': `require('node:v8').setFlagsFromString('--expose-gc'); const gc = require('node:vm').runInNewContext('gc'); ${probe}`,
  });
  const s = await serveCli([], { cwd, env: { NODE_OPTIONS: `--require ${join(cwd, 'probe.cjs')}` } });
  onTestFinished(async () => void (await s.stop()));
  const edit = async (from: number, to: number) => {
    for (let number = from; number < to; number++) {
      writeFiles(cwd, edition(number));
      await expect.poll(async () => (await s.invoke('a')).data).toBe(number);
    }
  };
  const heapMb = async () => {
    s.logs.length = 0;
    s.child.kill('SIGUSR2');
    await expect.poll(() => s.logs.some((line) => line.heapMb)).toBe(true);
    return s.logs.find((line) => line.heapMb).heapMb;
  };
  await edit(1, 4);
  const before = await heapMb();
  // Each edit has about 1 MB of schemas and validators.
  await edit(4, 24);
  await expect
    .poll(async () => (await heapMb()) - before, { timeout: 20_000, interval: 500 })
    .toBeLessThan(6);
}, 120_000);
