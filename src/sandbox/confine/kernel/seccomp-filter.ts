import { constants } from 'node:os';
import type { LaunchOptions } from '../../launch.ts';
import {
  type Architecture,
  ARCHITECTURES,
  LANDLOCK_ABI,
  LAST_REVIEWED_SYSCALL,
  type Syscall,
  syscallNumber,
} from './syscalls.ts';

/** A seccomp rule. The first matching rule decides. A system call that matches no rule is allowed. */
export interface Rule {
  calls: readonly Syscall[];
  /** The rule matches only if all conditions are true. */
  when?: readonly Condition[];
  action: number;
}

/** Tests `(argument & mask) === equals` on the argument's lower 32 bits, unless `half` is set. */
export interface Condition {
  argument: number;
  half?: 'upper';
  mask?: number;
  equals: number;
}

export const ALLOW = 0x7fff0000;
export const NOTIFY_SUPERVISOR = 0x7fc00000;
export const failWith = (errno: number): number => 0x00050000 | errno;
/** The system call returns success without doing anything. */
export const FAKE_SUCCESS = failWith(0);

const KILL_PROCESS = 0x80000000;
/** Not from `os.constants`, whose value differs on other operating systems. */
const LINUX_ENOSYS = 38;
const [LOAD, AND, JUMP_IF_EQUAL, JUMP_IF_ABOVE, RETURN] = [0x20, 0x54, 0x15, 0x25, 0x06];
/** Offsets in `struct seccomp_data`. */
const [NUMBER_AT, ARCH_AT, ARGUMENTS_AT] = [0, 4, 16];

type Instruction = [opcode: number, operand: number, skipIfTrue?: number, skipIfFalse?: number];

export const INSTRUCTION_BYTES = 8;

const { EACCES, ENOSYS, ENOTSUP, EPERM } = constants.errno;
const [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK] = [1, 2, 10, 16];
const [SOCK_STREAM, SOCK_SEQPACKET, SOCK_TYPE_MASK, NETLINK_ROUTE] = [1, 5, 0xf, 0];
const [CLONE_PARENT, CLONE_NEWUSER] = [0x8000, 0x10000000];
const [O_ACCMODE, O_TRUNC] = [3, 0o1000];
const [F_SETOWN, F_SETOWN_EX, F_SETLEASE] = [8, 15, 1024];
const [FIOSETOWN, SIOCSPGRP] = [0x8901, 0x8902];
/** FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY. */
const ATTRIBUTE_IOCTLS = [0x40086602, 0x401c5820, 0x40806685, 0x800c6613];
const SIGN_BIT = 0x80000000;
export const PR_SET_CHILD_SUBREAPER = 36;

export type SocketAccess = Pick<LaunchOptions, 'sockets' | 'unixSockets'>;

/** The rules for what Landlock does not cover. This is a denylist, because an allowlist breaks libraries. */
export function workerRules({ abi, sockets, unixSockets }: SocketAccess & { abi: number }): Rule[] {
  return [
    ...(sockets ? internetSockets() : []),
    ...(unixSockets === 'inert' && !sockets ? inertUnixSockets() : []),
    ...(unixSockets === 'browser' && abi >= LANDLOCK_ABI.resolveUnix ? allowUnixStreams('socket') : []),
    ...noSockets(),
    ...fileMetadata(),
    ...otherProcesses(),
    ...oneProcessGroup(),
    ...sharedKernelObjects(),
    // These files use memory that is not attributed to any process, so the memory limit would miss it.
    { calls: ['memfd_create', 'memfd_secret'], action: failWith(ENOSYS) },
    ...(abi < LANDLOCK_ABI.truncate ? truncation() : []),
    ...(abi < LANDLOCK_ABI.scopes ? signals() : []),
  ];
}

/** Unix sockets remain blocked, because they give access to the host's daemons, such as Docker. */
function internetSockets(): Rule[] {
  return [
    ...byArgument('socket', 0, [AF_INET, AF_INET6], ALLOW),
    // Name resolution uses netlink to list the host's addresses.
    { calls: ['socket'], when: [is(0, AF_NETLINK), is(2, NETLINK_ROUTE)], action: ALLOW },
  ];
}

/**
 * LibreOffice exits unless it can listen in /tmp for other instances of itself. These rules cannot tell one kind
 * of socket from another, so they are only for a process that has no internet sockets.
 */
