import { closeSync, existsSync, openSync, readdirSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import { text } from 'node:stream/consumers';
import { messageOf } from '../../../core/errors.ts';
import type { ExitStatus, LaunchOptions } from '../../launch.ts';
import { BACKSTOP } from '../limits.ts';
import { PROC_FILES } from '../system-paths.ts';
import { enableForking, type Fork } from './fork.ts';
import { createRuleset, enforceRuleset, landlockAbi } from './landlock.ts';
import { checked, execve, signal, syscall, trySyscall } from './libc.ts';
import { PR_SET_CHILD_SUBREAPER, workerRules } from './seccomp-filter.ts';
import { type Filter, installFilter, prepareFilter, superviseSignals, sendListener } from './seccomp.ts';
import { LANDLOCK_ABI } from './syscalls.ts';

const [AF_UNIX, SOCK_STREAM, CLOEXEC, WNOHANG] = [1, 1, 0o2000000, 1];
const [F_SETFD, FD_CLOEXEC] = [2, 1];

const PR_SET_PDEATHSIG = 1;
const [RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_CORE] = [1, 2, 4];
const CAPABILITY_VERSION_3 = 0x20080522;
const { SIGKILL, SIGPIPE, SIGXFSZ } = constants.signals;

interface SpawnedProcess {
  pid: number;
  /** The parent's ends of the child's descriptors 1, 2 and 3. */
  streams: Socket[];
  /** Resolves when the command has been executed. Rejects if it could not be. */
  started: Promise<void>;
  exited: Promise<ExitStatus>;
}

/**
 * Starts confined processes by forking the supervisor, which is much cheaper than starting a second Node
 * process to apply the restrictions.
 */
export class Spawner {
  readonly abi: number;
  readonly #fork: Fork;
  readonly #filters: Record<'online' | 'offline', Filter>;
  readonly #onExit = new Map<number, (exit: ExitStatus) => void>();

  constructor(highestAbi: number) {
    const abi = (this.abi = Math.min(landlockAbi(), highestAbi));
    this.#filters = {
      online: prepareFilter(workerRules({ abi, sockets: true })),
      offline: prepareFilter(workerRules({ abi, sockets: false })),
    };
    this.#fork = enableForking();
    setCloseOnExec();
    // A Landlock rule on a /proc file lasts only while the kernel caches its inode, so keep these files open.
    for (const path of PROC_FILES.filter(existsSync)) openSync(path, 'r');
    syscall('prctl', PR_SET_CHILD_SUBREAPER, 1);
    process.on('SIGCHLD', () => this.#reap());
  }

  spawn(launch: LaunchOptions): SpawnedProcess {
    // Do as much as possible before the fork, because every page that the child writes must be copied.
    const ruleset = createRuleset(launch, this.abi);
    // Output uses pipes, because /dev/stdout cannot be opened when it is a socket.
    const [errorPipe, ...stdio] = [pipe(), pipe(), pipe(), socketPair()];
    const signalSocket = this.abi < LANDLOCK_ABI.scopes ? socketPair() : undefined;
    const pairs = [errorPipe, ...stdio, ...(signalSocket ? [signalSocket] : [])];
    const descriptors = stdio.map(({ child }) => child);
    const filter = this.#filters[launch.sockets ? 'online' : 'offline'];
    let pid: number;
    try {
      pid = this.#fork(() => {
        try {
          isolate(launch, descriptors);
          enforceRuleset(ruleset);
          const listener = installFilter(filter);
          if (signalSocket) sendListener(signalSocket.child, listener);
          exec(launch);
        } catch (error) {
          writeSync(errorPipe.child, messageOf(error));
        }
      });
    } catch (error) {
      for (const { parent } of pairs) closeSync(parent);
      throw error;
    } finally {
      for (const fd of [ruleset, ...pairs.map(({ child }) => child)]) syscall('close', fd);
    }

    const procFolder = openSync(`/proc/${pid}`, 'r');
    const exited = new Promise<ExitStatus>((resolve) => this.#onExit.set(pid, resolve));
    void exited.then(() => closeSync(procFolder));
    // The error pipe closes on `exec`, so no output means success.
    const started = text(new Socket({ fd: errorPipe.parent, writable: false }))
      .then((reason) => {
        if (reason) throw new Error(reason);
        if (signalSocket) void exited.then(superviseSignals(signalSocket.parent, pid));
      })
      .finally(() => signalSocket && closeSync(signalSocket.parent));
    return {
      pid,
      streams: stdio.map(({ parent }) => new Socket({ fd: parent, readable: false })),
      started,
      exited,
    };
  }

  #reap(): void {
    const status = new Int32Array(1);
    for (let pid; (pid = trySyscall('wait4', -1, status, WNOHANG)) > 0;) {
      this.#onExit.get(pid)?.(decodeWaitStatus(status[0]!));
      this.#onExit.delete(pid);
    }
  }
}

