import { Failure } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { Answer } from '../../guest/protocol.ts';
import { folderFull, isOverfull } from '../folders/size.ts';
import { CALL_LIMITS, WORKER_LIMITS } from '../limits.ts';
import { outOfMemory } from '../results/thrown.ts';
import { familyOf, ownMemoryBytes, peakMemoryBytes } from './processes.ts';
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
export function breachAfter(worker: Worker, { runMs }: Answer): Failure | undefined {
  return runMs >= NOTABLE_RUN_MS && worker.jobs.length === 0 ? enforceLimits(worker, 'main') : undefined;
}

function enforceLimits(worker: Worker, threads: 'main' | 'all'): Failure | undefined {
  const { processes } = CALL_LIMITS;
  const family = familyOf(worker.link!.pid, processes, threads);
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
