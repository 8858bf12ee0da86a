import { createReadStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { processTree } from '../../src/sandbox/proc.ts';
import { metric, residentMb, Servers } from '../harness/servers.ts';
import { apiSkill, importMcpServers, writeSkills } from '../harness/skills.ts';
import { disturb } from './disturb.ts';
import { API_KEY, SKILLS, Traffic } from './traffic.ts';

const IDLE_SECONDS = 60;
const calls = Number(process.argv[2] ?? 1_000_000);
const servers = new Servers();
const root = writeSkills([...SKILLS, apiSkill((await servers.peer('upstream')).url)]);
importMcpServers(root, (await servers.peer('mcp')).url);
const flags = ['--idle-seconds', String(IDLE_SECONDS), '--workspaces'];
const server = await servers.skillhost(root, flags, {
  SKILLHOST_API_KEY: API_KEY,
  NODE_OPTIONS: `--import=${new URL('collect-garbage.js', import.meta.url).href}`,
});

try {
  const traffic = new Traffic(server.url);
  await traffic.addAgents(3);
  // Libraries load and the heap finds its size on first use, so the baseline is taken after some traffic.
  await traffic.send(Math.ceil(calls / 20));
  await traffic.sendEveryKind();
  const before = await atRest();
  const stopDisturbing = disturb(server, root);
  await traffic.send(calls);
  console.log(stopDisturbing(), traffic.byCode, { succeeded: traffic.succeededBySkill });
  const after = await atRest();
  console.table({ before, after });

  const counted = await metric(server, 'skillhost_invocations_total');
  expect(
    `every one of ${traffic.sent} calls was answered (the server counted ${counted}, steps included)`,
    !traffic.byCode.has('unanswered'),
  );
  expect('each answer was its own, and right', traffic.wrong.length === 0, traffic.wrong.slice(0, 5));
  expect(
    'every kind of call succeeded at times',
    traffic.neverSucceeded.length === 0,
    traffic.neverSucceeded,
  );
  expect(
    'no job is left',
    (await metric(server, 'skillhost_jobs_waiting')) + (await metric(server, 'skillhost_jobs_queued')) === 0,
  );
  for (const name of ['descriptors', 'processes', 'runFolderEntries'] as const)
    expect(`${name} end where they began`, after[name] <= before[name]);
  expect('memory ends within a quarter of where it began', after.residentMb <= before.residentMb * 1.25);
  await stopUnderLoad(traffic);
} finally {
  await servers.stop();
}

/** Once idle workers have been reaped. */
async function atRest(): Promise<
  Record<'descriptors' | 'processes' | 'runFolderEntries' | 'residentMb', number>
> {
  await delay((IDLE_SECONDS + 10) * 1000);
  // V8 shrinks an idle heap at a time of its own choosing, and its young generation alone is 32 MB.
  process.kill(server.pid, 'SIGUSR2');
  await delay(3000);
  return {
    descriptors: readdirSync(`/proc/${server.pid}/fd`).length,
    processes: processTree(server.pid, 1000, 'all').length,
    // `withFileTypes` keeps it from following links.
    runFolderEntries: readdirSync(join(server.dataDir, 'run'), { recursive: true, withFileTypes: true })
      .length,
    residentMb: Math.round(residentMb(server)),
  };
}

/** The log has a line for each call that the server accepted; each must have reached its client. */
async function stopUnderLoad(traffic: Traffic): Promise<void> {
  // A job outlives its request, so the log could not be compared with the answers.
  traffic.sendsJobs = false;
  const [, exitCode] = await Promise.all([traffic.send(100_000), delay(3000).then(() => server.stop())]);
  const ids = new Set<string>();
  let logged = 0;
  for await (const line of createInterface(createReadStream(server.logFile))) {
    if (!line.endsWith('"msg":"call"}') || /"parent"|"skill":"gated/.test(line)) continue;
    ids.add((JSON.parse(line) as { id: string }).id);
    logged++;
  }
  const answered = traffic.sent - traffic.jobs - (traffic.byCode.get('unanswered') ?? 0);
  expect(
    `through SIGTERM, ${logged} calls were accepted and ${answered} answered, each once`,
    logged === answered && ids.size === logged,
  );
  expect('it then exited cleanly', exitCode === 0 && traffic.wrong.length === 0, traffic.wrong.slice(0, 5));
}

function expect(claim: string, holds: boolean, evidence: string[] = []): void {
  console.log(holds ? 'ok  ' : 'FAIL', claim, ...(holds ? [] : evidence));
  if (!holds) process.exitCode = 1;
}
