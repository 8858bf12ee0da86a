import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Sample } from './samples.ts';
import { scratchPath } from './scratch.ts';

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

const SECONDS = Number(process.env.BENCH_SECONDS ?? 3);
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
    samples.map(({ tag, path, body, answer }) => `${tag}\t${path}\t${body}\t${answer}\n`),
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

/** One checked call, timed in milliseconds. */
export async function timeCall(url: string, { path, body, answer }: Sample): Promise<number> {
  const start = performance.now();
  const response = await fetch(url + path, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body,
  });
  const text = await response.text();
  if (!text.includes(answer)) throw new Error(`Wrong answer from ${path}: ${text.slice(0, 300)}`);
  return performance.now() - start;
}
