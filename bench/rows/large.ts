import { timeCall } from '../harness/load.ts';
import { interleave, median, rateRow, repeat, type Row } from '../harness/rounds.ts';
import { largeSample } from '../harness/samples.ts';
import { residentMb, type Servers } from '../harness/servers.ts';
import { SPLIT, writeSkills } from '../harness/skills.ts';

export async function large(servers: Servers): Promise<Row[]> {
  const root = writeSkills([SPLIT]);
  const work = { samples: [largeSample(1e6)], connections: 8 };
  const { ours, fastify } = await interleave({
    ours: { ...work, url: (await servers.skillhost(root)).url },
    fastify: { ...work, url: (await servers.peer('fastify')).url },
  });

  const cost = async (megabytes: number): Promise<{ ms: number; mb: number }> => {
    const server = await servers.skillhost(root);
    await timeCall(server.url, largeSample(100));
    const idleMb = residentMb(server);
    const sample = largeSample(megabytes * 1e6);
    const ms = median(await repeat(9, () => timeCall(server.url, sample)));
    return { ms, mb: residentMb(server, 'VmHWM') - idleMb };
  };
  const [one, nine] = [await cost(1), await cost(9)];
  const [time, memory] = [nine.ms / one.ms, nine.mb / one.mb];
  return [
    rateRow('1 MB in and out', ours, 'bare Fastify', fastify, 0.5),
    {
      work: '9 MB against 1 MB',
      measured: `${time.toFixed(1)}× the time, ${memory.toFixed(1)}× the memory`,
      goal: 'linear (at most 12×)',
      met: Math.max(time, memory) <= 12,
    },
  ];
}