function inertUnixSockets(): Rule[] {
  return [
    ...allowUnixStreams('socket'),
    { calls: ['bind', 'listen'], action: FAKE_SUCCESS },
    { calls: ['connect'], action: failWith(EACCES) },
  ];
}

/** Datagram sockets stay blocked, because they can send to any address without connecting. */
function allowUnixStreams(call: Syscall): Rule[] {
  return [SOCK_STREAM, SOCK_SEQPACKET].map((type) => {
    const when = [is(0, AF_UNIX), { argument: 1, mask: SOCK_TYPE_MASK, equals: type }];
    return { calls: [call], when, action: ALLOW };
  });
}

/** Event loops and child process pipes need socket pairs. */
function noSockets(): Rule[] {
  return [
    ...allowUnixStreams('socketpair'),
    { calls: ['socket', 'socketpair'], action: failWith(EACCES) },
    // io_uring operations, which include opening sockets, bypass seccomp.
    { calls: ['io_uring_setup'], action: failWith(ENOSYS) },
  ];
}

/**
 * Landlock cannot restrict these calls by path. Most fake success, because an error would break
 * `shutil.copy`, tar and git.
 */
function fileMetadata(): Rule[] {
  const isNull = (argument: number): Condition[] => [is(argument, 0), { argument, half: 'upper', equals: 0 }];
  return [
    { calls: ['chmod', 'fchmod', 'fchmodat', 'chown', 'fchown', 'lchown', 'fchownat'], action: FAKE_SUCCESS },
    { calls: ['utimensat'], when: isNull(1), action: FAKE_SUCCESS },
    // If this succeeded, `Path.touch()` would assume that the file exists and would not create it.
    { calls: ['utimensat'], when: isNull(2), action: failWith(EPERM) },
    { calls: ['utimensat', 'utime', 'utimes', 'futimesat'], action: FAKE_SUCCESS },
    { calls: ['setxattr', 'lsetxattr', 'fsetxattr'], action: failWith(ENOTSUP) },
    { calls: ['removexattr', 'lremovexattr', 'fremovexattr'], action: failWith(ENOTSUP) },
    ...byArgument('ioctl', 1, ATTRIBUTE_IOCTLS, failWith(EPERM)),
    // A lease on a shared file blocks the next process that opens it.
    ...byArgument('fcntl', 1, [F_SETLEASE], failWith(EPERM)),
    // Watching a folder needs no Landlock right, and would reveal its file names.
    { calls: ['inotify_add_watch', 'fanotify_init'], action: failWith(EACCES) },
  ];
}

/**
 * The server and all workers run as the same user, so by default they could inspect and reprioritise each
 * other.
 */
function otherProcesses(): Rule[] {
  const tuning: Syscall[] = ['sched_setaffinity', 'sched_setattr', 'sched_setparam', 'sched_setscheduler'];
  return [
    { calls: ['prlimit64', ...tuning], when: [is(0, 0)], action: ALLOW },
    { calls: ['prlimit64', ...tuning, 'setpriority', 'ioprio_set'], action: failWith(EPERM) },
    { calls: ['ptrace', 'process_vm_readv', 'process_vm_writev', 'pidfd_getfd'], action: failWith(EPERM) },
  ];
}

/** Keeps a worker's descendants in its process group and process tree, so they can be counted and killed. */
function oneProcessGroup(): Rule[] {
  return [
    { calls: ['setsid', 'setpgid'], action: FAKE_SUCCESS },
    // After a faked `setpgid`, a child that signals its own group would also signal the worker.
    ...byArgument('kill', 0, [0], failWith(EPERM)),
    { calls: ['kill'], when: [{ argument: 0, mask: SIGN_BIT, equals: SIGN_BIT }], action: failWith(EPERM) },
    // A process may become a subreaper, as a template's fork must, but may not stop being one.
    { calls: ['prctl'], when: [is(0, PR_SET_CHILD_SUBREAPER), is(1, 0)], action: FAKE_SUCCESS },
    ...[CLONE_PARENT, CLONE_NEWUSER].map((flag): Rule => ({
      calls: ['clone', 'unshare'],
      when: [{ argument: 0, mask: flag, equals: flag }],
      action: failWith(EPERM),
    })),
    // seccomp cannot inspect its flags, which are passed in memory. The C library falls back to `clone`.
    { calls: ['clone3'], action: failWith(ENOSYS) },
  ];
}

