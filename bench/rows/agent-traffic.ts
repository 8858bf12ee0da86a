/** The traffic that agents make: many skills and callers, slow APIs, files and first calls. */
import { execFile } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { processTree, proportionalMemoryBytes } from '../../src/sandbox/proc.ts';
import { load, shareOfIdealRate, timeCall, type Load } from '../harness/load.ts';
import { interleave, median, rateRow, repeat, type Row } from '../harness/rounds.ts';
import { sample, sentence, splitSamples, type Sample } from '../harness/samples.ts';
import { ADMIN, BASE_ENV, type Servers } from '../harness/servers.ts';
import { SPLIT, writeSkills, type BenchSkill } from '../harness/skills.ts';

const CONNECTIONS = 32;
const LANGUAGES = { JS: 'ts', Python: 'py' };

export async function zipf(servers: Servers): Promise<Row[]> {
  const skills = mixedSkills(300);
  const { url } = await servers.skillhost(writeSkills([SPLIT, ...skills]));
  await callEachOnce(url, splitSamples(idsOf(skills), skills.length));
  return againstHot(url, [['Zipf traffic over 300 skills, JS and Python', zipfSamples(skills), 0.3]]);
}

export async function agents(servers: Servers): Promise<Row[]> {
  const skills = mixedSkills(30);
  const { url } = await servers.skillhost(writeSkills([SPLIT, ...skills]));
  const keys: string[] = [];
  for (let agent = 0; agent < 20; agent++) {
    const response = await fetch(`${url}/v1/agents/agent${agent}`, {
      method: 'PUT',
      headers: { ...ADMIN, 'content-type': 'application/json' },
      body: JSON.stringify({ skills: Object.fromEntries(idsOf([SPLIT, ...skills]).map((id) => [id, '*'])) }),
    });
    keys.push(((await response.json()) as { key: string }).key);
  }
  const once = splitSamples(idsOf(skills), skills.length);
  await callEachOnce(
    url,
    keys.flatMap((key) => once.map((call) => ({ ...call, key }))),
  );
  const samples = zipfSamples(skills).map((call, at) => ({ ...call, key: keys[at % keys.length] }));
  return againstHot(url, [["Zipf traffic from 20 agents' keys over 30 skills", samples, 0.3]], keys[0]);
}

export async function smallMemory(servers: Servers): Promise<Row[]> {
  const limitMb = 1024;
  const skills = mixedSkills(300);
  const { url, pid } = await servers.skillhost(writeSkills(skills), ['--max-memory', String(limitMb)]);
  const usedMb = (): number =>
    processTree(pid, Infinity, 'main').reduce(
      (sum, each) => sum + proportionalMemoryBytes(each) / 2 ** 20,
      0,
    );
  const [{ perSecond, failed }, used] = await Promise.all([
    load({ url, samples: zipfSamples(skills), connections: CONNECTIONS, seconds: 30, mayFail: true }),
    repeat(28, () => delay(1000).then(usedMb)),
  ]);
  const mostMb = Math.round(Math.max(...used));
  return [
    {
      work: 'Zipf traffic over 300 skills, in 1 GB',
      measured: `at most ${mostMb} MB, ${failed} failed, ${Math.round(perSecond)} calls a second`,
      goal: 'under the limit, none failed',
      met: mostMb < limitMb && failed === 0,
    },
  ];
}

export async function apiWrapper(servers: Servers): Promise<Row[]> {
  const rows: Row[] = [];
  for (const [language, extension] of Object.entries(LANGUAGES)) {
    const api = await servers.peer('upstream');
    const server = await servers.skillhost(writeSkills([fetchingSkill(extension, api.url)]));
    const work = { samples: fetchSamples(extension, api.url, 500), connections: 500 };
    const share = await shareOfIdealRate(server, work, 500, 20);
    await servers.stop();
    rows.push({
      work: `500 callers of a default ${language} skill that fetches for 500 ms, from 20 s after the first call`,
      measured: `${Math.round(share * 100)}% of the ideal rate`,
      goal: '85%',
      met: share >= 0.85,
    });
  }
  return rows;
}

