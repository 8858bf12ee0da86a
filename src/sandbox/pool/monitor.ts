import { closeSync, openSync, readdirSync, readSync } from 'node:fs';
import { setPriority } from 'node:os';
import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { DoneFrame } from '../../guest/protocol.ts';
import { folderFull, isOverfull } from '../folders.ts';
import { CALL_LIMITS, CORES, GROWTH, WORKER_LIMITS } from '../limits.ts';
import { outOfMemory } from '../results.ts';
import type { Worker } from './worker.ts';

/** A call that takes less than this cannot have filled much memory. */
const NOTABLE_RUN_MS = 10;
/** Measuring a folder may take this share of the time. */
const WALK_SHARE = 0.1;

interface Watch {
  lookedMs: number;
  thoroughMs: number;
  nextWalkMs: number;
}

/** Holds workers to their limits on memory, processes and disk, by looking at them now and then. */
export class Monitor {
  readonly #watches = new WeakMap<Worker, Watch>();

  look(worker: Worker, nowMs: number): void {
    if (!worker.link || worker.state === 'killed') return;
    let watch = this.#watches.get(worker);
    if (!watch) this.#watches.set(worker, (watch = { lookedMs: 0, thoroughMs: nowMs, nextWalkMs: 0 }));
    const busy = worker.jobs.length > 0;
    if (!busy && nowMs - watch.lookedMs < WORKER_LIMITS.watchIdleMs) return;
    watch.lookedMs = nowMs;
    const lingers = busy && nowMs - worker.lineup.sinceMs >= 2 * WORKER_LIMITS.watchBusyMs;
    const thorough = nowMs - watch.thoroughMs >= WORKER_LIMITS.watchIdleMs / (lingers ? 4 : 1);
    if (thorough) watch.thoroughMs = nowMs;
    if (enforceLimits(worker, thorough ? 'all' : 'main')) return;
    if ((thorough || lingers) && nowMs >= watch.nextWalkMs) void walk(worker, watch, nowMs);
  }
}

/** Catches a call that passed a limit between two looks. */
export function breachAfter(worker: Worker, { runMs }: DoneFrame): Failure | undefined {
  return runMs >= NOTABLE_RUN_MS && worker.jobs.length === 0 ? enforceLimits(worker, 'main') : undefined;
}

function enforceLimits(worker: Worker, threads: 'main' | 'all'): Failure | undefined {
  const { processes } = CALL_LIMITS;
  const family = processTree(worker.link!.pid, processes, threads);
  const isOver = (measure: (pid: number) => number): boolean =>
    family.reduce((bytes, pid) => bytes + measure(pid), 0) > worker.program.skill.memoryBytes;
  let failure: Failure | undefined;
  if (family.length > processes) {
    failure = new Failure('RESOURCE_EXCEEDED', `The skill passed its limit of ${processes} processes.`);
    worker.kill('processes', failure);
  } else if (isOver(peakMemoryBytes) && (family.length === 1 || isOver(ownMemoryBytes))) {
    failure = outOfMemory(worker.program);
    worker.kill('memory', failure);
  }
  return failure?.with({ interrupted: true });
}

async function walk(worker: Worker, watch: Watch, startedMs: number): Promise<void> {
  watch.nextWalkMs = Infinity;
  const calls = Math.max(1, worker.jobs.length - worker.lineup.waiting);
  if (await isOverfull(worker.root, calls)) worker.kill('disk', folderFull());
  watch.nextWalkMs =
    startedMs + Math.min((monotonicMs() - startedMs) / WALK_SHARE, WORKER_LIMITS.watchIdleMs);
}

/** About a ninth of an ordinary process's share. */
const HOG_NICENESS = 10;

/** When long computations would take every core, they yield to short calls. Their workers stay that way. */
export function demoteHogs(workers: Iterable<Worker>, nowMs: number): void {
  const hogs = [...workers].filter(
    ({ state, jobs, lineup, link }) =>
      state !== 'killed' &&
      jobs.length > 0 &&
      nowMs - lineup.sinceMs > GROWTH.hogMs &&
      isComputing(link!.pid),
  );
  if (hogs.length <= CORES) return;
  for (const { link } of hogs) {
    try {
      setPriority(link!.pid, HOG_NICENESS);
    } catch {
      // It has ended, or the service itself runs lower than this.
    }
  }
}

// What Linux tells about a process. Elsewhere, and for one that has gone, all of these see nothing.

const buffer = Buffer.alloc(16 * 1024);

/** On a core or waiting for one. Unlike CPU time, this does not depend on how loaded the machine is. */
export function isComputing(pid: number): boolean {
  const stat = read(`/proc/${pid}/stat`);
  return stat[stat.lastIndexOf(')') + 2] === 'R';
}

/** A process and its descendants, up to a little past `most`. Most are started by a main thread. */
export function processTree(leader: number, most: number, threads: 'main' | 'all'): number[] {
  const family = [leader];
  for (const pid of family) {
    if (family.length > most) break;
    for (const thread of threads === 'all' ? threadsOf(pid) : [pid])
      family.push(...(read(`/proc/${pid}/task/${thread}/children`).match(/\d+/g) ?? []).map(Number));
  }
  return family;
}

/** The most that it has held, less the files that it has mapped, which others share. */
export function peakMemoryBytes(pid: number): number {
  const status = read(`/proc/${pid}/status`);
  return bytesOf(status, /VmHWM:\s*(\d+)/) - bytesOf(status, /RssFile:\s*(\d+)/);
}

/** Counts a page that forked processes share only in part. Exact, and slow. */
export function ownMemoryBytes(pid: number): number {
  const rollup = read(`/proc/${pid}/smaps_rollup`);
  if (rollup === '') return peakMemoryBytes(pid);
  return bytesOf(rollup, /Pss_Anon:\s*(\d+)/) + bytesOf(rollup, /Pss_Shmem:\s*(\d+)/);
}

function bytesOf(text: string, kilobytes: RegExp): number {
  return Number(kilobytes.exec(text)?.[1] ?? 0) * 1024;
}

function threadsOf(pid: number): string[] {
  try {
    return readdirSync(`/proc/${pid}/task`);
  } catch {
    return [];
  }
}

function read(path: string): string {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'r');
    return buffer.toString('latin1', 0, readSync(descriptor, buffer));
  } catch {
    return '';
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
