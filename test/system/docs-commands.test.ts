import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { builtFile, packageRoot } from '../../src/core/files.ts';
import { cliEnv, serveCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';

const pages = ['README.md', ...readdirSync(join(packageRoot, 'docs')).map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith('.md'))
  .map((page) => {
    // A block fenced as `sh skip` needs something that a test cannot have, or never ends.
    const blocks = readFileSync(join(packageRoot, page), 'utf8').matchAll(/^```sh\n(.*?)^```/gms);
    return { page, script: [...blocks].map((block) => block[1]).join('') };
  })
  .filter(({ script }) => script);

test.each(pages)('the commands of $page work, in order', { timeout: 180_000 }, async ({ script }) => {
  const cwd = writeFiles(tempFolder(), {
    'bin/skillhost': `#!/bin/sh\nexec node '${builtFile('cli.js')}' "$@"\n`,
  });
  chmodSync(join(cwd, 'bin/skillhost'), 0o755);
  cpSync(join(packageRoot, 'skills'), join(cwd, 'skills'), { recursive: true });
  const generatedKey = { SKILLHOST_ADMIN_KEY: undefined };
  const s = await serveCli([], { cwd, env: generatedKey });
  onTestFinished(async () => void (await s.stop()));

  const prelude = 'curl() { command curl --fail-with-body "$@"; }\nnpx() { "$@"; }\n';
  const local = script.replace(/(localhost|127\.0\.0\.1):8080/g, new URL(s.url).host);
  const env = cliEnv({ ...generatedKey, PATH: `${cwd}/bin:${process.env.PATH}`, SKILLHOST_URL: s.url });
  const shell = spawn('bash', ['-exo', 'pipefail', '-c', `exec 2>&1\n${prelude}${local}`], {
    cwd,
    env,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const [output, [code]] = await Promise.all([text(shell.stdout), once(shell, 'close')]);
  expect(code, output.slice(-1500)).toBe(0);
});