export async function fetchAndFiles(servers: Servers): Promise<Row[]> {
  const api = await servers.peer('upstream');
  const skills = Object.values(LANGUAGES).map((extension) => fetchingSkill(extension, api.url));
  const { url } = await servers.skillhost(
    writeSkills([SPLIT, ...skills, { id: 'write', handler: 'write.ts' }]),
  );
  const writeSamples = (keep: boolean): Sample[] =>
    Array.from({ length: 100 }, (_, tag) => sample('write', { tag, text: sentence(), keep }, { tag }));
  return againstHot(url, [
    ['A default JS skill that fetches from an instant server', fetchSamples('ts', api.url, 0), 0.2],
    ['The same in Python', fetchSamples('py', api.url, 0), 0.2],
    ['A skill that writes a small file', writeSamples(false), 0.35],
    ['A skill that returns a small file', writeSamples(true), 0.15],
  ]);
}

export async function firstCalls(servers: Servers): Promise<Row[]> {
  const skills = mixedSkills(22);
  const { url } = await servers.skillhost(writeSkills(skills));
  const startNode = async (): Promise<number> => {
    const start = performance.now();
    await promisify(execFile)(process.execPath, ['-e', ''], { env: BASE_ENV });
    return performance.now() - start;
  };
  const calls = splitSamples(idsOf(skills), skills.length);
  const nodeMs: number[] = [];
  const callMs = await repeat(calls.length, async (at) => {
    nodeMs.push(await delay(200).then(startNode));
    return delay(200).then(() => timeCall(url, calls[at]!));
  });
  return Object.keys(LANGUAGES).map((language, parity) => {
    const ms = median(callMs.filter((_, at) => at % 2 === parity));
    const times = ms / median(nodeMs);
    return {
      work: `A ${language} skill's first call on a running server`,
      measured: `${times.toFixed(2)}× a start of \`node\` (${ms.toFixed(1)} against ${median(nodeMs).toFixed(1)} ms)`,
      goal: 'at most 0.75×',
      met: times <= 0.75,
    };
  });
}

/** "Hot" is one small JS skill on the same server, under the same client. */
async function againstHot(
  url: string,
  rows: [work: string, samples: Sample[], least: number][],
  key?: string,
): Promise<Row[]> {
  const loadOf = (samples: Sample[]): Load => ({ url, samples, connections: CONNECTIONS });
  const contenders = Object.fromEntries(rows.map(([work, samples]) => [work, loadOf(samples)]));
  const rounds = await interleave<string>({
    hot: loadOf(splitSamples().map((call) => ({ ...call, key }))),
    ...contenders,
  });
  return rows.map(([work, , least]) => rateRow(work, rounds[work]!, 'hot', rounds.hot!, least));
}

/** JS and Python in turn. */
function mixedSkills(count: number): BenchSkill[] {
  return Array.from({ length: count }, (_, at) => ({
    id: `split_${at}`,
    handler: at % 2 ? 'split.py' : 'split.ts',
  }));
}

function idsOf(skills: BenchSkill[]): string[] {
  return skills.map(({ id }) => id);
}

/** The nth skill is called 1/n as often as the first. */
function zipfSamples(skills: BenchSkill[]): Sample[] {
  const draws = idsOf(skills).flatMap((id, at) => Array<string>(Math.round(3000 / (at + 1))).fill(id));
  const shuffled = draws.map((id) => ({ id, order: Math.random() })).sort((a, b) => a.order - b.order);
  return splitSamples(idsOf(shuffled), shuffled.length);
}

async function callEachOnce(url: string, samples: Sample[]): Promise<void> {
  const remaining = samples.values();
  const callRemaining = async (): Promise<void> => {
    for (const call of remaining) await timeCall(url, call);
  };
  await Promise.all(Array.from({ length: 4 }, callRemaining));
}

function fetchingSkill(extension: string, apiUrl: string): BenchSkill {
  return {
    id: `fetch_${extension}`,
    handler: `fetch.${extension}`,
    manifest: { permissions: { network: [apiUrl] } },
  };
}

function fetchSamples(extension: string, apiUrl: string, ms: number): Sample[] {
  return Array.from({ length: 100 }, (_, tag) =>
    sample(`fetch_${extension}`, { tag, url: `${apiUrl}/${tag}/${ms}` }, { tag, waited: ms }),
  );
}
