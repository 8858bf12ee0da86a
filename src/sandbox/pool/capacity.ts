import { freemem, totalmem } from 'node:os';
import { MB } from '../../core/units.ts';
import { CAPACITY, WORKER_LIMITS } from '../limits.ts';
import { readProcFile } from '../proc.ts';

export interface Usage {
  workers: number;
  bytes: number;
}

export interface CapacityOptions {
  maxWorkers?: number;
  /** In megabytes, for the service and its workers together. By default, all that the machine or container has. */
  maxMemory?: number;
}

const NO_USAGE: Readonly<Usage> = { workers: 0, bytes: 0 };

/** How many workers fit, by their number and by the memory that they really use, and how much each caller holds. */
export class Capacity {
  readonly maxWorkers: number;
  readonly total: Usage = { ...NO_USAGE };
  readonly #byOwner = new Map<string, Usage>();
  readonly #limitBytes: number;
  /** The memory that all workers together may use. */
  #budgetBytes = 0;

  constructor({ maxWorkers, maxMemory = Infinity }: CapacityOptions) {
    this.maxWorkers = maxWorkers ?? defaultMaxWorkers();
    this.#limitBytes = Math.min(maxMemory * MB, totalmem(), process.constrainedMemory() || Infinity);
    this.refresh(0);
  }

  /** `helperBytes`: the memory of processes that are neither the server nor a worker. */
  refresh(helperBytes: number): void {
    const serviceBytes = process.memoryUsage.rss() + helperBytes;
    // Other programs use the machine too. Only Linux counts the page cache as free.
    const freeBytes = process.platform === 'linux' ? freemem() : Infinity;
    this.#budgetBytes = Math.min(
      this.#limitBytes * CAPACITY.memoryShare - serviceBytes,
      this.total.bytes + freeBytes - Math.min(totalmem() * (1 - CAPACITY.memoryShare), CAPACITY.freeBytes),
    );
  }

  /** Both numbers may be negative. */
  charge(owner: string, workers: number, bytes: number): void {
    let usage = this.#byOwner.get(owner);
    if (!usage) this.#byOwner.set(owner, (usage = { ...NO_USAGE }));
    for (const account of [usage, this.total]) {
      account.workers += workers;
      account.bytes += bytes;
    }
    if (usage.workers === 0) this.#byOwner.delete(owner);
  }

  usageOf(owner: string): Readonly<Usage> {
    return this.#byOwner.get(owner) ?? NO_USAGE;
  }

  /** How many more workers of this size fit. It may be negative. */
  room(bytes: number): number {
    const fitting = Math.floor((this.#budgetBytes - this.total.bytes) / bytes);
    return Math.min(this.maxWorkers - this.total.workers, fitting);
  }

  hasMemory(bytes: number): boolean {
    return this.total.bytes + bytes <= this.#budgetBytes;
  }

  /** Whether there would still be too many workers, or too much memory in use, once `exiting` is gone. */
  isExceeded(exiting: Usage = NO_USAGE): boolean {
    const workers = this.total.workers - exiting.workers;
    return workers > this.maxWorkers || (workers > 1 && !this.hasMemory(-exiting.bytes));
  }

  /** How many workers of this size one pool, one caller, or all leases together may hold. */
  share(bytes: number): number {
    const fitting = Math.max(1, Math.floor(this.#budgetBytes / bytes));
    return Math.ceil(Math.min(this.maxWorkers, fitting) * WORKER_LIMITS.poolShare);
  }

  /** Whether a caller may add a worker of this size without exceeding its share. */
  isWithinShare(owner: string, bytes: number): boolean {
    const usage = this.usageOf(owner);
    return usage.workers < this.share((usage.bytes + bytes) / (usage.workers + 1));
  }
}

/** Memory is the usual cap. This one keeps the service within its limits on open files and on threads. */
export function defaultMaxWorkers(): number {
  const limits = readProcFile('/proc/self/limits');
  const cgroup = /^\d+:(?:pids)?:(.*)/m.exec(readProcFile('/proc/self/cgroup'))?.[1] ?? '';
  const cgroups = ['', cgroup, '/pids', `/pids${cgroup}`].map((path) => `/sys/fs/cgroup${path}/pids.max`);
  const numberIn = (text: string, pattern: RegExp): number => Number(pattern.exec(text)?.[1] ?? Infinity);
  const threads = Math.min(
    numberIn(limits, /Max processes +(\d+)/),
    ...cgroups.map((file) => numberIn(readProcFile(file), /(\d+)/)),
  );
  const files = numberIn(limits, /Max open files +(\d+)/);
  const fitting = Math.min(files / CAPACITY.filesPerWorker, threads / CAPACITY.threadsPerWorker);
  return Math.max(1, Math.floor(Math.min(fitting, CAPACITY.maxWorkers)));
}