/**
 * These objects are shared by all of a user's processes and outlive them, or they expose kernel internals.
 */
function sharedKernelObjects(): Rule[] {
  const groups: Syscall[][] = [
    ['shmget', 'shmat', 'shmctl', 'semget', 'semop', 'semtimedop', 'semctl'],
    ['msgget', 'msgsnd', 'msgrcv', 'msgctl', 'mq_open', 'mq_unlink'],
    ['add_key', 'request_key', 'keyctl'],
    ['bpf', 'perf_event_open', 'userfaultfd', 'syslog', 'setns'],
  ];
  return [{ calls: groups.flat(), action: failWith(EPERM) }];
}

/** Blocks the ways to truncate a file without write access. */
function truncation(): Rule[] {
  const withoutWriting = (call: Syscall, argument: number): Rule[] =>
    [0, O_ACCMODE].map((mode) => ({
      calls: [call],
      when: [{ argument, mask: O_ACCMODE | O_TRUNC, equals: mode | O_TRUNC }],
      action: failWith(EACCES),
    }));
  return [
    { calls: ['truncate'], action: failWith(EACCES) },
    ...withoutWriting('open', 1),
    ...withoutWriting('openat', 2),
    { calls: ['openat2'], action: failWith(ENOSYS) },
  ];
}

/** The supervisor allows a signal only if its target is in the sender's process group. */
function signals(): Rule[] {
  return [
    { calls: ['kill', 'tkill', 'tgkill', 'rt_sigqueueinfo', 'rt_tgsigqueueinfo'], action: NOTIFY_SUPERVISOR },
    { calls: ['pidfd_send_signal'], action: failWith(ENOSYS) },
    // A descriptor's owner receives a signal whenever the descriptor is ready, and could be any process.
    ...byArgument('fcntl', 1, [F_SETOWN, F_SETOWN_EX], failWith(EPERM)),
    ...byArgument('ioctl', 1, [FIOSETOWN, SIOCSPGRP], failWith(EPERM)),
  ];
}

function byArgument(call: Syscall, argument: number, values: number[], action: number): Rule[] {
  return values.map((value) => ({ calls: [call], when: [is(argument, value)], action }));
}

function is(argument: number, equals: number): Condition {
  return { argument, equals };
}

/** Compiles rules to a classic BPF program: an array of `struct sock_filter`. */
export function compileFilter(rules: readonly Rule[], arch = process.arch as Architecture): Buffer {
  const program: Instruction[] = [
    // The 32-bit entry points use different system call numbers, so they would bypass every rule.
    [LOAD, ARCH_AT],
    [JUMP_IF_EQUAL, ARCHITECTURES[arch].auditId, 1, 0],
    [RETURN, KILL_PROCESS],
    [LOAD, NUMBER_AT],
    [JUMP_IF_ABOVE, LAST_REVIEWED_SYSCALL, 0, 1],
    [RETURN, failWith(LINUX_ENOSYS)],
    ...rules.flatMap((rule) => rule.calls.flatMap((call) => compileRule(syscallNumber(call, arch), rule))),
    [RETURN, ALLOW],
  ];
  const bytes = Buffer.alloc(program.length * INSTRUCTION_BYTES);
  program.forEach(([opcode, operand, skipIfTrue = 0, skipIfFalse = 0], index) => {
    const at = index * INSTRUCTION_BYTES;
    bytes.writeUInt16LE(opcode, at);
    bytes.writeUInt8(skipIfTrue, at + 2);
    bytes.writeUInt8(skipIfFalse, at + 3);
    bytes.writeUInt32LE(operand >>> 0, at + 4);
  });
  return bytes;
}

/** The accumulator holds the system call number before and after these instructions. */
function compileRule(number: number | undefined, { when = [], action }: Rule): Instruction[] {
  if (number === undefined) return [];
  let body: Instruction[] = [[RETURN, action]];
  for (const { argument, half, mask = -1, equals } of when)
    body = [
      [LOAD, ARGUMENTS_AT + 8 * argument + (half ? 4 : 0)],
      [AND, mask],
      [JUMP_IF_EQUAL, equals, 0, body.length],
      ...body,
    ];
  if (when.length > 0) body.push([LOAD, NUMBER_AT]);
  return [[JUMP_IF_EQUAL, number, 0, body.length], ...body];
}
