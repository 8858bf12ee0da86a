import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';

test('V8 accepts turning pretenuring off at run time', () => {
  const code = "v8.setFlagsFromString('--no-allocation-site-pretenuring')";
  expect(spawnSync(process.execPath, ['-e', code], { encoding: 'utf8' })).toMatchObject({
    status: 0,
    stdout: '',
    stderr: '',
  });
});
