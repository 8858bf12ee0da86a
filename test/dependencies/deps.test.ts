import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, inject, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles, type Files } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { sourcePackage, tarball, wheel } from './packages.ts';

const hasPip = spawnSync('python3', ['-m', 'pip', '--version']).status === 0;
const importing = (name: string) => `import ${name}\ndef run():\n    return ${name}.VERSION\n`;
const under = (folder: string, files: Files) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [`${folder}/${path}`, content]));

/** Starts a service, with a function that runs `skillhost deps` offline on the same folders. */
async function project(skills: Files, env: Record<string, string> = {}) {
  const s = await startService({ skills });
  onTestFinished(() => s.close());
  const offline = { PIP_CONFIG_FILE: '/dev/null', PIP_NO_INDEX: '1', npm_config_offline: 'true', ...env };
  const deps = async (...args: string[]) => {
    const folders = ['--skills', s.skillsDir, '--data', s.dataDir];
    const { code, stdout, stderr } = await runCli(['deps', '--json', ...folders, ...args], { env: offline });
    expect(stderr).toBe('');
    const rows: any[] = JSON.parse(stdout).dependencies;
    return { code, rows, statuses: rows.map(({ status }) => status) };
  };
  const environments = () =>
    existsSync(join(s.dataDir, 'envs')) ? readdirSync(join(s.dataDir, 'envs')) : [];
  return { ...s, deps, environments };
}

describe.skipIf(!hasPip)('Python', () => {
  const index = {
    PIP_FIND_LINKS: writeFiles(tempFolder(), { ...wheel('gadget', '1.0'), ...wheel('gadget', '2.0') }),
  };

  test('a call never installs; after `deps`, skills with identical requirements share one environment', async () => {
    const p = await project(
      {
        ...codeSkill('plain', importing('gadget')),
        'plain/requirements.txt': 'gadget==1.0\n',
        ...codeSkill('windows', importing('gadget')),
        'windows/requirements.txt': '\uFEFF# 依赖\r\n\r\ngadget==1.0  # pinned\r\n',
        ...codeSkill(
          'inline',
          `# /// script\n# dependencies = [\n#   "gadget==1.0",\n# ]\n# ///\n${importing('gadget')}`,
        ),
        ...codeSkill('listed', importing('gadget'), 'dependencies: [gadget, json]'),
        ...codeSkill('silent', importing('gadget')),
      },
      index,
    );
    const { error } = await p.invoke('plain');
    expect(error).toMatchObject({ code: 'UNAVAILABLE', message: expect.stringContaining('skillhost deps') });
    expect(p.environments()).toEqual([]);

    // With two concurrent runs, each environment is built only once.
    const runs = await Promise.all([p.deps(), p.deps()]);
    expect(runs.map(({ code }) => code)).toEqual([0, 0]);
    expect(runs.flatMap(({ statuses }) => statuses).filter((status) => status === 'installed')).toHaveLength(
      2,
    );
    expect(p.environments()).toHaveLength(2);
    for (const [id, version] of Object.entries({
      plain: '1.0',
      windows: '1.0',
      inline: '1.0',
      listed: '2.0',
    }))
      await expect.poll(async () => (await p.invoke(id)).data).toBe(version);
    expect((await p.invoke('silent')).error.code).toBe('UNAVAILABLE');
  });

  test('a listed package that is already importable is not installed', async () => {
    const p = await project(codeSkill('has', importing('json'), 'dependencies: [json, "pip>=1"]'));
    expect(await p.deps()).toMatchObject({ code: 0, statuses: ['present'] });
  });

  test('local wheels are installed; a missing package fails only its own skill and leaves no files', async () => {
    const elsewhere = writeFiles(tempFolder(), wheel('remote', '4.0'));
    const p = await project({
      ...codeSkill('vendored', `import remote\n${importing('local')}`),
      ...under('vendored/the wheels', wheel('local', '3.0', 'remote')),
      'vendored/requirements.txt': `--find-links ${elsewhere}\n./the wheels/local-3.0-py3-none-any.whl\n`,
      ...codeSkill('absent', importing('nothing_by_this_name'), 'dependencies: [nothing_by_this_name]'),
    });
    const { code, rows } = await p.deps();
    expect(rows).toMatchObject([
      { id: 'absent', status: 'failed', message: expect.stringMatching(/No matching distribution/) },
      { id: 'vendored', status: 'installed' },
    ]);
    expect([code, p.environments().length]).toEqual([1, 1]);
    expect((await p.invoke('vendored')).data).toBe('3.0');
  });

  const withSource = (marker: string) => ({
    ...codeSkill('source', importing('built')),
    'source/requirements.txt': './built-1.0.tar.gz',
    'source/built-1.0.tar.gz': sourcePackage('built', marker),
  });

  test.skipIf(!inject('canConfine'))('a source package is built inside the sandbox', async () => {
    const marker = join(tempFolder(), 'marker');
    const p = await project(withSource(marker));
    expect((await p.deps()).rows).toMatchObject([{ status: 'installed' }]);
    expect([(await p.invoke('source')).data, existsSync(marker)]).toEqual(['1.0', false]);
  });

  test('with the sandbox off, a source package is not built at all', async () => {
    const marker = join(tempFolder(), 'marker');
    const { rows } = await (await project(withSource(marker))).deps('--sandbox', 'off');
    expect(rows).toMatchObject([{ status: 'failed', message: expect.stringContaining('only wheels') }]);
    expect(existsSync(marker)).toBe(false);
  });
});

describe('Node', () => {
  const code = 'import version from "gadget"; export const run = () => version;';
  const gadget = (version: string, scripts = {}) =>
    tarball({
      'package.json': JSON.stringify({ name: 'gadget', version: '1.0.0', scripts }),
      'index.js': `module.exports = "${version}";`,
    });
  const using = (id: string, archive: Buffer) => ({
    ...codeSkill(id, code),
    [`${id}/package.json`]: JSON.stringify({ name: id, dependencies: { gadget: 'file:vendor/gadget.tgz' } }),
    [`${id}/vendor/gadget.tgz`]: archive,
  });

  test('tarballs are identified by their content, and their scripts never run', async () => {
    const marker = join(tempFolder(), 'marker');
    const first = gadget('first', { postinstall: `touch ${marker}; exit 1` });
    const p = await project({ ...using('a', first), ...using('b', first), ...using('c', gadget('second')) });
    expect((await p.invoke('a')).error.code).toBe('UNAVAILABLE');
    expect((await p.deps('a', '--sandbox', 'off')).rows).toMatchObject([{ status: 'installed' }]);
    expect((await p.deps()).statuses).toEqual(['present', 'present', 'installed']);
    for (const [id, version] of Object.entries({ a: 'first', b: 'first', c: 'second' }))
      await expect.poll(async () => (await p.invoke(id)).data).toBe(version);
    expect(existsSync(marker)).toBe(false);
  });

  test('an invalid package.json is named in the error', async () => {
    const p = await project({ ...codeSkill('broken', code), 'broken/package.json': '{"dependencies": ' });
    expect((await p.deps()).rows).toMatchObject([
      { message: expect.stringContaining('package.json cannot be read') },
    ]);
  });
});
