import { execFile } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { builtFile } from '../../src/core/files.ts';
import { timeCall } from '../harness/load.ts';
import { interleave, median, rateRow, repeat, type Row, timeRow } from '../harness/rounds.ts';
import { type Sample, splitSamples } from '../harness/samples.ts';
import { scratchPath } from '../harness/scratch.ts';
import { BASE_ENV, type Servers } from '../harness/servers.ts';
import { SPLIT, writeSkills } from '../harness/skills.ts';

export async function fresh(servers: Servers): Promise<Row[]> {
  const { url } = await servers.skillhost(writeSkills([{ ...SPLIT, manifest: { isolation: 'fresh' } }]));
  const work = { samples: splitSamples(), connections: 8 };
  const { ours, spawn } = await interleave({
    ours: { ...work, url },
    spawn: { ...work, url: (await servers.peer('spawn')).url },
  });
  const loneMs = await repeat(21, () => delay(300).then(() => timeCall(url, one('split'))));
  return [
    timeRow('`isolation: fresh`, a lone call', median(loneMs), 5),
    rateRow('`isolation: fresh`, under load', ours, 'an unconfined spawn for each call', spawn, 0.5),
  ];
}

export async function first(servers: Servers): Promise<Row[]> {
  const root = writeSkills([SPLIT, { id: 'split_py', handler: 'split.py' }]);
  const firstCall = async (id: string): Promise<number> => {
    const { url } = await servers.skillhost(root);
    await delay(1000).then(() => fetch(`${url}/healthz`));
    return timeCall(url, one(id)).finally(() => servers.stop());
  };
  const data = scratchPath();
  const wholeRun = async (): Promise<number> => {
    const { body, answer } = one('split');
    const input = JSON.stringify((JSON.parse(body) as { input: unknown }).input);
    const args = [builtFile('cli.js'), 'run', 'split', '--skills', root, '--data', data, '--input', input];
    const start = performance.now();
    const { stdout } = await promisify(execFile)(process.execPath, args, { env: BASE_ENV });
    if (!JSON.stringify(JSON.parse(stdout)).includes(answer)) throw new Error(`Wrong answer: ${stdout}`);
    return performance.now() - start;
  };
  return [
    timeRow("A new server's first call, TypeScript", median(await repeat(5, () => firstCall('split'))), 150),
    timeRow("A new server's first call, Python", median(await repeat(5, () => firstCall('split_py'))), 150),
    timeRow('`skillhost run`, whole process', median(await repeat(9, wholeRun)), 500),
  ];
}

function one(id: string): Sample {
  return splitSamples(id, 1)[0] as Sample;
}
