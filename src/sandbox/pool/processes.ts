import { closeSync, openSync, readdirSync, readSync } from 'node:fs';

// What Linux tells about a process. Elsewhere, and for one that has gone, all of these see nothing.

const buffer = Buffer.alloc(16 * 1024);

/** On a core or waiting for one. Unlike CPU time, this does not depend on how loaded the machine is. */
export function isComputing(pid: number): boolean {
  const stat = read(`/proc/${pid}/stat`);
  return stat[stat.lastIndexOf(')') + 2] === 'R';
}

/** A process and its descendants, up to a little past `most`. Most are started by a main thread. */
export function familyOf(leader: number, most: number, threads: 'main' | 'all'): number[] {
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
