import { spawnSync } from 'node:child_process';
import { cpus } from 'node:os';
import type { Row } from './harness/rounds.ts';
import { Servers } from './harness/servers.ts';
import { jobs, postgresJobs } from './jobs.ts';
import { agents, apiWrapper, fetchAndFiles, firstCalls, smallMemory, zipf } from './rows/agent-traffic.ts';
import { catalog, start } from './rows/catalog.ts';
import { first, fresh } from './rows/cold.ts';
import { dispatch } from './rows/dispatch.ts';
import { httpProxy, httpWaiting } from './rows/http-skills.ts';
import { importedMcp } from './rows/imported-mcp.ts';
import { large } from './rows/large.ts';
import { mcp } from './rows/mcp.ts';
import { neighbours, spread } from './rows/neighbours.ts';
import { pythonFresh, pythonScripts } from './rows/python.ts';
import { latency, rest } from './rows/rest.ts';
import { safeguards } from './rows/safeguards.ts';
import { computing, waiting } from './rows/slow-handlers.ts';
import { idleWorkspaces, workspaceRuns } from './rows/workspaces.ts';
import { storedSteps, workflow } from './rows/workflow.ts';

const GROUPS: Record<string, (servers: Servers) => Promise<Row[]>> = {
  rest,
  latency,
  safeguards,
  mcp,
  importedMcp,
  workflow,
  storedSteps,
  waiting,
  computing,
  large,
  neighbours,
  spread,
  zipf,
  agents,
  smallMemory,
  apiWrapper,
  fetchAndFiles,
  httpWaiting,
  httpProxy,
  firstCalls,
  fresh,
  pythonFresh,
  pythonScripts,
  first,
  start,
  catalog,
  dispatch,
  workspaceRuns,
  idleWorkspaces,
  jobs,
  postgresJobs,
};

if (spawnSync('wrk', ['--version']).error)
  throw new Error('The benchmark needs wrk: apt-get install wrk, or brew install wrk.');
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GROUPS);

console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}\n`);
console.log('| Work | Measured | Goal | Met |\n|---|---|---|---|');
for (const name of names) {
  const group = GROUPS[name];
  if (!group) throw new Error(`No group ${name}. Choose from: ${Object.keys(GROUPS).join(', ')}`);
  const servers = new Servers();
  try {
    for (const { work, measured, goal, met } of await group(servers).finally(() => servers.stop()))
      console.log(`| ${work} | ${measured} | ${goal} | ${met ? 'yes' : '**no**'} |`);
  } catch (error) {
    // One group's failure must not cost the figures of the others.
    console.error(`The group ${name} failed:`, error);
    process.exitCode = 1;
  }
}
