import { closeSync, openSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import type { ExitStatus, LaunchOptions } from '../../launch.ts';
import { BACKSTOP, TEMPLATE_LIMITS } from '../limits.ts';
import { killGroup } from '../supervisor-protocol.ts';
import { syscall, trySyscall } from './libc.ts';
import { PR_SET_CHILD_SUBREAPER } from './seccomp-filter.ts';

const WNOHANG = 1;
const [RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_CORE] = [1, 2, 4];

/** A child of the supervisor that leads a process group. The group is killed when it exits. */
export interface GroupLeader {
  readonly pid: number;
  readonly exited: Promise<ExitStatus>;
  /** Its open folder in /proc, until it exits. A Landlock rule on that folder lasts only while it is open. */
  readonly procFolder: number | undefined;
  kill(): void;
}

export interface Child {
  process: GroupLeader;
  /** The supervisor's ends of its descriptors 1, 2 and 3. */
  streams: number[];
}

/** Makes the supervisor the parent of all orphans below it, and collects their exit statuses. */
export class Children {
  readonly #groups: Set<number>;
  readonly #onExit = new Map<number, (exit: ExitStatus) => void>();
  #orphans: number[] = [];
  #orphansListedMs = -Infinity;

  /** `groups` is kept up to date with the process groups that exist. */
  constructor(groups: Set<number>) {
    this.#groups = groups;
    syscall('prctl', PR_SET_CHILD_SUBREAPER, 1);
    process.on('SIGCHLD', () => this.#reap());
  }

  /** The children that are not tracked. The list is cached, because there may be thousands of others. */
  get orphans(): readonly number[] {
    if (performance.now() - this.#orphansListedMs < TEMPLATE_LIMITS.pollIdleMs) return this.#orphans;
    this.#orphansListedMs = performance.now();
    const pids = readFileSync(`/proc/self/task/${process.pid}/children`, 'latin1').match(/\d+/g) ?? [];
    return (this.#orphans = pids.map(Number).filter((pid) => !this.#onExit.has(pid)));
  }

  /** Call before returning to the event loop, where the child could be reaped. */
  track(pid: number): GroupLeader {
    const leader = {
      pid,
      procFolder: openSync(`/proc/${pid}`, 'r') as number | undefined,
      kill: () => void (leader.procFolder !== undefined && killGroup(pid)),
      exited: new Promise<ExitStatus>((resolve) =>
        this.#onExit.set(pid, (exit) => {
          killGroup(pid);
          this.#groups.delete(pid);
          closeSync(leader.procFolder!);
          leader.procFolder = undefined;
          resolve(exit);
        }),
      ),
    };
    this.#groups.add(pid);
    return leader;
  }

  /** Also call it for a child that Node has reaped itself. */
  onExit(pid: number, exit: ExitStatus): void {
    this.#onExit.get(pid)?.(exit);
    this.#onExit.delete(pid);
  }

  #reap(): void {
    const status = new Int32Array(1);
    for (let pid; (pid = trySyscall('wait4', -1, status, WNOHANG)) > 0;)
      this.onExit(pid, decodeWaitStatus(status[0]!));
  }
}

/** Sets the kernel's resource limits for a process. 0 means the calling process. */
export function limitResources(pid: number, { fileBytes, memoryBytes }: LaunchOptions): void {
  lowerLimit(pid, RLIMIT_CORE, 0);
  lowerLimit(pid, RLIMIT_FSIZE, fileBytes * BACKSTOP.factor);
  lowerLimit(pid, RLIMIT_DATA, memoryBytes * BACKSTOP.factor + BACKSTOP.reservedBytes);
}

function lowerLimit(pid: number, resource: number, bytes: number): void {
  const limits = new BigUint64Array(2);
  syscall('prlimit64', pid, resource, null, limits);
  if (bytes < limits[1]!) syscall('prlimit64', pid, resource, limits.fill(BigInt(Math.ceil(bytes))), null);
}

function decodeWaitStatus(status: number): ExitStatus {
  const number = status & 0x7f;
  if (number === 0) return { code: status >> 8, signal: null };
  const name = Object.entries(constants.signals).find(([, value]) => value === number)?.[0];
  return { code: null, signal: name ?? `SIG${number}` };
}
