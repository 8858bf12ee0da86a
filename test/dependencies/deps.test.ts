import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { netrcFor } from '../../src/sandbox/dependencies/settings.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles, type Files } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startService } from '../support/service.ts';
import { sourcePackage, tarball, wheel } from './packages.ts';

const hasPip = spawnSync('python3', ['-m', 'pip', '--version']).status === 0;
const importing = (name: string) => `import ${name}\ndef run():\n    return ${name}.VERSION\n`;
const under = (folder: string, files: Files) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [`${folder}/${path}`, content]));

/** Starts a service, with a function that runs `skillhost deps` offline on the same folders. */
async function project(skills: Files, env: Record<string, string | undefined> = {}) {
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
      expect((await p.invoke(id)).data).toBe(version);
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

describe.skipIf(!hasPip)('with package indexes', () => {
  const PASSWORD = 'index-password';
  const extra = {
    'gadget.pth': 'gadget_plugins\n',
    'gadget_plugins/plugin.py': 'VERSION = "from .pth"',
    'gadget-2.0.dist-info/entry_points.txt': '[console_scripts]\ngadget-cli = platform:system\n',
  };
  const indexes: Record<string, Files> = {};
  const server = createServer(({ url = '', headers }, response) => {
    const [, index = '', , file] = url.split('/');
    const isAllowed = index !== 'private' || headers.authorization === `Basic ${btoa(`me:${PASSWORD}`)}`;
    if (!isAllowed) return void response.writeHead(401).end();
    const links = Object.keys(indexes[index]!).map((name) => `<a href="${name}">${name}</a>`);
    response.setHeader('content-type', 'text/html').end(file ? indexes[index]![file] : links.join(''));
  });
  let host: string;
  beforeAll(async () => {
    Object.assign(indexes, {
      public: wheel('gadget', '1.0'),
      extra: wheel('gadget', '2.0', undefined, extra),
      private: wheel('gadget', '3.0'),
    });
    host = `127.0.0.1:${await listenOnLoopback(server)}`;
  });
  afterAll(() => void server.close());
  const requiring = (id: string, requirements: string | Buffer, code = importing('gadget')) => ({
    ...codeSkill(id, code),
    [`${id}/requirements.txt`]: requirements,
  });
  const online = () => ({ PIP_NO_INDEX: undefined, PIP_INDEX_URL: `http://${host}/public` });

  test('options keep their order, .pth files and commands work, and a script that was serving finds its packages', async () => {
    const requirements = `--index-url http://${host}/public\r\n--extra-index-url http://${host}/extra\r\ngadget\r\n`;
    const code =
      'import gadget, plugin, shutil\ndef run():\n    return [gadget.VERSION, plugin.VERSION, bool(shutil.which("gadget-cli"))]';
    const p = await project(
      {
        ...requiring('ordered', Buffer.from(`\uFEFF${requirements}`, 'utf16le'), code),
        'script/SKILL.md': '---\nname: script\ndescription: A.\n---\n',
        'script/scripts/requirements.txt': requirements,
        'script/scripts/go.py': 'import plugin\nprint(plugin.VERSION)',
        'script/scripts/go.sh': 'python3 -c "import plugin; print(plugin.VERSION)"',
      },
      online(),
    );
    const run = async (script: string) => (await p.invoke('script', { script })).data;
    expect((await run('scripts/go.py')).stderr).toContain('skillhost deps');
    expect((await p.deps()).statuses).toEqual(['installed', 'present']);
    for (const script of ['scripts/go.py', 'scripts/go.sh'])
      expect(await run(script)).toMatchObject({ stdout: 'from .pth\n' });
    expect((await p.invoke('ordered')).data).toEqual(['2.0', 'from .pth', true]);
  });

  test('credentials come from .netrc or a variable, and are not kept; pyproject.toml declares packages', async () => {
    const HOME = writeFiles(tempFolder(), {
      '.netrc': `machine 127.0.0.1\n  login me\n  password ${PASSWORD}\n`,
    });
    const p = await project(
      {
        ...requiring('netrc', `-i http://${host}/private\ngadget`),
        ...requiring('own_key', `-i http://me:\${SKILLHOST_ADMIN_KEY}@${host}/private\ngadget`),
        ...codeSkill('project', importing('gadget')),
        'project/pyproject.toml': '[project]\nname = "project"\ndependencies = ["gadget"]\n',
        ...requiring('variable', '-r more.txt'),
        'variable/more.txt': `-i http://me:\${INDEX_TOKEN}@localhost:${host.split(':')[1]}/private\ngadget`,
      },
      { ...online(), HOME, INDEX_TOKEN: PASSWORD },
    );
    const { rows, statuses } = await p.deps();
    expect(statuses).toEqual(['installed', 'failed', 'installed', 'installed']);
    expect(rows[1].message).toContain('${SKILLHOST_ADMIN_KEY}, which this skill may not read');
    for (const [id, version] of Object.entries({ netrc: '3.0', project: '1.0', variable: '3.0' }))
      expect((await p.invoke(id)).data).toBe(version);
    expect(spawnSync('grep', ['-r', PASSWORD, join(p.dataDir, 'envs')]).status).toBe(1);
  });
});

test('a build sees only the .netrc entries of the hosts that the install names', async () => {
  const HOME = writeFiles(tempFolder(), {
    '.netrc': 'machine a.example login a password one machine b.example login b password two',
  });
  expect((await netrcFor(['-i https://B.example:8443/simple'], { HOME })).trim()).toBe(
    'machine b.example login b password two',
  );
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
      expect((await p.invoke(id)).data).toBe(version);
    expect(existsSync(marker)).toBe(false);
  });

  const hasOpenssl = spawnSync('openssl', ['version']).status === 0;

  test.skipIf(!hasOpenssl)("the user's and the skill's .npmrc may use variables and a cafile", async () => {
    const HOME = tempFolder();
    const request =
      'req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', request.split(' '), { cwd: HOME, stdio: 'pipe' });
    const [key, cert] = ['key.pem', 'ca.pem'].map((name) => readFileSync(join(HOME, name)));
    const respond: RequestListener = ({ url = '', headers }, response) => {
      const registry = url.split('/')[1]!;
      if (headers.authorization !== `Bearer ${registry}-token`) return void response.writeHead(401).end();
      if (url.endsWith('.tgz')) return void response.end(gadget(registry));
      const latest = {
        name: 'gadget',
        version: '1.0.0',
        dist: { tarball: `https://${headers.host}/${registry}/gadget.tgz` },
      };
      response.setHeader('content-type', 'application/json');
      response.end(
        JSON.stringify({ name: 'gadget', 'dist-tags': { latest: '1.0.0' }, versions: { '1.0.0': latest } }),
      );
    };
    const server = createTlsServer({ key, cert }, respond);
    onTestFinished(() => void server.close());
    const base = `//127.0.0.1:${await listenOnLoopback(server)}`;
    const npmrc = (name: string) =>
      `registry=https:${base}/${name}/\n${base}/${name}/:_authToken=\${${name.toUpperCase()}_TOKEN}\n`;
    writeFiles(HOME, { '.npmrc': `${npmrc('user')}cafile=~/ca.pem\nfetch-retries=0\n` });
    const p = await project(
      {
        ...codeSkill('own', code),
        'own/package.json': '{"dependencies": {"gadget": "1"}}',
        'own/.npmrc': npmrc('own'),
        ...codeSkill('user', code),
        'user/package.json': '{"peerDependencies": {"gadget": "1"}}',
      },
      { HOME, npm_config_offline: undefined, USER_TOKEN: 'user-token', OWN_TOKEN: 'own-token' },
    );
    expect((await p.deps()).rows).toMatchObject([{ status: 'installed' }, { status: 'installed' }]);
    for (const id of ['own', 'user']) expect((await p.invoke(id)).data).toBe(id);
  });

  test('an invalid package.json is named in the error', async () => {
    const p = await project({ ...codeSkill('broken', code), 'broken/package.json': '{"dependencies": ' });
    expect((await p.deps()).rows).toMatchObject([
      { message: expect.stringContaining('package.json cannot be read') },
    ]);
  });
});
