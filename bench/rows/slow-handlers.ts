import { setTimeout as delay } from 'node:timers/promises';
import { run as hash } from '../handlers/compute.ts';
import { load, shareOfIdealRate } from '../harness/load.ts';
import { interleave, median, rateRow, repeat, timeRow, type Row } from '../harness/rounds.ts';
import { sample, waitSamples } from '../harness/samples.ts';
import { type Servers } from '../harness/servers.ts';
import { writeSkills } from '../harness/skills.ts';

const WAIT_MS = 100;

export async function waiting(servers: Servers): Promise<Row[]> {
  const root = writeSkills([
    { id: 'shared', handler: 'wait.ts', manifest: { concurrency: 256 } },
    { id: 'plain', handler: 'wait.ts' },
  ]);
  const shareOfIdeal = async (id: string, connections: number): Promise<number> => {
    const server = await servers.skillhost(root);
    const work = { samples: waitSamples(id, WAIT_MS), connections };
    return shareOfIdealRate(server, work, WAIT_MS, 3).finally(() => servers.stop());
  };
  const row = (work: string, share: number): Row => ({
    work,
    measured: `${Math.round(share * 100)}% of the ideal rate`,
    goal: '90%',
    met: share >= 0.9,
  });
  return [
    row(
      'Waits 100 ms, `concurrency: 256`, 1,000 connections',
      median(await repeat(3, () => shareOfIdeal('shared', 1000))),
    ),
    row(
      'Waits 100 ms, default manifest, 32 connections, from 3 s after the first call',
      median(await repeat(3, () => shareOfIdeal('plain', 32))),
    ),
  ];
}

export async function computing(servers: Servers): Promise<Row[]> {
  const rounds = roundsFor(20);
  const samples = Array.from({ length: 20 }, (_, tag) =>
    sample('compute', { tag, rounds }, hash({ tag, rounds })),
  );
  const { url } = await servers.skillhost(writeSkills([{ id: 'compute', handler: 'compute.ts' }]));
  // Long rounds, since the clients that leave at the end of one cost us its workers.
  const work = { samples, connections: 32, seconds: 6 };
  const { ours, piscina } = await interleave({
    ours: { ...work, url },
    piscina: { ...work, url: (await servers.peer('piscina')).url },
  });
  // The probe's own client must be warm, and so must the workers that the last round's end stopped.
  await repeat(100, () => probe(`${url}/healthz`));
  const [, probesMs] = await Promise.all([
    load({ ...work, url, seconds: 8 }),
    delay(1000).then(() => repeat(500, () => probe(`${url}/healthz`))),
  ]);
  return [
    rateRow('Computes for 20 ms', ours, 'Piscina', piscina, 0.9),
    timeRow('`/healthz` p99 meanwhile', probesMs.toSorted((a, b) => b - a)[5] ?? NaN, 10),
  ];
}

function roundsFor(ms: number): number {
  const trial = 50_000_000;
  const start = performance.now();
  hash({ tag: 1, rounds: trial });
  return Math.round((trial * ms) / (performance.now() - start));
}

async function probe(url: string): Promise<number> {
  await delay(10);
  const start = performance.now();
  await (await fetch(url)).text();
  return performance.now() - start;
}
