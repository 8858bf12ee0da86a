import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';

const STARTERS = {
  tally_ts: 'ts',
  tally_js: 'js',
  'tally-py': 'python',
  brief_me: 'prompt',
  chain_up: 'workflow',
};

test('a new skill in each language passes lint with no warning, and all of its cases', async () => {
  const cwd = tempFolder();
  for (const [id, lang] of Object.entries(STARTERS))
    expect(await runCli(['new', id, '--lang', lang], { cwd })).toMatchObject({ code: 0, stderr: '' });

  const lint = await runCli(['lint', '--json'], { cwd });
  expect(JSON.parse(lint.stdout)).toMatchObject({ findings: [] });
  const cases = await runCli(['test', '--json'], { cwd });
  expect(JSON.parse(cases.stdout)).toMatchObject({ passed: 18, failed: 0, skipped: 0 });
}, 180_000);

test('new overwrites nothing, and rejects an invalid id', async () => {
  const cwd = writeFiles(tempFolder(), { 'skills/mine/skill.yaml': 'mine' });
  expect(await runCli(['new', 'mine'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('already exists'),
  });
  expect(readFileSync(join(cwd, 'skills/mine/skill.yaml'), 'utf8')).toBe('mine');
  expect(await runCli(['new', '../out'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('An id is'),
  });
});
