import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { tempFolder, writeFiles } from '../support/files.ts';

test("the provider formats fit the official SDKs' types", { timeout: 300_000 }, () => {
  const config = {
    extends: join(packageRoot, 'tsconfig.json'),
    compilerOptions: { typeRoots: [join(packageRoot, 'node_modules/@types')] },
    include: [join(packageRoot, 'test/tools/sdk-types.ts')],
  };
  const cwd = writeFiles(tempFolder(), { 'tsconfig.json': JSON.stringify(config) });
  const { status, stdout } = spawnSync(join(packageRoot, 'node_modules/.bin/tsc'), { cwd, encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});
