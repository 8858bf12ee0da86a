import { freemem, setPriority } from 'node:os';
import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import { folderLimitFailure, isOverFolderLimit, measureWorkerFolder, type FolderSize } from '../folders.ts';
import { CALL_LIMITS, CAPACITY, MONITORING, SCALING } from '../limits.ts';
import { isRunnable, memoryOf, processTree, proportionalMemoryBytes } from '../proc.ts';
import { outOfMemory, type ResultSource } from '../results.ts';
import type { InFlightQueue } from './in-flight.ts';

/** The largest share of time to spend on measuring a worker's folder. */
const FOLDER_SCAN_SHARE = 0.1;
/** Gives about a ninth of a normal process's CPU share. */
const LOW_PRIORITY = 10;

export interface MonitoredWorker extends ResultSource {
  readonly pid: number;
  readonly inFlight: InFlightQueue;
  readonly finishedTasks: number;
  /** Every call in it is waiting for the reply to a `fetch`, `invoke` or `model`. */
  readonly waitsForHost: boolean;
  kill(reason: 'memory' | 'processes' | 'disk', failure: Failure): void;
  drain(reason: 'spoiled'): void;
}

/** Decides which workers to check, and when. Busy workers are checked often, and the others a few at a time. */
export class MonitorSchedule {
  readonly #cores: number;
  // In both collections, the worker that was checked longest ago comes first.
  readonly #all = new Map<MonitoredWorker, ResourceMonitor>();
  readonly #busy = new Set<ResourceMonitor>();
  #timer: NodeJS.Timeout | undefined;
  #mostFreeBytes = 0;

  constructor(cores: number) {
    this.#cores = cores;
  }

  add(monitor: ResourceMonitor): void {
    this.#all.set(monitor.worker, monitor);
  }

  remove(worker: MonitoredWorker): void {
    this.#busy.delete(this.#all.get(worker)!);
    this.#all.delete(worker);
  }

