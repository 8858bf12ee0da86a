/** Reads Linux's /proc. On other systems, and for a process that has exited, it finds nothing. */
import { closeSync, openSync, readdirSync, readSync } from 'node:fs';
import { cpus } from 'node:os';

/** Whether a process is running or waiting for a core. Unlike CPU time, this does not depend on the host's load. */
export function isRunnable(pid: number): boolean {
  const stat = readProcFile(`/proc/${pid}/stat`);
  return stat[stat.lastIndexOf(')') + 2] === 'R';
}

let machineCores: number | undefined;

/** Whether some thread on the machine is waiting for a core at this moment. */
export function areCoresBusy(): boolean {
  const runnable = Number(/(\d+)\//.exec(readProcFile('/proc/loadavg'))?.[1]);
  return runnable > (machineCores ??= cpus().length);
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

/** Mapped files are left out, because they are shared with other processes and can be read again. */
export function memoryOf(pid: number): { anonymousBytes: number; residentBytes: number; peakBytes: number } {
  const status = readProcFile(`/proc/${pid}/status`);
  const anonymousBytes = bytesOf(status, /RssAnon:\s*(\d+)/) + bytesOf(status, /RssShmem:\s*(\d+)/);
  return {
    anonymousBytes,
    residentBytes: anonymousBytes + bytesOf(status, /VmPTE:\s*(\d+)/),
    peakBytes: bytesOf(status, /VmHWM:\s*(\d+)/) - bytesOf(status, /RssFile:\s*(\d+)/),
  };
}

/** PSS: a page that forked processes share is divided among them. Exact, but slow to read. */
export function proportionalMemoryBytes(pid: number): number {
  const rollup = readProcFile(`/proc/${pid}/smaps_rollup`);
  if (rollup === '') return memoryOf(pid).anonymousBytes;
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

export function readProcFile(path: string): string {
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
