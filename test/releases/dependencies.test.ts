import { spawnSync } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { wheel } from '../dependencies/packages.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { operate, tarGz } from './support.ts';

const hasPip = spawnSync('python3', ['-m', 'pip', '--version']).status === 0;

const needing = (id: string, requirement: string) => ({
  ...codeSkill(id, 'import gadget\ndef run():\n    return gadget.VERSION\n'),
  [`${id}/requirements.txt`]: requirement,
  [`${id}/tests/cases.json`]: '[{"input": {}, "output": "1.0"}]',
});

test.skipIf(!hasPip)(
  'dependencies are installed before the cases run, and again where they are missing',
  async () => {
    const env = {
      PIP_CONFIG_FILE: '/dev/null',
      PIP_NO_INDEX: '1',
      PIP_FIND_LINKS: writeFiles(tempFolder(), wheel('gadget', '1.0')),
    };
    const first = await startService({ env });
    onTestFinished(() => first.close());
    expect((await operate(first).publish(needing('met', 'gadget==1.0'))).cases).toMatchObject([
      { status: 'passed' },
    ]);
    expect((await operate(first).upload(tarGz(needing('unmet', 'gadget==9')))).body.error.code).toBe(
      'UNAVAILABLE',
    );
    expect((await first.invoke('unmet')).error.code).toBe('SKILL_NOT_FOUND');
    await first.close();

    const second = await startService({ env, folder: writeFiles(first.folder, { 'data/envs': null }) });
    onTestFinished(() => second.close());
    await expect
      .poll(async () => (await second.invoke('met')).data, { timeout: 90_000, interval: 200 })
      .toBe('1.0');
  },
  180_000,
);
