import { KB, MB } from '../core/units.ts';

/** What one call may use. Exceeding any of these fails it with `RESOURCE_EXCEEDED`. */
export const CALL_LIMITS = {
  /** The result, as JSON. */
  resultBytes: 32 * MB,
  /** The total size of the request folder, and the number of files and folders in it. */
  folderBytes: 256 * MB,
  folderEntries: 50_000,
  /** The worker and all of its descendants. */
  processes: 64,
  /** Standard output, standard error and `ctx.log` together. */
  printedBytes: 8 * MB,
  printedLines: 100_000,
  /** The files returned with `ctx.keep`, which pass through the service's memory. */
  outputFiles: 1000,
  outputBytes: 64 * MB,
  /** Calls to `fetch`, `invoke` and `model` that are waiting for a reply. */
  openRequests: 1024,
} as const;

/** How much of a call's text output is forwarded. The rest is dropped, and the call continues. */
export const TEXT_LIMITS = {
  /** Per call. */
  loggedBytes: MB,
  loggedLines: 2000,
  /** Characters in a log line, and in an error message. */
  lineLength: 8192,
  messageLength: 2000,
  /** After this many progress reports, at most one per `progressIntervalMs` is forwarded. */
  progressReports: 1000,
  progressIntervalMs: 100,
  /** Shorter secrets are not masked, because they would match parts of ordinary words. */
  shortestSecret: 4,
} as const;

export const WORKER_LIMITS = {
  /** Room for a result, its summary and the other fields of the frame. */
  frameBytes: 2 * CALL_LIMITS.resultBytes + MB,
  /** Data written to a worker that it has not read yet. */
  unreadBytes: 256 * MB,
  /** Time for the runtime to start, not counting the import of the skill's code. */
  startMs: 20_000,
  /** A pool keeps an idle worker for this long, unless its room is needed. */
  idleMs: 3_600_000,
  /** The same for a leased worker, and for a worker whose skill has since been edited. */
  shortIdleMs: 60_000,
  /** The same after a further edit. Its pool keeps that edit's schemas and validators in memory. */
  supersededIdleMs: 1000,
  /** A call that waits this long for a worker fails with `OVERLOADED`. */
  queueWaitMs: 30_000,
  /** The share of all workers that one pool, one caller, or all leases together may hold. */
  poolShare: 0.75,
  /** glibc never frees a value passed to `setenv`, so the folder names used for `TMPDIR` are reused in a cycle. */
  folderNames: 10_000,
  /** Time for a stopped call to react to its signal, then for its process to exit. Together well under 100 ms. */
  stopGraceMs: 15,
  exitWaitMs: 30,
  /** A shared worker that does not acknowledge a cancellation in this time is blocked, as are its other calls. */
  cancelAckMs: 1000,
} as const;

export const CAPACITY = {
  /** The share of the memory limit that the service fills. The rest is for workers that grow, and for buffers. */
  memoryShare: 0.8,
  /** What is left free on a large machine that other programs have filled. */
  freeBytes: 512 * MB,
  /** The size of a worker until one of its skill has been measured. */
  assumedWorkerBytes: 16 * MB,
  /** What the kernel spends on a worker's threads, pipes and rules. */
  kernelBytes: 512 * KB,
  maxWorkers: 4096,
  /** A worker needs three descriptors and up to 11 threads. The rest is for connections and child processes. */
  filesPerWorker: 6,
  threadsPerWorker: 16,
} as const;

/** Each round checks a bounded number of workers, in turn, so that its cost does not grow with theirs. */
export const MONITORING = {
  busyIntervalMs: 50,
  /** Per round: workers that run a handler, for each core, and workers whose handler waits for the service. */
  runningPerCore: 4,
  waiting: 1,
  /** How often a busy worker's threads and folder are checked too. */
  fullIntervalMs: 1000,
  /** If its calls are short, it must also have been found busy this many times. */
  pollsPerFullCheck: 4,
  /** Per second. */
  idle: 8,
  /** If the machine's free memory has fallen by this much, every worker is checked at once. */
  memoryDropBytes: 128 * MB,
} as const;

export const PIPELINE = {
  /** Calls are pipelined only while their mean run time is below this. */
  fastMs: 1,
  /** A call that has waited this long behind another is reclaimed and queued again. */
  windowMs: 20,
  /** This many calls are sent without waiting for more. Smaller batches cost more in writes than they save. */
  batch: 40,
  /** Limits on what is in flight for one worker: calls, expected run time and size. */
  calls: 128,
  workMs: 3,
  bytes: 128 * KB,
} as const;

export const SCALING = {
  /** How often a pool with queued calls considers adding a worker. */
  intervalMs: 10,
  /** How many workers may be starting at once. A fork mostly waits for messages, so more of those may. */
  startsPerCore: 2,
  forksPerCore: 8,
  /** How many workers of a pool are sampled to tell whether its handlers compute or wait. */
  samples: 4,
  /** Handlers mostly wait if less than this share of them is using a core. */
  waitingShare: 0.2,
  /** With all cores busy, a pool runs this many recent calls per core, and one more for each `callCostMs` they wait. */
  busyCallsPerCore: 2,
  callCostMs: 0.5,
  /** With all cores busy and this much traffic in other pools, a pool of this size adds one worker per `startMs`. */
  contended: { otherCallsPerSecond: 500, workersPerCore: 16, startMs: 500 },
  /** When a pool of waiting handlers has this many workers, the log suggests `concurrency`. */
  suggestConcurrencyAt: 8,
  /** A call to a fast skill that has run this long is not expected to finish soon. */
  longCallMs: 50,
  /** After this long without a result, a pool grows even if all cores are busy, up to `stalledWorkersPerCore`. */
  stallMs: 200,
  stalledWorkersPerCore: 4,
  /** A call that is still computing after this long counts as CPU-bound. */
  cpuBoundMs: 100,
  /** How long a worker may serve before it must make room for a skill that has no worker. */
  timeSliceMs: 200,
} as const;

export const SPARES = {
  /** How many Node processes are kept ready: from the start, and once a skill has needed one. */
  initial: 1,
  inUse: 3,
  /** The pause before each one is started. */
  delayMs: 40,
  /** A skill with more files and folders than this does not use a spare. */
  files: 200,
} as const;

/** After `failures` workers in a row have failed to start or import, calls fail at once, for a doubling period. */
export const LOAD_BACKOFF = { failures: 3, initialMs: 500, maxMs: 10_000 } as const;
