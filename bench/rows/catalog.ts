import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { median, repeat, timeRow, type Row } from '../harness/rounds.ts';
import { metric, residentMb, type Server, type Servers } from '../harness/servers.ts';
import { manySkills, writeSkills } from '../harness/skills.ts';

/** Node samples its event loop at this interval, and counts the interval as part of each delay. */
const SAMPLING_MS = 10;

export async function start(servers: Servers): Promise<Row[]> {
  const rows: Row[] = [];
  for (const [count, mostMs, mostMb] of [
    [1000, 1500, 150],
    [10_000, 10_000, 500],
  ] as const) {
    const root = writeSkills(manySkills(count));
    const sizesMb: number[] = [];
    const startsMs = await repeat(3, async () => {
      const server = await servers.skillhost(root);
      sizesMb.push(await delay(2000).then(() => residentMb(server)));
      await servers.stop();
      return server.startMs;
    });
    const mb = median(sizesMb);
    rows.push(timeRow(`Start with ${count.toLocaleString('en')} skills`, median(startsMs), mostMs));
    rows.push({
      work: 'The same: memory',
      measured: `${Math.round(mb)} MB`,
      goal: `${mostMb} MB`,
      met: mb <= mostMb,
    });
  }
  return rows;
}

export async function catalog(servers: Servers): Promise<Row[]> {
  const root = writeSkills(manySkills(10_000));
  const server = await servers.skillhost(root);
  const ask = async (path: string, body?: object): Promise<string> => {
    const post = {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    };
    const response = await fetch(server.url + path, body && post);
    if (!response.ok) throw new Error(`${path} answered ${response.status}`);
    return response.text();
  };
  const route = (): Promise<string> =>
    ask('/v1/route', { query: `my parcel is late, topic${Date.now() % 10_000}` });
  const actions: Record<string, () => Promise<unknown>> = {
    list: () => ask('/v1/skills?limit=1000'),
    describe: () => ask('/v1/skills/split_5000'),
    tools: () => ask('/v1/tools?format=openai'),
    route,
    '`/openapi.json`': () => ask('/openapi.json'),
    reload: async () => {
      const before = await ask('/v1/skills/split_77');
      appendFileSync(join(root, 'skill-77', 'skill.yaml'), '# edited\n');
      while ((await ask('/v1/skills/split_77')) === before) await delay(20);
      await route();
    },
  };
  const rows: Row[] = [];
  for (const [name, action] of Object.entries(actions))
    rows.push(
      timeRow(`10,000 skills, longest event-loop block: ${name}`, await longestHoldMs(server, action), 50),
    );
  const routesMs = await repeat(101, async () => {
    const from = performance.now();
    return route().then(() => performance.now() - from);
  });
  return [...rows, timeRow('10,000 skills, a routing query over HTTP', median(routesMs), 5)];
}

async function longestHoldMs(server: Server, action: () => Promise<unknown>): Promise<number> {
  // Each scrape resets the figure.
  const scrape = (): Promise<number> =>
    delay(100).then(() => metric(server, 'nodejs_eventloop_lag_max_seconds'));
  await scrape();
  await delay(100);
  for (let round = 0; round < 5; round++) await action();
  return (await scrape()) * 1000 - SAMPLING_MS;
}
