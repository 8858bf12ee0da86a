import { constants } from 'node:os';
import type { Launch } from '../../launch.ts';
import { BACKSTOP } from '../limits.ts';
import { checked, execve, signal, syscall } from './libc.ts';
import { PR_SET_CHILD_SUBREAPER } from './rules.ts';

const PR_SET_PDEATHSIG = 1;
const [RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_CORE] = [1, 2, 4];
const CAPABILITY_VERSION_3 = 0x20080522;
const { SIGKILL, SIGPIPE, SIGXFSZ } = constants.signals;

/** Gives a forked child its descriptors 1, 2, 3…, its group and its limits, and no capability. Any failure throws. */
export function isolate(launch: Launch, descriptors: readonly number[]): void {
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

export function exec({ command, args, env }: Launch): void {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  checked(`starting ${command}`, execve(command, [command, ...args, null], [...variables, null]));
}

function lowerLimit(resource: number, bytes: number): void {
  const limits = new BigUint64Array(2);
  syscall('prlimit64', 0, resource, null, limits);
  if (bytes < limits[1]!) syscall('prlimit64', 0, resource, limits.fill(BigInt(Math.ceil(bytes))), null);
}
