import { closeSync, existsSync, openSync, readdirSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import { text } from 'node:stream/consumers';
import { messageOf } from '../../../core/errors.ts';
import type { ExitStatus, LaunchOptions } from '../../launch.ts';
import { BACKSTOP } from '../limits.ts';
import { PROC_FILES } from '../system-paths.ts';
import { forkInto, keepHeapAcrossForks } from './fork.ts';
import { createRuleset, enforceRuleset, landlockAbi } from './landlock.ts';
import { checked, execve, signal, syscall, trySyscall } from './libc.ts';
import { PR_SET_CHILD_SUBREAPER, workerRules } from './seccomp-filter.ts';
import { type Filter, installFilter, prepareFilter, refereeSignals, sendListener } from './seccomp.ts';
import { LANDLOCK_ABI } from './syscalls.ts';

const [AF_UNIX, SOCK_STREAM, CLOEXEC, WNOHANG] = [1, 1, 0o2000000, 1];
const [F_SETFD, FD_CLOEXEC] = [2, 1];

export interface Spawned {
  pid: number;
  /** Our ends of its descriptors 1, 2 and 3. */
  streams: Socket[];
  /** Settles once the command runs, or could not. */
  started: Promise<void>;
  exited: Promise<ExitStatus>;
}

/** Starts confined processes by forking the keeper, which costs a small part of a second start of Node. */
export class Spawner {
  readonly abi: number;
  readonly #filters: Record<'open' | 'shut', Filter>;
  readonly #onExit = new Map<number, (exit: ExitStatus) => void>();

  constructor(highestAbi: number) {
    const abi = (this.abi = Math.min(landlockAbi(), highestAbi));
    this.#filters = {
      open: prepareFilter(workerRules({ abi, sockets: true })),
      shut: prepareFilter(workerRules({ abi, sockets: false })),
    };
    keepHeapAcrossForks();
    passOnOnlyStdin();
    // A rule on a file of /proc lasts only while the kernel keeps that file's inode, as it does while it is open.
    for (const path of PROC_FILES.filter(existsSync)) openSync(path, 'r');
    syscall('prctl', PR_SET_CHILD_SUBREAPER, 1);
    process.on('SIGCHLD', () => this.#reap());
  }

  spawn(launch: LaunchOptions): Spawned {
    // As much as possible is done before the fork: in the child, each page that is written must be copied.
    const ruleset = createRuleset(launch, this.abi);
    // Pipes for output, because /dev/stdout cannot be opened on a socket.
    const [failure, ...stdio] = [pipe(), pipe(), pipe(), socketPair()];
    const referee = this.abi < LANDLOCK_ABI.scopes ? socketPair() : undefined;
    const pairs = [failure, ...stdio, ...(referee ? [referee] : [])];
    const descriptors = stdio.map(({ theirs }) => theirs);
    const filter = this.#filters[launch.sockets ? 'open' : 'shut'];
    let pid: number;
    try {
      pid = forkInto(() => {
        try {
          isolate(launch, descriptors);
          enforceRuleset(ruleset);
          const listener = installFilter(filter);
          if (referee) sendListener(referee.theirs, listener);
          exec(launch);
        } catch (error) {
          writeSync(failure.theirs, messageOf(error));
        }
      });
    } catch (error) {
      for (const { ours } of pairs) closeSync(ours);
      throw error;
    } finally {
      for (const fd of [ruleset, ...pairs.map(({ theirs }) => theirs)]) syscall('close', fd);
    }

    const procFolder = openSync(`/proc/${pid}`, 'r');
    const exited = new Promise<ExitStatus>((resolve) => this.#onExit.set(pid, resolve));
    void exited.then(() => closeSync(procFolder));
    // The pipe closes on `exec`, so an empty one means success.
    const started = text(new Socket({ fd: failure.ours, writable: false }))
      .then((reason) => {
        if (reason) throw new Error(reason);
        if (referee) void exited.then(refereeSignals(referee.ours, pid));
      })
      .finally(() => referee && closeSync(referee.ours));
    return {
      pid,
      streams: stdio.map(({ ours }) => new Socket({ fd: ours, readable: false })),
      started,
      exited,
    };
  }

  #reap(): void {
    const status = new Int32Array(1);
    for (let pid; (pid = trySyscall('wait4', -1, status, WNOHANG)) > 0;) {
      this.#onExit.get(pid)?.(exitOf(status[0]!));
      this.#onExit.delete(pid);
    }
  }
}

/** Whatever started the server may have left descriptors open, and a worker must not inherit them. */
function passOnOnlyStdin(): void {
  for (const fd of readdirSync('/proc/self/fd').map(Number))
    trySyscall('fcntl', fd, F_SETFD, fd === 0 ? 0 : FD_CLOEXEC);
}

interface Pair {
  ours: number;
  theirs: number;
}

function pipe(): Pair {
  const ends = new Int32Array(2);
  syscall('pipe2', ends, CLOEXEC);
  return { ours: ends[0]!, theirs: ends[1]! };
}

function socketPair(): Pair {
  const ends = new Int32Array(2);
  syscall('socketpair', AF_UNIX, SOCK_STREAM | CLOEXEC, 0, ends);
  return { ours: ends[0]!, theirs: ends[1]! };
}

function exitOf(status: number): ExitStatus {
  const number = status & 0x7f;
  if (number === 0) return { code: status >> 8, signal: null };
  const name = Object.entries(constants.signals).find(([, value]) => value === number)?.[0];
  return { code: null, signal: name ?? `SIG${number}` };
}

const PR_SET_PDEATHSIG = 1;
const [RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_CORE] = [1, 2, 4];
const CAPABILITY_VERSION_3 = 0x20080522;
const { SIGKILL, SIGPIPE, SIGXFSZ } = constants.signals;

/** Gives a forked child its descriptors 1, 2, 3…, its group and its limits, and no capability. Any failure throws. */
export function isolate(launch: LaunchOptions, descriptors: readonly number[]): void {
  // Not a session: Linux would give each its own share of the cores, and a few workers would outweigh the server.
  syscall('setpgid', 0, 0);
  syscall('prctl', PR_SET_PDEATHSIG, SIGKILL);
  // Orphans become its children and so stay countable.
  syscall('prctl', PR_SET_CHILD_SUBREAPER, 1);
  descriptors.forEach((fd, index) => syscall('dup3', fd, index + 1, 0));
  // Node ignores these two, and `exec` would pass that on.
  for (const number of [SIGPIPE, SIGXFSZ]) signal(number, null);
  lowerLimit(RLIMIT_CORE, 0);
  lowerLimit(RLIMIT_FSIZE, launch.fileBytes * BACKSTOP.factor);
  lowerLimit(RLIMIT_DATA, launch.memoryBytes * BACKSTOP.factor + BACKSTOP.reservedBytes);
  syscall('capset', new Uint32Array([CAPABILITY_VERSION_3, 0]), new Uint32Array(6));
  process.chdir(launch.cwd);
}

export function exec({ command, args, env }: LaunchOptions): void {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  checked(`starting ${command}`, execve(command, [command, ...args, null], [...variables, null]));
}

function lowerLimit(resource: number, bytes: number): void {
  const limits = new BigUint64Array(2);
  syscall('prlimit64', 0, resource, null, limits);
  if (bytes < limits[1]!) syscall('prlimit64', 0, resource, limits.fill(BigInt(Math.ceil(bytes))), null);
}
