import { shareOfIdealRate } from '../harness/load.ts';
import { interleave, rateRow, type Row } from '../harness/rounds.ts';
import { waitSamples } from '../harness/samples.ts';
import type { Server, Servers } from '../harness/servers.ts';
import { apiSkill, writeSkills } from '../harness/skills.ts';

const WAIT_MS = 500;

export async function httpWaiting(servers: Servers): Promise<Row[]> {
  const server = await startWithSkill(servers, await servers.peer('upstream'));
  const work = { samples: waitSamples('api', WAIT_MS), connections: 1000 };
  const share = await shareOfIdealRate(server, work, WAIT_MS, 3);
  return [
    {
      work: `An \`http\` skill whose API waits ${WAIT_MS} ms, 1,000 connections`,
      measured: `${Math.round(share * 100)}% of the ideal rate`,
      goal: '90%',
      met: share >= 0.9,
    },
  ];
}

export async function httpProxy(servers: Servers): Promise<Row[]> {
  const api = await servers.peer('upstream');
  const work = { samples: waitSamples('api', 0), connections: 32 };
  const { ours, proxy } = await interleave({
    ours: { ...work, url: (await startWithSkill(servers, api)).url },
    proxy: { ...work, url: (await servers.peer('proxy', api.url)).url },
  });
  return [
    rateRow('An `http` skill whose API answers at once', ours, 'a Fastify and undici proxy', proxy, 0.7),
  ];
}

function startWithSkill(servers: Servers, api: Server): Promise<Server> {
  return servers.skillhost(writeSkills([apiSkill(api.url)]));
}
