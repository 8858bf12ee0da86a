import { existsSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { isRunning } from '../confinement/support.ts';
import { codeSkill } from '../support/files.ts';
import { bearer, type TestService } from '../support/service.ts';
import { cannotConfine, createWorkspace, startWithWorkspaces, workspaceAt } from './support.ts';

describe.skipIf(cannotConfine)('runs', () => {
  let s: TestService;
  beforeAll(async () => {
    s = await startWithWorkspaces({
      policy: 'workspaces: {calls: 250, memory: 256MB}',
      env: { GRANTED: 'granted-value' },
    });
  });
  afterAll(() => s.close());

  test.each([
    ['bash', 'echo out; echo é >&2; (exit 3)'],
    ['python', 'import sys; print("out"); print("é", file=sys.stderr); sys.exit(3)'],
    ['js', 'console.log("out"); console.error("é"); process.exitCode = await Promise.resolve(3);'],
  ])('%s gives its output and exit code', async (language, code) => {
    const result = await (await createWorkspace(s)).run(language, code);
    expect(result).toMatchObject({
      id: expect.stringMatching(/^req_/),
      success: true,
      skill: 'workspace.run',
    });
    expect(result.data).toEqual({ exit_code: 3, stdout: 'out\n', stderr: 'é\n', restarted: false });
  });

  test("Python's variables, the shell's directory and background processes last", async () => {
    const w = await createWorkspace(s);
    await w.output('python', 'total = 41');
    const pid = await w.output('bash', 'set -e; mkdir sub; cd sub; export NAME=kept; sleep 300 & echo $!');
    const failed = await w.run('python', 'total += 1\n1 / 0');
    expect(failed.data.exit_code).toBe(1);
    expect(failed.data.stderr).toMatch(
      /^Traceback.*\n {2}File "<run 2>", line 2.*\n {4}1 \/ 0\n[^]*ZeroDivisionError/,
    );
    expect((await w.run('bash', 'echo "unclosed')).data.exit_code).not.toBe(0);
    expect((await w.run('bash', 'cat; nonesuch')).data).toMatchObject({
      exit_code: 127,
      stderr: expect.stringMatching(/^bash: line 1: nonesuch/),
    });
    expect(await w.output('python', 'print(total)')).toBe('42');
    expect(await w.output('bash', `kill -0 ${pid} && echo $NAME \${PWD##*/}`)).toBe('kept sub');
    await w.send('DELETE');
    await expect.poll(() => isRunning(Number(pid))).toBe(false);
    expect((await w.run('bash', 'true')).error.code).toBe('NOT_FOUND');
  });

  test('an interpreter that exits is replaced, and the next run in its language says so', async () => {
    const w = await createWorkspace(s);
    await w.output('python', 'kept = 1');
    expect((await w.run('bash', 'exit 7')).data).toMatchObject({ exit_code: 7, restarted: false });
    expect((await w.run('python', 'print(kept); import os; os.abort()')).data).toMatchObject({
      stdout: '1\n',
      exit_code: 134,
      restarted: false,
    });
    for (const [language, code] of [
      ['bash', ':'],
      ['python', 'pass'],
    ]) {
      expect((await w.run(language, code)).data.restarted).toBe(true);
      expect((await w.run(language, code)).data.restarted).toBe(false);
    }
  });

  test('a timeout quotes the output, keeps the files, and is counted and journaled', async () => {
    const w = await createWorkspace(s);
    await w.output('python', 'lost = 1');
    const stopped = await w.run(
      'python',
      'open("partial", "w").write("x"); print("so far")\nwhile True: pass',
      { timeout: 1 },
    );
    expect(stopped.error).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('so far') });
    const next = await w.run('python', 'print(open("partial").read(), "lost" in globals())');
    expect(next.data).toMatchObject({ stdout: 'x False\n', restarted: true });
    expect((await s.request('GET', `/v1/invocations/${stopped.id}`)).body.error.code).toBe('TIMEOUT');
    expect((await s.http.get('/metrics')).text).toMatch(
      /skillhost_invocations_total\{skill="workspace.run".*TIMEOUT/,
    );
  });

  test('bad input is refused, and the process lives on', async () => {
    const w = await createWorkspace(s);
    await w.output('python', 'kept = 1');
    for (const rest of [{ timeout: 'soon' }, { timeout: -1 }, { language: 'ruby' }])
      expect((await w.run('python', 'pass', rest)).error.code).toBe('INVALID_PARAMS');
    expect((await w.run('python', 'pass', { skills: ['hidden'] })).error.code).toBe('SKILL_NOT_FOUND');
    expect(await w.output('python', 'print(kept)')).toBe('1');
  });

  test.each([
    ['bash', 'yes', /printed more than/],
    ['python', 'import time; held = b"x" * 400_000_000; time.sleep(60)', /memory limit/],
    ['bash', 'for i in $(seq 100); do sleep 60 & done; wait', /processes/],
  ])('a limit stops %s: %s', async (language, code, message) => {
    const w = await createWorkspace(s);
    expect((await w.run(language, code)).error).toMatchObject({
      code: 'RESOURCE_EXCEEDED',
      message: expect.stringMatching(message),
    });
    expect((await w.run('bash', ':')).data.restarted).toBe(true);
  });

  test('long output is trimmed, and the whole is in a file', async () => {
    const w = await createWorkspace(s);
    const { data, files } = await w.run('bash', 'seq 100000');
    expect(data.stdout).toMatch(/^1\n2\n[^]{6000,13000}\n100000\n$/);
    expect(data.stdout).toContain(files[0].path);
    expect((await s.request('GET', files[0].url)).body.split('\n')).toHaveLength(100_001);
    for (let run = 0; run < 3; run++) await w.run('bash', 'yes | head -c 12M');
    expect(await w.paths()).toHaveLength(2);
  });

  test('runs take turns', async () => {
    const w = await createWorkspace(s, { files: { count: '0' } });
    const code = 'n=$(cat count); sleep 0.01; echo $((n + 1)) > count';
    await Promise.all(Array.from({ length: 8 }, () => w.output('bash', code)));
    expect((await w.send('GET', '/files/count')).body).toBe('8\n');
  });

  test('a repeat with an Idempotency-Key gets the first workspace and the first result', async () => {
    const key = { 'idempotency-key': 'once' };
    const [first, second] = [await createWorkspace(s, {}, key), await createWorkspace(s, {}, key)];
    expect(second.id).toBe(first.id);
    const result = await first.run('bash', 'echo x >> log');
    expect(await second.run('bash', 'echo x >> log')).toMatchObject({ id: result.id, files: result.files });
    expect((await first.send('GET', '/files/log')).body).toBe('x\n');
  });

  test('a repeat stores the files if the first attempt stopped before it did', async () => {
    const key = { 'idempotency-key': 'interrupted' };
    const first = await createWorkspace(s, {}, key);
    await createWorkspace(s, { files: { a: 'a' } }, key);
    expect(await first.paths()).toEqual(['a']);
  });

  test('a script can be made executable', async () => {
    const w = await createWorkspace(s);
    expect(await w.output('bash', `printf '#!/bin/sh\\necho ran' > s.sh && chmod +x s.sh && ./s.sh`)).toBe(
      'ran',
    );
  });

  test.each([
    ['bash', 'echo x > /tmp/notes.txt', '$TMPDIR'],
    ['python', 'open("/tmp/notes.txt", "w")', '$TMPDIR'],
    ['python', 'import nonesuch', 'installed by the operator'],
    ['js', 'require("nonesuch")', 'installed by the operator'],
  ])('%s: %s says what to do instead', async (language, code, hint) => {
    expect((await (await createWorkspace(s)).run(language, code)).data.stderr).toContain(hint);
  });

  test.runIf(existsSync('/usr/lib/node_modules/npm') && process.execPath === '/usr/bin/node')(
    "Node's global packages can be imported, and npm does not wait for the network",
    async () => {
      const w = await createWorkspace(s);
      const script = `echo 'console.log(require("npm/package.json").name)' > $TMPDIR/a.js; node $TMPDIR/a.js`;
      expect(await w.output('bash', script)).toBe('npm');
      expect((await w.run('bash', 'npm install -g docx')).data.stderr).toContain('ENOTCACHED');
    },
  );

  test('a named skill has only its public files, read-only, and can be added without a restart', async () => {
    const w = await createWorkspace(s);
    await w.output('bash', 'KEPT=1');
    const listed = await w.output('bash', 'echo $KEPT; cd "$SKILLS_DIR"; find . -type f | sort', {
      skills: ['notes', 'add'],
    });
    expect(listed.split('\n')).toEqual(['1', './notes/SKILL.md', './notes/scripts/shout.py']);
    expect(await w.output('bash', 'python notes/scripts/shout.py hi')).toBe('HI');
    expect((await w.run('bash', 'echo x >> notes/SKILL.md')).data.stderr).toContain('Permission denied');
    expect((await w.send('GET')).body.skills).toEqual(['notes', 'add']);
    await s.write({ 'notes/scripts/shout.py': 'print("edited")' });
    expect(await w.output('bash', 'python "$SKILLS_DIR/notes/scripts/shout.py"')).toBe('edited');
  });

  describe('calling skills', () => {
    test.each([
      [
        'python',
        `from skillhost import skills, SkillError
from concurrent.futures import ThreadPoolExecutor
print(sum(ThreadPoolExecutor(4).map(lambda n: skills.add(a=n)["sum"], [1, 2])))
try: skills.add(a=13)
except SkillError as error: print(error.code)`,
      ],
      [
        'js',
        `import { skills, SkillError } from 'skillhost';
const [one, two] = await Promise.all([skills.add({ a: 1 }), require('skillhost').skills.add({ a: 2 })]);
console.log(one.sum + two.sum);
await skills.add({ a: 13 }).catch((error) => console.log(error instanceof SkillError && error.code));`,
      ],
      [
        'bash',
        `skill add '{"a": 1}' >/dev/null; echo '{"a": 1, "b": 2}' | skill add - | tr -dc 0-9; echo
skill add '{"a": 13}' 2>error || cut -d: -f1 error`,
      ],
    ])('from %s, where a failure can be caught', async (language, code) => {
      const { data, steps } = await (await createWorkspace(s)).run(language, code);
      expect(data).toMatchObject({ stdout: '3\nUNLUCKY\n', stderr: '', exit_code: 0 });
      expect(steps).toMatchObject([
        { skill: 'add', outcome: 'succeeded' },
        { skill: 'add', outcome: 'succeeded' },
        { skill: 'add', outcome: 'failed', code: 'UNLUCKY' },
      ]);
    });

    test('from scripts that the shell starts, with large values and exact integers', async () => {
      const files = {
        'a.py':
          'from skillhost import skills\nv = skills.who_am_i(n=2**62 + 1, s="x" * 500000)["input"]\nprint(v["n"], len(v["s"]))',
        'b.mjs': `import { skills } from 'skillhost';
          const { input } = await skills['who-am-i']({ n: 2n ** 62n + 1n, s: 'x'.repeat(500000) });
          console.log(String(input.n), input.s.length);`,
      };
      const output = await (await createWorkspace(s, { files })).output('bash', 'python3 a.py && node b.mjs');
      expect(output).toBe('4611686018427387905 500000\n4611686018427387905 500000');
    });

    test('with the context and secrets, which the code itself never has', async () => {
      const secrets = { token: 'a-stored-secret' };
      const w = await createWorkspace(s, {
        skills: ['who-am-i'],
        context: { user: 'ann', plan: 'free' },
        secrets,
      });
      const seen = await w.output('bash', 'skill who-am-i', { context: { plan: 'paid' } });
      expect(JSON.parse(seen)).toEqual({
        input: {},
        context: { user: 'ann', plan: 'paid' },
        tokenLength: 15,
      });
      expect(await w.output('bash', 'env')).not.toMatch(/a-stored-secret|granted-value/);
      const rows = await s.service.store.tables<any>().selectFrom('workspaces').selectAll().execute();
      expect(JSON.stringify(rows)).not.toContain('a-stored-secret');
    });

    test('a call that needs approval throws, and names the job that waits', async () => {
      await s.write(
        codeSkill(
          'refund',
          'export const run = (input) => input;',
          'approval: {when: {value: "{{request.amount}}", greater_than: 10}}',
        ),
      );
      const code = `from skillhost import skills, SkillError
print(skills.refund(amount=1))
try: skills.refund(amount=50)
except SkillError as error: print(error.code, error.message)`;
      const output = await (await createWorkspace(s)).output('python', code);
      expect(output).toMatch(/^\{'amount': 1\}\nAPPROVAL_REQUIRED /);
      const job = `/v1/invocations/${/req_\w+/.exec(output)![0]}`;
      const waiting = (await s.request('GET', job)).body;
      expect(waiting.status).toBe('waiting');
      await s.admin('POST', `/v1/approvals/${waiting.approval.id}`, { decision: 'approve' });
      expect((await s.request('GET', `${job}?wait=30`)).body.data).toEqual({ amount: 50 });
    });

    test('up to the limit for a run, and never an internal skill', async () => {
      const code = `from skillhost import skills, SkillError
def code_of(call):
    try: call()
    except SkillError as error: return error.code
print(code_of(skills.hidden), code_of(lambda: [skills.add(a=1) for _ in range(300)]))`;
      const w = await createWorkspace(s);
      const { data, steps } = await w.run('python', code);
      expect([data.stdout, steps.length]).toEqual(['SKILL_NOT_FOUND RESOURCE_EXCEEDED\n', 250]);
      expect(await w.output('python', 'print(skills.add(a=1))')).toBe("{'sum': 1}");
    });
  });

  // Last, because the first agent ends keyless access.
  test('a workspace belongs to one caller, and an agent needs permission and keeps its pins', async () => {
    const agent = async (name: string, workspaces?: boolean) =>
      bearer((await s.admin('PUT', `/v1/agents/${name}`, { skills: { add: '*' }, workspaces })).body.key);
    const [ann, bob, eve] = [await agent('ann', true), await agent('bob', true), await agent('eve')];
    expect((await s.request('POST', '/v1/workspaces', {}, eve)).status).toBe(403);
    expect((await s.request('GET', '/v1/tools', undefined, eve)).body.tools).toHaveLength(1);
    expect((await s.request('POST', '/v1/workspaces', { skills: ['notes'] }, ann)).status).toBe(404);

    const w = await createWorkspace(s, { files: { note: 'private' } }, ann);
    expect((await w.run('bash', `skill add '{"a": 1}' && skill who-am-i`)).data).toMatchObject({
      stdout: '{"sum": 1}\n',
      stderr: expect.stringContaining('SKILL_NOT_FOUND'),
    });
    const asBob = workspaceAt(s, w.id, bob);
    for (const [method, path] of [
      ['GET', ''],
      ['DELETE', ''],
      ['GET', '/files'],
      ['GET', '/files/note'],
      ['PUT', '/files/note'],
      ['DELETE', '/files/note'],
    ])
      expect((await asBob.send(method, path)).status).toBe(404);
    expect((await asBob.run('bash', ':')).error.code).toBe('NOT_FOUND');
    expect(
      (await s.request('GET', '/v1/workspaces?caller=agent:ann', undefined, bob)).body.workspaces,
    ).toEqual([]);

    expect((await s.admin('GET', '/v1/workspaces?caller=agent:ann')).body.workspaces).toMatchObject([
      { id: w.id, size: 7, active: true },
    ]);
    expect(
      (await s.admin('POST', `/v1/workspaces/${w.id}/run`, { language: 'bash', code: ':' })).status,
    ).toBe(404);
    await s.admin('PUT', '/v1/agents/ann', { skills: { add: '*' } });
    expect((await w.run('bash', ':')).error.code).toBe('PERMISSION_DENIED');
    expect((await s.admin('DELETE', `/v1/workspaces/${w.id}`)).status).toBe(200);
  });
});
