import { closeSync, existsSync, openSync, readdirSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import { text } from 'node:stream/consumers';
import { messageOf } from '../../../core/errors.ts';
import type { LaunchOptions } from '../../launch.ts';
import { PROC_FILES } from '../system-paths.ts';
import { type Child, type Children, limitResources } from './children.ts';
import { closeAll, pipe, receiveDescriptor, sendDescriptors, socketPair } from './descriptors.ts';
import { enableForking, type Fork } from './fork.ts';
import { AT_FDCWD, O_PATH, createRuleset, enforceRuleset, landlockAbi } from './landlock.ts';
import { checked, execve, signal, syscall, trySyscall } from './libc.ts';
import { PR_SET_CHILD_SUBREAPER, type SocketAccess, workerRules } from './seccomp-filter.ts';
import { type Filter, installFilter, prepareFilter, superviseSignals } from './seccomp.ts';
import { LANDLOCK_ABI } from './syscalls.ts';

const [F_SETFD, FD_CLOEXEC] = [2, 1];
const PR_SET_PDEATHSIG = 1;
const CAPABILITY_VERSION_3 = 0x20080522;
const { SIGKILL, SIGPIPE, SIGXFSZ } = constants.signals;

/**
 * Starts confined processes by forking the supervisor, which is much cheaper than starting a second Node
 * process to apply the restrictions.
 */
export class Spawner {
  readonly abi: number;
  readonly #children: Children;
  readonly #fork: Fork;
  readonly #filters = new Map<string, Filter>();

  constructor(children: Children, highestAbi: number) {
    this.abi = Math.min(landlockAbi(), highestAbi);
    this.#children = children;
    this.#fork = enableForking();
    setCloseOnExec();
    // A Landlock rule on a /proc file lasts only while the kernel caches its inode, so keep these files open.
    for (const path of PROC_FILES.filter(existsSync)) openSync(path, 'r');
  }

  /** Resolves when the command has been executed. A template must not adopt its forks, so it is no subreaper. */
  async spawn(launch: LaunchOptions, role: 'worker' | 'template' = 'worker'): Promise<Child> {
    // Do as much as possible before the fork, because every page that the child writes must be copied.
    const ruleset = createRuleset(launch, this.abi);
    // Output uses pipes, because /dev/stdout cannot be opened when it is a socket.
    const [errorPipe, ...stdio] = [pipe(), pipe(), pipe(), socketPair()];
    const signalSocket = this.abi < LANDLOCK_ABI.scopes ? socketPair() : undefined;
    const pairs = [errorPipe, ...stdio, ...(signalSocket ? [signalSocket] : [])];
    const childStreams = stdio.map(({ child }) => child);
    const filter = this.#filterFor(launch);
    let pid: number;
    try {
      pid = this.#fork(() => {
        try {
          isolate(launch, childStreams);
          // Orphaned descendants are reparented to the worker, so the monitor still counts them.
          if (role === 'worker') syscall('prctl', PR_SET_CHILD_SUBREAPER, 1);
          enforceRuleset(ruleset);
          const listener = installFilter(filter);
          // The child's copy of the listener is closed on `exec`.
          if (signalSocket) sendDescriptors(signalSocket.child, [listener]);
          exec(launch.unixSockets === 'browser' ? withShortTemporaryFolder(launch) : launch);
        } catch (error) {
          writeSync(errorPipe.child, messageOf(error));
        }
      });
    } catch (error) {
      closeAll(pairs.map(({ parent }) => parent));
      throw error;
    } finally {
      closeAll([ruleset, ...pairs.map(({ child }) => child)]);
    }

    const process = this.#children.track(pid);
    const streams = stdio.map(({ parent }) => parent);
    try {
      // The error pipe closes on `exec`, so no output means success.
      const reason = await text(new Socket({ fd: errorPipe.parent, writable: false }));
      if (reason) throw new Error(reason);
      if (signalSocket) superviseSignals(receiveDescriptor(signalSocket.parent));
      return { process, streams };
    } catch (error) {
      process.kill();
      closeAll(streams);
      throw error;
    } finally {
      if (signalSocket) closeSync(signalSocket.parent);
    }
  }

  #filterFor({ sockets, unixSockets }: SocketAccess): Filter {
    const key = `${sockets} ${unixSockets}`;
    const filter =
      this.#filters.get(key) ?? prepareFilter(workerRules({ abi: this.abi, sockets, unixSockets }));
    this.#filters.set(key, filter);
    return filter;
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
  descriptors.forEach((fd, index) => syscall('dup3', fd, index + 1, 0));
  // Node ignores these two signals, and the command would inherit that.
  for (const number of [SIGPIPE, SIGXFSZ]) signal(number, null);
  limitResources(0, launch);
  syscall('capset', new Uint32Array([CAPABILITY_VERSION_3, 0]), new Uint32Array(6));
  process.chdir(launch.cwd);
}

/**
 * Runs in the forked child. Chromium puts a socket in `TMPDIR`, and a socket's path is limited to 107 bytes. A
 * descriptor that stays open gives the worker's folder a short path, wherever the data folder is.
 */
function withShortTemporaryFolder(launch: LaunchOptions): LaunchOptions {
  const folder = syscall('openat', AT_FDCWD, '.', O_PATH);
  return { ...launch, env: { ...launch.env, TMPDIR: `/proc/${syscall('getpid')}/fd/${folder}` } };
}

function exec({ command, args, env }: LaunchOptions): void {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  checked(`starting ${command}`, execve(command, [command, ...args, null], [...variables, null]));
}

/** Keeps workers from inheriting any descriptor except stdin. The server's parent may have left some open. */
function setCloseOnExec(): void {
  for (const fd of readdirSync('/proc/self/fd').map(Number))
    trySyscall('fcntl', fd, F_SETFD, fd === 0 ? 0 : FD_CLOEXEC);
}
