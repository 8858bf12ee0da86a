import { setTimeout as delay } from 'node:timers/promises';
import { load, type Load } from '../harness/load.ts';
import { median, repeat, type Row } from '../harness/rounds.ts';
import { sample, splitSamples, waitSamples } from '../harness/samples.ts';
import { metric, type Servers } from '../harness/servers.ts';
import { manySkills, SPLIT, writeSkills } from '../harness/skills.ts';

export async function neighbours(servers: Servers): Promise<Row[]> {
  const timeout = { timeout: '1s' };
  const root = writeSkills([
    SPLIT,
    { id: 'hangs', handler: 'wait.ts', manifest: timeout },
    { id: 'spins', handler: 'compute.ts', manifest: timeout },
    { id: 'flooded', handler: 'wait.ts' },
  ]);
  const disturbances: Record<string, Omit<Load, 'url'>> = {
    hangs: { samples: waitSamples('hangs', 1e6), connections: 8 },
    spins: { samples: [sample('spins', { tag: 0, rounds: 1e14 }, {})], connections: 8 },
    'is flooded': { samples: waitSamples('flooded', 100), connections: 1000 },
  };
  const rows: Row[] = [];
  for (const [name, disturbance] of Object.entries(disturbances)) {
    const { url } = await servers.skillhost(root);
    const quick = { url, samples: splitSamples(), connections: 32, seconds: 2 };
    await load({ ...quick, seconds: 5 });
    const p99Ms = async (): Promise<number> => median(await repeat(3, async () => (await load(quick)).p99Ms));
    const alone = await p99Ms();
    const [disturbed] = await Promise.all([
      delay(1000).then(p99Ms),
      load({ ...disturbance, url, seconds: 3 * quick.seconds + 2, mayFail: true }),
    ]);
    const times = disturbed / alone;
    rows.push({
      work: `A quick skill's p99 while another ${name}`,
      measured: `${times.toFixed(2)}× its p99 alone`,
      goal: 'at most 3×',
      met: times <= 3,
    });
    await servers.stop();
  }
  return rows;
}

export async function spread(servers: Servers): Promise<Row[]> {
  const cap = 64;
  const skills = manySkills(300);
  const server = await servers.skillhost(writeSkills(skills), ['--max-workers', String(cap)]);
  const [{ perSecond, failed }, workers] = await Promise.all([
    load({
      url: server.url,
      samples: splitSamples(skills.map(({ id }) => id)),
      connections: 32,
      seconds: 20,
      mayFail: true,
    }),
    repeat(80, () => delay(200).then(() => metric(server, 'skillhost_workers'))),
  ]);
  const most = Math.max(...workers);
  const measured = `at most ${most} workers of ${cap}, ${failed} failed, ${Math.round(perSecond)} calls a second`;
  return [
    {
      work: 'Traffic spread evenly over 300 skills',
      measured,
      goal: 'under the cap, none failed',
      met: most <= cap && failed === 0,
    },
  ];
}
