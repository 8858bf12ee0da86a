import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, cpSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { expect, inject, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { tempFolder } from '../support/files.ts';
import { clientOf } from '../support/service.ts';

const run = promisify(execFile);
const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;

/** A repository of the working tree's files, so that packing rebuilds a copy and not the dist/ in use. */
async function copyOfCheckout() {
  const folder = tempFolder();
  const { stdout } = await run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    cwd: packageRoot,
  });
  for (const file of stdout.split('\0').filter((path) => path && existsSync(join(packageRoot, path))))
    cpSync(join(packageRoot, file), join(folder, file));
  await run(
    'sh',
    [
      '-c',
      'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm copy',
    ],
    { cwd: folder },
  );
  return folder;
}

const sources = {
  'npm pack': async () => {
    const [cwd, packed] = [await copyOfCheckout(), tempFolder()];
    await run('sh', ['-c', 'npm ci --ignore-scripts && npm pack --pack-destination "$0"', packed], { cwd });
    return join(packed, readdirSync(packed)[0]);
  },
  'a git URL': async () => {
    const folder = await copyOfCheckout();
    // Git refuses to clone what another user owns.
    if (isRoot) await run('chown', ['-R', `${NOBODY}:${NOBODY}`, folder]);
    return `git+file://${folder}`;
  },
};

test.each(Object.entries(sources))(
  'from %s, an ordinary user makes, tests and serves skills',
  { timeout: 900_000 },
  async (_name, source) => {
    const cwd = tempFolder();
    if (isRoot) chownSync(cwd, NOBODY, NOBODY);
    const { PATH, NODE_EXTRA_CA_CERTS } = process.env;
    const env = {
      PATH,
      NODE_EXTRA_CA_CERTS,
      HOME: cwd,
      SKILLHOST_SANDBOX: inject('canConfine') ? 'on' : 'off',
    };
    const asUser = { cwd, env, ...(isRoot && { uid: NOBODY, gid: NOBODY }) };
    await run('npm', ['install', '--prefix', cwd, await source()], asUser);

    const skillhost = join(cwd, 'node_modules/.bin/skillhost');
    await run(skillhost, ['new', 'count_words', '--lang', 'ts'], asUser);
    await run(skillhost, ['new', 'measure_text', '--lang', 'python'], asUser);
    expect((await run(skillhost, ['test'], asUser)).stdout).toMatch(/[1-9]\d* passed, 0 failed, 0 skipped/);

    const server = spawn(skillhost, ['serve', '--port', '0'], {
      ...asUser,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    onTestFinished(async () => void (server.kill(), await once(server, 'close')));
    const url = await new Promise<string>((resolve) =>
      createInterface(server.stdout).on(
        'line',
        (line) => line.includes('"listening"') && resolve(JSON.parse(line).url),
      ),
    );
    const client = clientOf(url);
    for (const id of ['count_words', 'measure_text']) {
      const [example] = (await client.request('GET', `/v1/skills/${id}`)).body.examples;
      expect(await client.invoke(id, example.input)).toMatchObject({ skill: id, success: true });
    }
    await client.http.get('/docs/static/swagger-ui-bundle.js').expect(200);
    await client.http.get('/console/main.js').expect(200);

    writeFileSync(
      join(cwd, 'typed.mts'),
      `import type { Context } from 'skillhost';\nexport const folder = (ctx: Context): number => ctx.workdir;`,
    );
    const flags = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', 'typed.mts'];
    await expect(run(join(packageRoot, 'node_modules/.bin/tsc'), flags, { cwd })).rejects.toMatchObject({
      stdout: expect.stringMatching(/^typed.mts.*'string' is not assignable to type 'number'.\n$/),
    });
    expect(existsSync(join(cwd, 'node_modules/skillhost/dist/guest/python/skillhost/py.typed'))).toBe(true);
  },
);
