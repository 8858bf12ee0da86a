import { constants, fstatSync, readlinkSync } from 'node:fs';
import type { LaunchOptions } from '../../launch.ts';
import { syscall, trySyscall } from './libc.ts';
import { LANDLOCK_ABI } from './syscalls.ts';

const [EXECUTE, WRITE_FILE, READ_FILE, READ_DIR] = [1 << 0, 1 << 1, 1 << 2, 1 << 3];
const [MAKE_CHAR, MAKE_BLOCK, REFER, TRUNCATE, IOCTL_DEV] = [1 << 6, 1 << 11, 1 << 13, 1 << 14, 1 << 15];
const RESOLVE_UNIX = 1 << 16;
const FIRST_ABI_RIGHTS = (1 << 13) - 1;
/** The only rights that are valid in a rule for something other than a folder. */
const FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV;
const [SCOPE_ABSTRACT_UNIX_SOCKET, SCOPE_SIGNAL] = [1 << 0, 1 << 1];
const SCOPES = SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL;
const [CREATE_RULESET_VERSION, RULE_PATH_BENEATH] = [1, 1];
export const [AT_FDCWD, O_PATH] = [-100, 0o10000000];
const O_CLOEXEC = 0o2000000;

const RIGHTS = {
  list: READ_DIR,
  read: EXECUTE | READ_FILE | READ_DIR,
  write: ~(MAKE_CHAR | MAKE_BLOCK),
};

/** A system file may be replaced, as /etc/resolv.conf often is, so it is opened again after this time. */
const SYSTEM_PATHS_OPEN_MS = 1000;

interface OpenPath {
  fd: number;
  isFolder: boolean;
}

let system = { opened: [] as OpenPath[], sinceMs: -Infinity };

/** Returns the Landlock ABI version whose rules the kernel accepts. Throws if Landlock is missing or disabled. */
export function landlockAbi(): number {
  const reported = syscall('landlock_create_ruleset', null, 0, CREATE_RULESET_VERSION);
  if (reported < LANDLOCK_ABI.scopes) return reported;
  // RHEL 9.7 reports ABI 6, but refuses the signal scope.
  const attributes = rulesetAttributes(FIRST_ABI_RIGHTS, SCOPES);
  const ruleset = trySyscall('landlock_create_ruleset', attributes, attributes.byteLength, 0);
  if (ruleset === -1) return LANDLOCK_ABI.scopes - 1;
  syscall('close', ruleset);
  return reported;
}

/** Returns a ruleset file descriptor, which the caller must close. Paths that do not exist are skipped. */
export function createRuleset(
  paths: Pick<LaunchOptions, 'system' | 'list' | 'read' | 'write' | 'granted'>,
  abi: number,
): number {
  const handled =
    FIRST_ABI_RIGHTS |
    (abi >= LANDLOCK_ABI.refer ? REFER : 0) |
    (abi >= LANDLOCK_ABI.truncate ? TRUNCATE : 0) |
    (abi >= LANDLOCK_ABI.deviceIoctl ? IOCTL_DEV : 0) |
    (abi >= LANDLOCK_ABI.resolveUnix ? RESOLVE_UNIX : 0);
  const attributes = rulesetAttributes(handled, abi >= LANDLOCK_ABI.scopes ? SCOPES : 0);
  const ruleset = syscall('landlock_create_ruleset', attributes, attributes.byteLength, 0);
  for (const opened of openSystemPaths(paths.system)) addRule(ruleset, opened, RIGHTS.read & handled);
  for (const kind of ['list', 'read'] as const)
    for (const path of paths[kind] ?? []) allow(ruleset, path, RIGHTS[kind] & handled);
  // A skill's template could have put a link where a worker's folder should be.
  for (const path of paths.write) allow(ruleset, path, RIGHTS.write & handled, 'refuse-last');
  // A granted folder is shared with the host, so a socket in it could be a daemon's.
  for (const kind of ['read', 'write'] as const)
    for (const path of paths.granted?.[kind] ?? [])
      allow(ruleset, path, RIGHTS[kind] & handled & ~RESOLVE_UNIX, 'refuse');
  return ruleset;
}

/** Restricts this thread and its future children to the ruleset, plus this process's own /proc folder. */
export function enforceRuleset(ruleset: number): void {
  allowReading(ruleset, syscall('openat', AT_FDCWD, '/proc/self', O_PATH | O_CLOEXEC));
  syscall('landlock_restrict_self', ruleset, 0);
}

export function allowReading(ruleset: number, openFolder: number): void {
  syscall('landlock_add_rule', ruleset, RULE_PATH_BENEATH, pathBeneath(openFolder, RIGHTS.read), 0);
}

/** An older kernel accepts the larger struct as long as its unknown fields are zero. */
function rulesetAttributes(handled: number, scoped: number): BigUint64Array {
  return new BigUint64Array([BigInt(handled), 0n, BigInt(scoped)]);
}

/** Opening them for every launch would take most of the supervisor's time. */
function openSystemPaths(paths: readonly string[] | undefined): OpenPath[] {
  if (!paths) return [];
  if (performance.now() - system.sinceMs > SYSTEM_PATHS_OPEN_MS) {
    for (const { fd } of system.opened) syscall('close', fd);
    system = { opened: paths.flatMap((path) => openPath(path) ?? []), sinceMs: performance.now() };
  }
  return system.opened;
}

function allow(
  ruleset: number,
  path: string,
  rights: number,
  links: 'follow' | 'refuse' | 'refuse-last' = 'follow',
): void {
  const opened = openPath(path, links === 'refuse-last' ? constants.O_NOFOLLOW : 0);
  if (!opened) return;
  if (links !== 'refuse' || readlinkSync(`/proc/self/fd/${opened.fd}`) === path)
    addRule(ruleset, opened, rights);
  syscall('close', opened.fd);
}

function openPath(path: string, flags = 0): OpenPath | undefined {
  const fd = trySyscall('openat', AT_FDCWD, path, O_PATH | O_CLOEXEC | flags);
  return fd === -1 ? undefined : { fd, isFolder: fstatSync(fd).isDirectory() };
}

/** Some files, such as pipes, cannot have a rule. Ignoring the error is safe: it only grants less access. */
function addRule(ruleset: number, { fd, isFolder }: OpenPath, rights: number): void {
  const allowed = isFolder ? rights : rights & FILE_RIGHTS;
  trySyscall('landlock_add_rule', ruleset, RULE_PATH_BENEATH, pathBeneath(fd, allowed), 0);
}

/** A packed `struct landlock_path_beneath_attr`: 64 bits of rights, then the file descriptor. */
function pathBeneath(fd: number, rights: number): Int32Array {
  return new Int32Array([rights, 0, fd]);
}
