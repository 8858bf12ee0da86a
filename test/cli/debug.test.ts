import { once } from 'node:events';
import { WebSocket } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { runCli, serveCli, spawnCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

const FAILING = `interface Input {
  n: number;
}

type Unused = string;

export function run({ n }: Input): number {
  console.log('got', n);
  throw new Error('too small');
}
`;

function project(files) {
  const cwd = tempFolder();
  writeFiles(`${cwd}/skills`, files);
  return cwd;
}

const failing = {
  'failing/skill.yaml': 'id: failing\ndescription: Fails.',
  'failing/exec.ts': FAILING,
  'failing/tests/cases.json': '[{"name": "one", "input": {"n": 1}, "output": 1}]',
};

function start(args: string[], cwd: string) {
  const child = spawnCli(args, { cwd });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (output[name] += chunk));
  return { child, output, closed: once(child, 'close') };
}

test('a TypeScript stack names the source file and line, in run and in a failing test', async () => {
  const cwd = project(failing);
  expect((await runCli(['run', 'failing', '--n', '1'], { cwd })).stderr).toMatch(/exec\.ts:9:9/);
  expect((await runCli(['test', 'failing'], { cwd })).stdout).toMatch(/got 1[^]*exec\.ts:9:9/);
});

test("a failed call's prints and stack are in the journal and in `logs`, after a restart, without credentials", async () => {
  const cwd = project({
    ...failing,
    ...codeSkill(
      'login',
      'export function run({ password }) { console.log("with", password); throw new Error(password); }',
    ),
  });
  const first = await serveCli([], { cwd });
  const { id } = await first.invoke('failing', { n: 1 });
  await first.invoke('login', { password: 'hunter2-x' });
  const asCaller = await first.request('GET', `/v1/invocations/${id}`);
  await first.stop();
  const second = await serveCli([], { cwd });
  onTestFinished(() => second.stop().then(() => {}));
  const { invocations } = (await second.admin('GET', '/v1/invocations')).body;
  expect(invocations).toMatchObject([
    { logs: [{ message: 'with ***' }], redacted: ['/arguments/password'] },
    { id, stack: expect.stringContaining('exec.ts:9:9'), logs: [{ level: 'info', message: 'got 1' }] },
  ]);
  expect(JSON.stringify(invocations)).not.toContain('hunter2');
  expect(JSON.stringify(asCaller.body)).not.toMatch(/exec\.ts|got 1/);
  const { stdout } = await runCli(['logs', id, '--url', second.url], { cwd });
  expect(stdout).toMatch(/^failing@.* failed in .*\n {2}info {2}got 1\n {2}EXEC_FAILED: [^]*exec\.ts:9:9/);
});

test('run takes a context and secrets, by value or from a variable', async () => {
  const code = 'export const run = (_, ctx) => [ctx.context, ctx.secrets.a.length, ctx.secrets.B.length];';
  const cwd = project(codeSkill('echo', code, 'permissions: {secrets: [a, B]}'));
  const args = ['run', 'echo', '--context', '{"tier": 1}', '--secret', 'a=x=yz1', '--secret', 'B'];
  const { stdout } = await runCli(args, { cwd, env: { B: 'abcdefg' } });
  expect(JSON.parse(stdout).data).toEqual([{ tier: 1 }, 5, 7]);
  expect((await runCli(args, { cwd })).stderr).toContain('Write NAME=VALUE, or set that variable');
});

test('test --watch runs again after an edit, until it is interrupted', async () => {
  const cwd = project(failing);
  const { child, output, closed } = start(['test', 'failing', '--watch'], cwd);
  await expect.poll(() => output.stdout).toContain('0 passed, 1 failed');
  writeFiles(`${cwd}/skills`, { 'failing/exec.ts': 'export const run = (): number => 1;' });
  await expect.poll(() => output.stdout).toContain('1 passed, 0 failed');
  child.kill('SIGINT');
  expect((await closed)[0]).toBe(0);
});

test.each(['def', 'async def'])(
  'run --inspect gives pdb the terminal, for "%s", and lifts the timeout',
  async (def) => {
    const code = `${def} run(word):\n    longer = word + "s"\n    breakpoint()\n    return longer\n`;
    const cwd = project(codeSkill('plural', code, 'timeout: 1ms'));
    const stdin = 'continue\np longer.upper()\n!longer = "edited"\ncontinue\n';
    const { stdout, stderr } = await runCli(['run', 'plural', '--inspect', '--word', 'cat'], { cwd, stdin });
    expect(stderr).toMatch(/\(Pdb\)[^]*exec\.py\(\d\)[^]*'CATS'/);
    expect(JSON.parse(stdout).data).toBe('edited');
  },
);

test("run --inspect waits for Node's debugger, and pauses before the handler", async () => {
  const cwd = project(codeSkill('twice', 'export const run = ({ word }) => word + word;'));
  const { output, closed } = start(['run', 'twice', '--inspect', '0', '--word', 'ab'], cwd);
  await expect.poll(() => output.stderr).toMatch(/ws:\/\/127\.0\.0\.1:\d+\/[\w-]{36}/);
  const socket = new WebSocket(/ws:\S+/.exec(output.stderr)![0]);
  const messages: any[] = [];
  socket.onmessage = ({ data }) => messages.push(JSON.parse(data));
  await once(socket, 'open');
  const send = (id, method, params = {}) => socket.send(JSON.stringify({ id, method, params }));
  send(1, 'Debugger.enable');
  send(2, 'Runtime.runIfWaitingForDebugger');
  const paused = () => messages.find(({ method }) => method === 'Debugger.paused');
  await expect.poll(paused).toBeDefined();
  const { callFrameId } = paused().params.callFrames[0];
  send(3, 'Debugger.evaluateOnCallFrame', { callFrameId, expression: 'args[0].word = "cd"' });
  send(4, 'Debugger.resume');
  await closed;
  expect(JSON.parse(output.stdout).data).toBe('cdcd');
});
