import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Sample } from './samples.ts';
import { scratchPath } from './scratch.ts';
import { metric, type Server } from './servers.ts';

export interface Load {
  url: string;
  samples: Sample[];
  connections: number;
  seconds?: number;
  headers?: Record<string, string>;
  /** For load that is there to disturb, and is expected to be refused. */
  mayFail?: boolean;
}

export interface Measured {
  perSecond: number;
  p50Ms: number;
  p99Ms: number;
  failed: number;
}

/** The length of one round. */
export const SECONDS = Number(process.env.BENCH_SECONDS ?? 2);
const script = fileURLToPath(new URL('check.lua', import.meta.url));

/** Runs wrk, which takes far less of a core than a generator in Node would. Any wrong answer fails the run. */
export async function load({
  url,
  samples,
  connections,
  seconds = SECONDS,
  headers,
  mayFail,
}: Load): Promise<Measured> {
  const file = scratchPath();
  await writeFile(
    file,
    samples.map(({ tag, key = '', path, body, answer }) => `${tag}\t${key}\t${path}\t${body}\t${answer}\n`),
  );
  const headerFlags = Object.entries({ 'content-type': 'application/json', ...headers }).map(
    ([name, value]) => `-H${name}: ${value}`,
  );
  const flags = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout=60s', '-s', script, ...headerFlags];
  const { stdout } = await promisify(execFile)('wrk', [...flags, url, '--', file]);
  const measured = JSON.parse(stdout.slice(stdout.lastIndexOf('{'))) as Measured;
  if (!mayFail && (measured.failed > 0 || measured.perSecond === 0))
    throw new Error(`${measured.failed} wrong answers from ${url}${samples[0]?.path}:\n${stdout}`);
  return measured;
}

/**
 * The rate of calls that each wait `waitMs`, over five seconds from `fromSeconds` on, as a share of the most that the
 * connections could make. It is one unbroken load, counted by the server: clients that leave would end workers.
 */
export async function shareOfIdealRate(
  server: Server,
  work: Pick<Load, 'samples' | 'connections'>,
  waitMs: number,
  fromSeconds: number,
): Promise<number> {
  const count = async (atSeconds: number): Promise<{ calls: number; atMs: number }> => {
    await delay(atSeconds * 1000);
    return { calls: await metric(server, 'skillhost_invocations_total'), atMs: performance.now() };
  };
  const [from, to] = await Promise.all([
    count(fromSeconds),
    count(fromSeconds + 5),
    load({ ...work, url: server.url, seconds: fromSeconds + 6 }),
  ]);
  return (to.calls - from.calls) / (to.atMs - from.atMs) / (work.connections / waitMs);
}

/** One checked call, timed in milliseconds. */
export async function timeCall(url: string, { path, body, answer, key }: Sample): Promise<number> {
  const start = performance.now();
  const response = await fetch(url + path, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...(key && { authorization: `Bearer ${key}` }) },
    body,
  });
  const text = await response.text();
  if (!text.includes(answer)) throw new Error(`Wrong answer from ${path}: ${text.slice(0, 300)}`);
  return performance.now() - start;
}
