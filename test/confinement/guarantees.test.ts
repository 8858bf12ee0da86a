import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { ATTEMPT_SKILL, workspaceAttempts } from './in-workspace.ts';
import { ATTEMPT, isRunning, listener, USERS } from './support.ts';

const DENIED = { refused: 'EACCES' };
const FORBIDDEN = { refused: 'EPERM' };
const DONE = { value: null };

for (const user of USERS)
  describe.skipIf(!user.possible)(`served by ${user.name}`, () => {
    let server: Awaited<ReturnType<typeof serveCli>>;
    let tcp: Awaited<ReturnType<typeof listener>>;
    let unix: typeof tcp;
    let inWorkspace: ReturnType<typeof workspaceAttempts>;
    // The service runs in a home folder with the default data folder, as it does for a new user.
    const home = tempFolder();
    const at = (path: string) => join(home, path);

    beforeAll(async () => {
      const grants = `permissions: {read: [${at('catalog')}], write: [${at('exports')}], env: [GRANTED]}`;
      // A fresh skill with a slow import gets a template of its own.
      const skills = [
        ...Object.entries(ATTEMPT),
        ['preloaded', `import asyncio\n${ATTEMPT.python}`, 'isolation: fresh\n'],
      ];
      for (const [language, code, more = ''] of skills as [string, string, string?][])
        writeFiles(at('skills'), {
          ...codeSkill(language, code, more),
          ...codeSkill(`${language}_granted`, code, more + grants),
          ...codeSkill(`${language}_sockets`, code, `${more}permissions: {network: true}`),
          ...codeSkill(`${language}_hosts`, code, `${more}permissions: {network: ["127.0.0.1"]}`),
        });
      writeFiles(at('skills'), ATTEMPT_SKILL);
      writeFiles(home, {
        'policy.yaml': 'caps: {}',
        ...codeSkill('neighbour', ATTEMPT.node, '', 'skills/neighbour'),
        '.ssh/key': 'private',
        'notes.txt': 'private',
        'catalog/items.txt': 'items',
        'catalog-drafts/items.txt': 'private',
        'exports/.keep': '',
      });
      [tcp, unix] = await Promise.all([listener(), listener(at('exports/socket'))]);
      // The service's user owns all files, so every denial below comes from the sandbox.
      if (user.ids.uid) execFileSync('chown', ['-R', `${user.ids.uid}:${user.ids.gid}`, home]);
      const env = { HOME: home, GRANTED: 'granted-value', WITHHELD: 'withheld-value' };
      server = await serveCli(['--workspaces', '--policy', 'policy.yaml'], { cwd: home, env, ...user.ids });
      inWorkspace = workspaceAttempts(server, at('policy.yaml'));
      // The plain Node skill runs in a spare, and the ones with grants in processes of their own.
      const runFolders = () => readdirSync(at('.skillhost/run'), { recursive: true }).join();
      await vi.waitFor(() => expect(runFolders()).toMatch(/\/s\d+\/home/), 20_000);
      expect((await server.invoke('node', { action: 'where' })).data.value.code).toMatch(/\/s\d+\/code\//);
    });
    afterAll(async () => {
      for (const each of [tcp, unix]) each?.close();
      await server?.stop();
    });

    describe.each([
      ['node', 'itself'],
      ['node', 'child'],
      ['python', 'itself'],
      ['python', 'child'],
      ['preloaded', 'itself'],
      ['workspace', 'itself', 'python'],
      ['workspace', 'child', 'js'],
    ])('%s, %s', (language, how, workspaceLanguage?) => {
      const workspaceGrants: Record<string, string> = {
        workspace: '{}',
        workspace_granted: `{read: [${at('catalog')}], write: [${at('exports')}]}`,
        workspace_sockets: '{network: true}',
        workspace_hosts: '{network: ["127.0.0.1"]}',
      };
      const by =
        (id: string, way = how) =>
        async (action: string, target?: unknown) => {
          if (id in workspaceGrants)
            return inWorkspace(workspaceLanguage!, workspaceGrants[id], { action, target, how: way });
          const result = await server.invoke(id, { action, target, how: way });
          return result.data ?? result.error;
        };
      const attempt = by(language);
      const neighbour = async () => (await by('neighbour', 'itself')('where')).value;

      test('writes its request folder and reads its own files', async () => {
        expect(await attempt('write', 'note.txt')).toEqual(DONE);
        const { code } = (await attempt('where')).value;
        expect((await attempt('read', join(dirname(code), 'skill.yaml'))).value).toContain(`id: ${language}`);
      });

      test("cannot read or change another skill's files", async () => {
        for (const file of [at('skills/neighbour/exec.mjs'), (await neighbour()).code]) {
          expect(await attempt('read', file)).toEqual(DENIED);
          expect(await attempt('write', file)).toEqual(DENIED);
        }
      });

      test("cannot reach another worker's folder, or an earlier call's", async () => {
        const others = dirname((await neighbour()).workdir);
        expect(await attempt('list', others)).toEqual(DENIED);
        expect(await attempt('write', join(others, 'planted'))).toEqual(DENIED);
        const earlier = (await attempt('where')).value.workdir;
        await attempt('write', 'earlier.txt');
        expect(await attempt('list', '.')).toEqual({ value: [] });
        expect(await attempt('list', earlier)).toHaveProperty('refused');
      });

      test('cannot read the data folder or the home folder', async () => {
        for (const folder of ['.skillhost', '.']) expect(await attempt('list', at(folder))).toEqual(DENIED);
        for (const file of ['.skillhost/skillhost.db', '.ssh/key'])
          expect(await attempt('read', at(file))).toEqual(DENIED);
        expect(await attempt('follow', at('notes.txt'))).toEqual(DENIED);
      });

      test('cannot modify a file outside the sandbox in any way', async () => {
        const file = at('notes.txt');
        const { mode, mtimeMs } = statSync(file);
        for (const action of ['write', 'truncate', 'remove', 'move', 'link'])
          expect((await attempt(action, file)).refused, action).toMatch(/EACCES|EXDEV/);
        for (const action of ['chmod', 'backdate']) expect(await attempt(action, file)).toEqual(DONE);
        expect(statSync(file)).toMatchObject({ mode, mtimeMs, nlink: 1 });
        expect(readFileSync(file, 'utf8')).toBe('private');
      });

      test('cannot change its own code', async () => {
        const { code } = (await attempt('where')).value;
        for (const action of ['write', 'truncate']) expect(await attempt(action, code)).toEqual(DENIED);
        expect(await attempt('write', join(dirname(code), 'new.txt'))).toEqual(DENIED);
      });

      test('cannot open any socket, even with a host grant', async () => {
        const before = tcp.connections;
        expect(await attempt('connect', tcp.port)).toEqual(DENIED);
        expect(await by(`${language}_hosts`)('connect', tcp.port)).toEqual(DENIED);
        expect(await attempt('connect_unix', at('exports/socket'))).toEqual(DENIED);
        for (const action of ['listen', 'datagram']) expect(await attempt(action)).toEqual(DENIED);
        expect([tcp.connections, unix.connections]).toEqual([before, 0]);
      });

      test('network: true allows internet sockets but not Unix sockets', async () => {
        const before = tcp.connections;
        expect(await by(`${language}_sockets`)('connect', tcp.port)).toEqual(DONE);
        await expect.poll(() => tcp.connections).toBe(before + 1);
        expect(await by(`${language}_sockets`)('connect_unix', at('exports/socket'))).toEqual(DENIED);
      });

      test("cannot see the server's environment or command line", async () => {
        expect(JSON.stringify(await attempt('environment'))).not.toMatch(/granted-value|withheld|admin-key/);
        for (const file of ['environ', 'cmdline'])
          expect(await attempt('read', `/proc/${server.child.pid}/${file}`)).toEqual(DENIED);
      });

      test('cannot signal or reprioritise the server or another worker', async () => {
        for (const pid of [server.child.pid, (await neighbour()).pid])
          expect(await attempt('signal', pid)).toEqual(FORBIDDEN);
        expect(await attempt('renice', server.child.pid)).toEqual(FORBIDDEN);
      });

      test('cannot leave a process behind', async () => {
        const { value: pid } = await attempt('linger');
        expect(pid).toBeGreaterThan(1);
        await expect.poll(() => isRunning(pid)).toBe(false);
      });

      test('each grant allows only what it names', async () => {
        const granted = by(`${language}_granted`);
        expect(await granted('read', at('catalog/items.txt'))).toEqual({ value: 'items' });
        expect(await granted('write', at('catalog/items.txt'))).toEqual(DENIED);
        expect(await granted('read', at('catalog-drafts/items.txt'))).toEqual(DENIED);
        expect(await granted('write', at(`exports/${language}-${how}`))).toEqual(DONE);
        expect(existsSync(at(`exports/${language}-${how}`))).toBe(true);
        const { value: variables } = await granted('environment');
        expect([variables.GRANTED, variables.WITHHELD]).toEqual([
          workspaceLanguage ? undefined : 'granted-value',
          undefined,
        ]);
      });
    });

    test.each(['node', 'python'])(
      'an uncaught permission error in %s names the manifest key to add',
      async (language) => {
        const denialMessage = async (action: string, target: unknown) => {
          const { error } = await server.invoke(language, { action, target, how: 'uncaught' });
          expect(error.code).toBe('PERMISSION_DENIED');
          expect(error.message).not.toContain('.skillhost');
          return error.message;
        };
        expect(await denialMessage('read', at('notes.txt'))).toContain('permissions.read');
        expect(await denialMessage('write', at('notes.txt'))).toContain('permissions.write');
        expect(await denialMessage('connect', tcp.port)).toMatch(
          /^(?=.*permissions\.network)(?=.*ctx\.fetch)/s,
        );
        await denialMessage('signal', server.child.pid);
      },
    );

    test('no worker outlives a server that is killed', async () => {
      const where = (id: string) => server.invoke(id, { action: 'where' });
      const pids = (await Promise.all(['node', 'python'].map(where))).map(({ data }) => data.value.pid);
      pids.push((await inWorkspace('python', '{}', { action: 'where', how: 'itself' })).value.pid);
      expect(pids.filter(isRunning)).toHaveLength(3);
      await server.stop('SIGKILL');
      await expect.poll(() => pids.filter(isRunning)).toEqual([]);
    });
  });
