import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { processTree } from '../../src/sandbox/proc.ts';
import { median, type Row } from '../harness/rounds.ts';
import { scratchPath } from '../harness/scratch.ts';
import { metric, type Server, type Servers } from '../harness/servers.ts';
import { SPLIT, writeSkills } from '../harness/skills.ts';
import { defaultPython } from './python.ts';

const CODE = 'import json, re\nprint(json.dumps(len(re.findall("a", "banana")) * 1001))';
const ANSWER = '3003\n';
const ROUNDS = 41;
const WARM_UP_ROUNDS = 10;
/** Lets the work that follows a response, such as preparing the next fork, end before the next measurement. */
const PAUSE_MS = 30;
const IDLE_WORKSPACES = 1000;

const agent = new Agent({ keepAlive: true });

export async function workspaceRuns(servers: Servers): Promise<Row[]> {
  const server = await servers.skillhost(writeSkills([SPLIT]), ['--workspaces']);
  const python = await defaultPython();
  const [plain, first, later]: [number[], number[], number[]] = [[], [], []];
  for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
    let id = '';
    plain.push(await time(async () => check((await promisify(execFile)(python, ['-c', CODE])).stdout)));
    first.push(await time(async () => run(server, (id = await create(server)))));
    later.push(await time(() => run(server, id)));
  }
  const typicalMs = (times: number[]): number => median(times.slice(WARM_UP_ROUNDS));
  const row = (work: string, times: number[], most: number): Row => {
    const [ours, theirs] = [typicalMs(times), typicalMs(plain)];
    const measured = `${(ours / theirs).toFixed(2)}× a plain \`python3\` (${ours.toFixed(1)} against ${theirs.toFixed(1)} ms)`;
    return { work, measured, goal: `at most ${most}×`, met: ours <= most * theirs };
  };
  return [row('A new workspace and its first Python run', first, 1), row('A later Python run', later, 0.2)];
}

/** Each workspace has run code. The idle time is shortened, so that the benchmark need not wait five minutes. */
export async function idleWorkspaces(servers: Servers): Promise<Row[]> {
  const policy = scratchPath();
  writeFileSync(policy, 'workspaces: {idle: 1s}');
  const server = await servers.skillhost(writeSkills([SPLIT]), ['--workspaces', '--policy', policy]);
  const processesWhenIdle = async (workspaces: number): Promise<number> => {
    for (let count = 0; count < workspaces; count++) await run(server, await create(server));
    await delay(3000);
    return processTree(server.pid, Infinity, 'all').length;
  };
  // The first one starts the template, which all of them share.
  const before = await processesWhenIdle(1);
  const added = (await processesWhenIdle(IDLE_WORKSPACES - 1)) - before;
  const held = added + (await metric(server, 'skillhost_workspace_processes'));
  return [{ work: '1,000 idle workspaces', measured: `${held} processes`, goal: '0', met: held <= 0 }];
}

async function time(work: () => Promise<unknown>): Promise<number> {
  await delay(PAUSE_MS);
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function create(server: Server): Promise<string> {
  return (await post<{ id: string }>(server, '/v1/workspaces', {})).id;
}

async function run(server: Server, id: string): Promise<void> {
  const body = { language: 'python', code: CODE };
  const result = await post<{ data?: { stdout: string } }>(server, `/v1/workspaces/${id}/run`, body);
  check(result.data?.stdout ?? JSON.stringify(result));
}

function check(stdout: string): void {
  if (stdout !== ANSWER) throw new Error(`Wrong answer: ${stdout}`);
}

function post<Result>({ url }: Server, path: string, body: object): Promise<Result> {
  return new Promise((resolve, reject) => {
    const options = { method: 'POST', agent, headers: { 'content-type': 'application/json' } };
    request(url + path, options, (response) => resolve(json(response) as Promise<Result>))
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}
