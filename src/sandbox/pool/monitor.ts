import { closeSync, openSync, readdirSync, readSync } from 'node:fs';
import { setPriority } from 'node:os';
import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import { exceedsFolderLimit, folderLimitFailure } from '../folders.ts';
import { CALL_LIMITS, WORKER_LIMITS } from '../limits.ts';
import { outOfMemory, type ResultSource } from '../results.ts';

/** The largest share of time to spend on measuring a worker's folder. */
const FOLDER_SCAN_SHARE = 0.1;
/** Gives about a ninth of a normal process's CPU share. */
const LOW_PRIORITY = 10;

export interface MonitoredWorker extends ResultSource {
  kill(reason: 'memory' | 'processes' | 'disk', failure: Failure): void;
}

/** Enforces one worker's limits on memory, processes and disk, by polling. */
export class ResourceMonitor {
  readonly #worker: MonitoredWorker;
  readonly #pid: number;
  #polledMs = 0;
  #fullCheckMs = monotonicMs();
  #nextFolderScanMs = 0;

  constructor(worker: MonitoredWorker, pid: number) {
    this.#worker = worker;
    this.#pid = pid;
  }

  /** `running`: the number of calls that the worker is running. The oldest began at `sinceMs`. */
  poll(running: number, sinceMs: number, nowMs: number): void {
    const { pollBusyMs, pollIdleMs } = WORKER_LIMITS;
    if (running === 0 && nowMs - this.#polledMs < pollIdleMs) return;
    this.#polledMs = nowMs;
    const longRunning = running > 0 && nowMs - sinceMs >= 2 * pollBusyMs;
    const fullCheck = nowMs - this.#fullCheckMs >= pollIdleMs / (longRunning ? 4 : 1);
    if (fullCheck) this.#fullCheckMs = nowMs;
    if (this.checkProcesses(fullCheck ? 'all' : 'main')) return;
    if ((fullCheck || longRunning) && nowMs >= this.#nextFolderScanMs)
      void this.#checkFolder(Math.max(1, running), nowMs);
  }

  /** Kills the worker if it has too many processes or uses too much memory, and returns the failure. */
  checkProcesses(threads: 'main' | 'all'): Failure | undefined {
    const worker = this.#worker;
    const { processes } = CALL_LIMITS;
    const pids = processTree(this.#pid, processes, threads);
    const isOverLimit = (measure: (pid: number) => number): boolean =>
      pids.reduce((bytes, pid) => bytes + measure(pid), 0) > worker.program.skill.memoryBytes;
    let failure: Failure | undefined;
    if (pids.length > processes) {
      failure = new Failure('RESOURCE_EXCEEDED', `The skill exceeded its limit of ${processes} processes.`);
      worker.kill('processes', failure);
    } else if (isOverLimit(peakMemoryBytes) && (pids.length === 1 || isOverLimit(proportionalMemoryBytes))) {
      failure = outOfMemory(worker.program);
      worker.kill('memory', failure);
    }
    return failure?.with({ interrupted: true });
  }

  async #checkFolder(calls: number, startedMs: number): Promise<void> {
    this.#nextFolderScanMs = Infinity;
    if (await exceedsFolderLimit(this.#worker.root, calls)) this.#worker.kill('disk', folderLimitFailure());
    const intervalMs = (monotonicMs() - startedMs) / FOLDER_SCAN_SHARE;
    this.#nextFolderScanMs = startedMs + Math.min(intervalMs, WORKER_LIMITS.pollIdleMs);
  }
}

/** Permanent: an unprivileged service cannot raise a priority again. */
export function lowerPriority(pid: number): void {
  try {
    setPriority(pid, LOW_PRIORITY);
  } catch {
    // The process has exited, or the service itself already runs at a lower priority.
  }
}

// The rest reads Linux's /proc. On other systems, and for a process that has exited, it finds nothing.

/** Whether a process is running or waiting for a core. Unlike CPU time, this does not depend on the host's load. */
export function isRunnable(pid: number): boolean {
  const stat = readProcFile(`/proc/${pid}/stat`);
  return stat[stat.lastIndexOf(')') + 2] === 'R';
}

/**
 * A process and its descendants; the search stops once it has more than `limit`. Linux lists children by thread.
 * Reading only the main thread's is cheaper and finds most of them.
 */
export function processTree(root: number, limit: number, threads: 'main' | 'all'): number[] {
  const pids = [root];
  for (const pid of pids) {
    if (pids.length > limit) break;
    for (const thread of threads === 'all' ? threadsOf(pid) : [pid])
      pids.push(...(readProcFile(`/proc/${pid}/task/${thread}/children`).match(/\d+/g) ?? []).map(Number));
  }
  return pids;
}

/** Peak resident memory, excluding mapped files, which are shared with other processes. */
function peakMemoryBytes(pid: number): number {
  const status = readProcFile(`/proc/${pid}/status`);
  return bytesOf(status, /VmHWM:\s*(\d+)/) - bytesOf(status, /RssFile:\s*(\d+)/);
}

/** PSS: a page that forked processes share is divided among them. Exact, but slow to read. */
function proportionalMemoryBytes(pid: number): number {
  const rollup = readProcFile(`/proc/${pid}/smaps_rollup`);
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

const readBuffer = Buffer.alloc(16 * 1024);

function readProcFile(path: string): string {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'r');
    return readBuffer.toString('latin1', 0, readSync(descriptor, readBuffer));
  } catch {
    return '';
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