/**
 * Runs in the forked child. Sets its descriptors (from 1), process group and resource limits, and drops all
 * capabilities. Throws on any failure.
 */
function isolate(launch: LaunchOptions, descriptors: readonly number[]): void {
  // Use a process group, not a session. Linux gives each session an equal CPU share (autogroup), so a few
  // workers would starve the server.
  syscall('setpgid', 0, 0);
  syscall('prctl', PR_SET_PDEATHSIG, SIGKILL);
  // Orphaned descendants are reparented to the worker, so the monitor still counts them.
  syscall('prctl', PR_SET_CHILD_SUBREAPER, 1);
  descriptors.forEach((fd, index) => syscall('dup3', fd, index + 1, 0));
  // Node ignores these two signals, and the command would inherit that.
  for (const number of [SIGPIPE, SIGXFSZ]) signal(number, null);
  lowerLimit(RLIMIT_CORE, 0);
  lowerLimit(RLIMIT_FSIZE, launch.fileBytes * BACKSTOP.factor);
  lowerLimit(RLIMIT_DATA, launch.memoryBytes * BACKSTOP.factor + BACKSTOP.reservedBytes);
  syscall('capset', new Uint32Array([CAPABILITY_VERSION_3, 0]), new Uint32Array(6));
  process.chdir(launch.cwd);
}

function exec({ command, args, env }: LaunchOptions): void {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  checked(`starting ${command}`, execve(command, [command, ...args, null], [...variables, null]));
}

function lowerLimit(resource: number, bytes: number): void {
  const limits = new BigUint64Array(2);
  syscall('prlimit64', 0, resource, null, limits);
  if (bytes < limits[1]!) syscall('prlimit64', 0, resource, limits.fill(BigInt(Math.ceil(bytes))), null);
}

/** Keeps workers from inheriting any descriptor except stdin. The server's parent may have left some open. */
function setCloseOnExec(): void {
  for (const fd of readdirSync('/proc/self/fd').map(Number))
    trySyscall('fcntl', fd, F_SETFD, fd === 0 ? 0 : FD_CLOEXEC);
}

interface DescriptorPair {
  parent: number;
  child: number;
}

function pipe(): DescriptorPair {
  const ends = new Int32Array(2);
  syscall('pipe2', ends, CLOEXEC);
  return { parent: ends[0]!, child: ends[1]! };
}

function socketPair(): DescriptorPair {
  const ends = new Int32Array(2);
  syscall('socketpair', AF_UNIX, SOCK_STREAM | CLOEXEC, 0, ends);
  return { parent: ends[0]!, child: ends[1]! };
}

function decodeWaitStatus(status: number): ExitStatus {
  const number = status & 0x7f;
  if (number === 0) return { code: status >> 8, signal: null };
  const name = Object.entries(constants.signals).find(([, value]) => value === number)?.[0];
  return { code: null, signal: name ?? `SIG${number}` };
}