  markBusy(monitor: ResourceMonitor): void {
    this.#busy.add(monitor);
    if (this.#timer) return;
    this.#timer = setTimeout(() => this.#checkBusy(), MONITORING.busyIntervalMs).unref();
  }

  /** Call once a second. An idle worker can still grow, through a timer or thread that a call left running. */
  checkIdle(nowMs: number): void {
    const freeBytes = freemem();
    if (freeBytes < this.#mostFreeBytes - MONITORING.memoryDropBytes) {
      this.#mostFreeBytes = 0;
      for (const monitor of this.#all.values()) monitor.checkProcesses('main');
    }
    this.#mostFreeBytes = Math.max(this.#mostFreeBytes, freeBytes);
    for (let left = Math.min(MONITORING.idle, this.#all.size); left > 0; left--) {
      const [worker, monitor] = this.#all.entries().next().value!;
      this.#all.delete(worker);
      this.#all.set(worker, monitor);
      monitor.measureSharedMemory();
      monitor.poll(nowMs, true);
    }
  }

  #checkBusy(): void {
    this.#timer = undefined;
    const nowMs = monotonicMs();
    const running: ResourceMonitor[] = [];
    const waiting: ResourceMonitor[] = [];
    for (const monitor of this.#busy) {
      const { inFlight, waitsForHost } = monitor.worker;
      if (inFlight.tasks.length === 0) this.#busy.delete(monitor);
      else (waitsForHost ? waiting : running).push(monitor);
    }
    running.splice(MONITORING.runningPerCore * this.#cores);
    for (const monitor of [...running, ...waiting.splice(0, MONITORING.waiting)]) {
      this.#busy.delete(monitor);
      this.markBusy(monitor);
      monitor.poll(nowMs);
    }
    // If long computations would take every core, they get a lower priority so that short calls still run.
    const cpuBound = running.filter(
      ({ worker }) => runTimeMs(worker, nowMs) > SCALING.cpuBoundMs && isRunnable(worker.pid),
    );
    if (cpuBound.length > this.#cores) for (const { worker } of cpuBound) lowerPriority(worker.pid);
  }
}

/** Measures one worker, and enforces its limits on memory, processes and disk. */
export class ResourceMonitor {
  readonly worker: MonitoredWorker;
  readonly #onMeasured: (bytes: number) => void;
  #fullCheckMs = monotonicMs();
  #pollsSinceFullCheck = 0;
  #nextFolderScanMs = 0;
  /** The part of its resident memory that other processes are charged for, such as the one it was forked from. */
  #sharedBytes = 0;
  /** The size of `HOME` when the running call was first seen, and how many tasks had finished by then. */
  #leftovers: (FolderSize & { finishedTasks: number }) | undefined;

  /** `onMeasured` receives the memory that the worker and its children use. */
  constructor(worker: MonitoredWorker, onMeasured: (bytes: number) => void) {
    this.worker = worker;
    this.#onMeasured = onMeasured;
  }

  /** A full check covers every thread's children, and the worker's folder. */
  poll(nowMs: number, isFull = false): void {
    const { tasks, waiting } = this.worker.inFlight;
    const { busyIntervalMs, fullIntervalMs, pollsPerFullCheck } = MONITORING;
    const running = tasks.length - waiting;
    const longRunning = running > 0 && runTimeMs(this.worker, nowMs) >= 2 * busyIntervalMs;
    // Among many workers that are rarely used, a round finds different ones each time, and all would be due.
    const isOftenBusy = longRunning || ++this.#pollsSinceFullCheck >= pollsPerFullCheck;
    const isDue = nowMs - this.#fullCheckMs >= fullIntervalMs / (longRunning ? 4 : 1);
    const fullCheck = isFull || (isDue && isOftenBusy);
    if (fullCheck) [this.#fullCheckMs, this.#pollsSinceFullCheck] = [nowMs, 0];
    if (this.checkProcesses(fullCheck ? 'all' : 'main')) return;
    if ((fullCheck || longRunning) && nowMs >= this.#nextFolderScanMs)
      void this.#checkFolder(Math.max(1, running), nowMs);
  }

  /** Kills the worker if it has too many processes or uses too much memory, and returns the failure. */
  checkProcesses(threads: 'main' | 'all'): Failure | undefined {
    const { worker } = this;
    const { processes } = CALL_LIMITS;
    const limitBytes = worker.program.skill.memoryBytes;
    const pids = processTree(worker.pid, processes, threads);
    const usages = pids.map(memoryOf);
    const residentBytes = sum(usages.map((usage) => usage.residentBytes));
    if (residentBytes > 0)
      this.#onMeasured(Math.max(0, residentBytes - this.#sharedBytes) + CAPACITY.kernelBytes);
    let failure: Failure | undefined;
    if (pids.length > processes) {
      failure = new Failure('RESOURCE_EXCEEDED', `The skill exceeded its limit of ${processes} processes.`);
      worker.kill('processes', failure);
    } else if (
      sum(usages.map((usage) => usage.peakBytes)) > limitBytes &&
      (pids.length === 1 || sum(pids.map(proportionalMemoryBytes)) > limitBytes)
    ) {
      failure = outOfMemory(worker.program);
      worker.kill('memory', failure);
    }
    return failure?.with({ interrupted: true });
  }

  measureSharedMemory(): void {
    const { pid } = this.worker;
    this.#sharedBytes = Math.max(0, memoryOf(pid).anonymousBytes - proportionalMemoryBytes(pid));
  }

  /** What earlier calls left in `HOME` never fails a call. If it is too much, the worker is replaced instead. */
  async #checkFolder(calls: number, startedMs: number): Promise<void> {
    const { worker } = this;
    const { finishedTasks } = worker;
    this.#nextFolderScanMs = Infinity;
    const { requests, home } = await measureWorkerFolder(worker.root, calls);
    // A scan that spans several calls cannot tell which of them wrote what.
    const isSameCall = finishedTasks === worker.finishedTasks;
    if (this.#leftovers?.finishedTasks !== worker.finishedTasks)
      this.#leftovers = { ...home, finishedTasks: worker.finishedTasks };
    const written = {
      bytes: requests.bytes + Math.max(0, home.bytes - this.#leftovers.bytes),
      entries: requests.entries + Math.max(0, home.entries - this.#leftovers.entries),
    };
    const isOneOfSeveral = worker.program.slots > 1;
    // The scan stops at this many entries, so further growth would go unseen.
    const isUnmeasurable = isOverFolderLimit({ bytes: 0, entries: home.entries }, calls + 2);
    if (isUnmeasurable || ((isSameCall || isOneOfSeveral) && isOverFolderLimit(written, calls)))
      worker.kill('disk', folderLimitFailure());
    else if (isOverFolderLimit(home, 1)) worker.drain('spoiled');
    const intervalMs = (monotonicMs() - startedMs) / FOLDER_SCAN_SHARE;
    this.#nextFolderScanMs = startedMs + Math.min(intervalMs, MONITORING.fullIntervalMs);
  }
}

/** How long its oldest call has run. A call that has just had a slow reply from the service has done little. */
function runTimeMs({ inFlight: { tasks, sinceMs } }: MonitoredWorker, nowMs: number): number {
  return nowMs - sinceMs - (tasks[0]?.openRequests === 0 ? tasks[0].waitedMs : 0);
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

/** Permanent: an unprivileged service cannot raise a priority again. */
function lowerPriority(pid: number): void {
  try {
    setPriority(pid, LOW_PRIORITY);
  } catch {
    // The process has exited, or the service itself already runs at a lower priority.
  }
}
