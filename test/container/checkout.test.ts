import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempFolder } from '../support/files.ts';

const hasGit = spawnSync('git', ['--version']).status === 0;

test.skipIf(!hasGit)('a checkout with core.autocrlf=true keeps LF line endings', () => {
  const cwd = tempFolder();
  const files = ['ops/container/skillhost', 'ops/container/skillhost-key', 'Dockerfile', '.ci/run'];
  for (const file of ['.gitattributes', ...files]) cpSync(file, join(cwd, file));
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'core.autocrlf=true', ...args], {
      cwd,
      stdio: 'pipe',
      env: { PATH: process.env.PATH },
    });
  git('init');
  git('add', '.');
  for (const file of files) rmSync(join(cwd, file));
  git('checkout-index', '--all', '--force');
  expect(files.filter((file) => readFileSync(join(cwd, file)).includes('\r'))).toEqual([]);
});
