import { interleave, rateRow, ratio, timeRow, typical, type Row } from '../harness/rounds.ts';
import { splitSamples } from '../harness/samples.ts';
import type { Servers } from '../harness/servers.ts';
import { SPLIT, writeSkills } from '../harness/skills.ts';

export async function rest(servers: Servers): Promise<Row[]> {
  const { url } = await servers.skillhost(writeSkills([SPLIT, { id: 'split_py', handler: 'split.py' }]));
  const work = { samples: splitSamples(), connections: 32 };
  const { js, python, piscina, fastify } = await interleave({
    js: { ...work, url },
    piscina: { ...work, url: (await servers.peer('piscina')).url },
    python: { ...work, url, samples: splitSamples('split_py') },
    fastify: { ...work, url: (await servers.peer('fastify')).url },
  });
  const p99 = ratio(js, piscina, 'p99Ms');
  const p99s = `${typical(js, 'p99Ms').toFixed(1)} against ${typical(piscina, 'p99Ms').toFixed(1)} ms`;
  return [
    rateRow('REST, small JS handler, 32 connections', js, 'Piscina', piscina, 1.2),
    {
      work: 'The same: p99',
      measured: `${p99.toFixed(2)}× Piscina (${p99s})`,
      goal: 'at most 1×',
      met: p99 <= 1,
    },
    { ...rateRow('The same, against the ceiling', js, 'bare Fastify', fastify, 0), goal: 'none' },
    rateRow('REST, small Python handler, 32 connections', python, 'Piscina', piscina, 1),
  ];
}

export async function latency(servers: Servers): Promise<Row[]> {
  const work = { samples: splitSamples(), connections: 1 };
  const { ours, fastify } = await interleave({
    ours: { ...work, url: (await servers.skillhost(writeSkills([SPLIT]))).url },
    fastify: { ...work, url: (await servers.peer('fastify')).url },
  });
  return [
    timeRow(
      'One connection: median over bare Fastify',
      typical(ours, 'p50Ms') - typical(fastify, 'p50Ms'),
      0.25,
    ),
  ];
}
