import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isRunning } from '../confinement/support.ts';
import { tarball, wheel } from '../dependencies/packages.ts';
import { startBackend } from '../support/backend.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { cannotConfine, createWorkspace, SKILLS, startWithWorkspaces } from './support.ts';

async function start(options: Parameters<typeof startWithWorkspaces>[0]) {
  const s = await startWithWorkspaces(options);
  onTestFinished(() => s.close());
  return s;
}

test('workspaces are off by default, and cannot be on without the sandbox', async () => {
  const s = await startService({ skills: SKILLS });
  onTestFinished(() => s.close());
  const { status, body } = await s.request('POST', '/v1/workspaces', {});
  expect([status, body.error.message]).toEqual([403, expect.stringContaining('--workspaces')]);
  expect(JSON.stringify((await s.request('GET', '/v1/tools')).body)).not.toContain('run_code');
  await expect(startWithWorkspaces({ settings: { sandbox: 'off' } })).rejects.toThrow('--sandbox off');
});

describe.skipIf(cannotConfine)('with workspaces', () => {
  test('an idle process ends, an unused workspace expires, and a caller has only so many', async () => {
    const s = await start({ policy: 'workspaces: {idle: 100ms, per_caller: 1}' });
    const w = await createWorkspace(s);
    const pid = await w.output('bash', 'echo kept > file; echo $$');
    await expect.poll(async () => (await w.send('GET')).body.active, { timeout: 20_000 }).toBe(false);
    expect(isRunning(Number(pid))).toBe(false);
    expect((await s.request('POST', '/v1/workspaces', {})).body.error.message).toContain('may have 1 ');

    writeFileSync(s.service.settings.policy!, 'workspaces: {idle: 100ms, per_caller: 1, expires: 100ms}');
    await s.admin('POST', '/v1/reload');
    expect((await w.run('bash', 'cat file')).data).toMatchObject({ stdout: 'kept\n', restarted: true });
    await expect.poll(async () => (await w.send('GET')).status, { timeout: 20_000 }).toBe(404);
    expect((await w.run('bash', ':')).error.message).toContain('expired');
    const storedChunks = async () => {
      await s.service.workspaces!.sweep();
      return s.service.store.tables<any>().selectFrom('content_chunks').selectAll().execute();
    };
    await expect.poll(storedChunks, { timeout: 20_000 }).toEqual([]);
    expect((await w.send('GET', '/files')).body.error.message).toContain('expired');
    await createWorkspace(s);
  });

  test('an idle workspace gives its worker to a skill, and code can call a skill when none is free', async () => {
    const s = await start({ settings: { maxWorkers: 1 } });
    const [first, second] = [await createWorkspace(s), await createWorkspace(s)];
    await first.output('bash', ':');
    expect((await s.invoke('add', { a: 1 })).data).toEqual({ sum: 1 });
    expect(await second.output('bash', `skill add '{"a": 2}'`)).toBe('{"sum": 2}');
    expect((await first.run('bash', ':')).data.restarted).toBe(true);
  });

  test('the policy grants hosts, a failed run lists its effects, and a reload takes grants away', async () => {
    const backend = await startBackend();
    onTestFinished(backend.close);
    const charge = `export const run = async () => (await fetch('${backend.url}/count/charge', { method: 'POST' })).text();`;
    const s = await start({
      policy: `workspaces: {${backend.reads}}`,
      skills: codeSkill('charge', charge, backend.writes),
    });
    const w = await createWorkspace(s);
    const url = `${backend.url}/count/page`;
    const python = `from skillhost import fetch\nprint(fetch("${url}").text)`;
    expect(await w.output('python', python)).toBe('1');
    expect(await w.output('js', `console.log(await (await fetch('${url}')).text())`)).toBe('2');
    expect((await w.run('python', `fetch("${url}", "POST")`)).data.stderr).toContain('PERMISSION_DENIED');

    const stopped = await w.run('bash', 'skill charge; yes');
    expect(stopped.error).toMatchObject({ outcome_unknown: true, action: 'tell_user' });
    expect(stopped.error.effects).toContainEqual({ skill: 'charge', outcome: 'succeeded' });
    expect(backend.hits('charge')).toBe(1);

    const pid = await w.output('bash', 'echo $$');
    writeFileSync(s.service.settings.policy!, 'caps: {}');
    await s.admin('POST', '/v1/reload');
    await expect.poll(() => isRunning(Number(pid)), { timeout: 20_000 }).toBe(false);
    expect((await w.run('python', python)).data.stderr).toContain('PERMISSION_DENIED');
    expect(backend.hits('page')).toBe(2);
  });

  test.each([
    ['workspaces: {permissions: {env: [TOKEN]}}', /env/],
    ['workspaces: {permissions: {read: [/proc]}}', /grants for workspaces/],
    [
      '{caps: {permissions: {network: []}}, workspaces: {permissions: {network: true}}}',
      /grants for workspaces/,
    ],
  ])('the policy %s stops startup', async (policy, message) => {
    await expect(startWithWorkspaces({ policy })).rejects.toThrow(message);
  });

  test(
    "the packages of the policy and of named skills can be imported, but not a skill's installer settings",
    { timeout: 180_000 },
    async () => {
      const local = writeFiles(tempFolder(), wheel('granted', '2.0'));
      const s = await start({
        policy: `workspaces: {packages: {python: ["${join(local, 'granted-2.0-py3-none-any.whl')}"]}}`,
        skills: {
          'slides/SKILL.md': '# Slides\n\nMakes slides.',
          'slides/package.json': '{"dependencies": {"@acme/deck": "file:deck.tgz"}}',
          'slides/.npmrc': 'fund=false',
          'slides/deck.tgz': tarball({
            'package.json': '{"name": "@acme/deck", "version": "1.0.0"}',
            'index.js': 'module.exports = "deck";',
          }),
        },
      });
      expect((await runCli(['deps', '--skills', s.skillsDir, '--data', s.dataDir])).code).toBe(0);
      const w = await createWorkspace(s);
      expect(await w.output('python', 'import granted; print(granted.VERSION)')).toBe('2.0');
      const code = `import deck from '@acme/deck'; console.log(deck, require('@acme/deck'));`;
      expect((await w.run('js', code)).data.exit_code).toBe(1);
      expect((await w.run('js', code, { skills: ['slides'] })).data).toMatchObject({
        stdout: 'deck deck\n',
        restarted: true,
      });
      expect((await w.run('bash', 'ls -a "$SKILLS_DIR/slides/node_modules/.."')).data.stderr).toContain(
        'Permission denied',
      );
    },
  );

  test('skillhost shell runs a script with the skills and attached files', async () => {
    const cwd = writeFiles(tempFolder(), { 'in.txt': 'hello' });
    writeFiles(join(cwd, 'skills'), SKILLS);
    const stdin = 'python "$SKILLS_DIR/notes/scripts/shout.py" $(cat in.txt) > loud.txt\nseq 20000\nexit 3';
    const { code, stdout } = await runCli(['shell', 'notes', '--attach', 'in.txt', '--save-to', 'out'], {
      cwd,
      stdin,
    });
    expect([code, stdout.split('\n').length]).toEqual([3, 20_001]);
    expect(readFileSync(join(cwd, 'out/loud.txt'), 'utf8')).toBe('HELLO\n');
    expect(readdirSync(join(cwd, 'out'))).toEqual(['in.txt', 'loud.txt']);
  });
});
