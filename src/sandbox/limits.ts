import { availableParallelism, totalmem } from 'node:os';
import { KB, MB } from '../core/units.ts';

export const CORES: number = availableParallelism();

/** What one call may use. Passing one of these gives `RESOURCE_EXCEEDED`. */
export const CALL_LIMITS = {
  /** The result, as JSON. */
  resultBytes: 32 * MB,
  /** All files in the request folder, and how many files and folders they may be. */
  folderBytes: 256 * MB,
  folderEntries: 50_000,
  /** The worker and all that it has started. */
  processes: 64,
  /** Standard output, standard error and `ctx.log` together. */
  printedBytes: 8 * MB,
  printedLines: 100_000,
  /** What `ctx.keep` returns, which passes through the service's memory. */
  keptFiles: 1000,
  keptBytes: 64 * MB,
  /** Calls of `fetch`, `invoke` and `model` that wait for their reply. */
  openRequests: 1024,
} as const;

/** How much of what a call says is passed on. The rest is dropped, and the call goes on. */
export const TEXT_LIMITS = {
  /** Of one call's prints. */
  loggedBytes: MB,
  loggedLines: 2000,
  /** Characters in a log line, and in an error's message. */
  lineLength: 8192,
  messageLength: 2000,
  /** After this many, progress reports are passed on at most once in `progressIntervalMs`. */
  progressReports: 1000,
  progressIntervalMs: 100,
  /** A shorter value of a granted variable would be masked in ordinary words. */
  shortestSecret: 4,
} as const;

export const WORKER_LIMITS = {
  /** A result, its summary and their envelope. */
  frameBytes: 2 * CALL_LIMITS.resultBytes + MB,
  /** Written to a worker and not yet read by it. */
  unreadBytes: 256 * MB,
  /** For the runtime to come up, before the skill's code is imported. */
  startMs: 20_000,
  /** Then an idle worker is ended. */
  idleMs: 60_000,
  /** Then a call gets `OVERLOADED`. */
  queueWaitMs: 30_000,
  /** The share of all workers that one pool may hold. */
  poolShare: 0.75,
  /** glibc never frees a value given to `setenv`, so the names that `TMPDIR` takes must come round again. */
  folderNames: 10_000,
  /** For a stopped call to notice its signal. With `exitWaitMs`, well inside 100 ms. */
  stopGraceMs: 15,
  exitWaitMs: 30,
  /** A shared worker that has not heard a cancellation by then is stuck, and so are its other calls. */
  hearMs: 1000,
  /** How often a worker's memory and processes are looked at. */
  watchBusyMs: 50,
  watchIdleMs: 1000,
} as const;

export const PIPELINE = {
  /** Only while a skill's calls take less than this on average. */
  quickMs: 1,
  /** A call that has waited this long behind another is taken back. */
  windowMs: 20,
  /** This many go out without waiting for more. Smaller batches cost more in writes than they gain. */
  batch: 40,
  /** The most that is lined up for one worker. */
  calls: 128,
  workMs: 3,
  bytes: 128 * KB,
} as const;

export const GROWTH = {
  /** How often a pool with a queue considers another worker. */
  reviewMs: 10,
  /** A quick skill's call that has run this long is not about to end. */
  lingerMs: 50,
  /** With no answer for this long, a pool grows although the cores are busy, up to `hogsPerCore`. */
  stallMs: 200,
  hogsPerCore: 4,
  /** A call that is still computing after this long is a hog. */
  hogMs: 100,
  /** How long a worker serves before it must make way for a skill that has none. */
  turnMs: 200,
} as const;

/** After `tries` workers in a row have failed to start or import, calls fail at once for a doubling time. */
export const LOAD_BACKOFF = { tries: 3, firstMs: 500, longestMs: 10_000 } as const;

/** One worker for each 64 MB of memory, between 8 and 64, or four a core on a large machine. */
export function defaultMaxWorkers(): number {
  const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return Math.max(8, Math.min(Math.floor(memoryBytes / (64 * MB)), Math.max(64, 4 * CORES)));
}
