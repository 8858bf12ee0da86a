import { constants } from 'node:os';
import {
  type Architecture,
  ARCHITECTURES,
  LANDLOCK_ABI,
  LAST_REVIEWED_SYSCALL,
  type Syscall,
  syscallNumber,
} from './syscalls.ts';

/** A seccomp rule. The first that matches decides, and a call that none matches is allowed. */
export interface Rule {
  calls: readonly Syscall[];
  /** All must hold. */
  when?: readonly Condition[];
  verdict: number;
}

/** `(argument & mask) === equals`, on the argument's lower 32 bits unless `half` says otherwise. */
export interface Condition {
  argument: number;
  half?: 'upper';
  mask?: number;
  equals: number;
}

export const ALLOW = 0x7fff0000;
export const ASK_KEEPER = 0x7fc00000;
export const failWith = (errno: number): number => 0x00050000 | errno;
/** The call reports success and does nothing. */
export const PRETEND = failWith(0);

const KILL_PROCESS = 0x80000000;
const LINUX_ENOSYS = 38;
const [LOAD, AND, JUMP_IF_EQUAL, JUMP_IF_ABOVE, RETURN] = [0x20, 0x54, 0x15, 0x25, 0x06];
/** Offsets in `struct seccomp_data`. */
const [NUMBER_AT, ARCH_AT, ARGUMENTS_AT] = [0, 4, 16];

type Instruction = [opcode: number, operand: number, skipIfTrue?: number, skipIfFalse?: number];

export const INSTRUCTION_BYTES = 8;

/** The classic BPF program for these rules, as an array of `struct sock_filter`. */
export function compileFilter(rules: readonly Rule[], arch = process.arch as Architecture): Buffer {
  const program: Instruction[] = [
    // The 32-bit entry points number their calls differently, and would slip past every rule.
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

/** Starts and ends with the call's number in the accumulator. */
function compileRule(number: number | undefined, { when = [], verdict }: Rule): Instruction[] {
  if (number === undefined) return [];
  let body: Instruction[] = [[RETURN, verdict]];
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

/** What Landlock does not cover. It is a list of refusals, because a list of allowed calls breaks libraries. */
export function workerRules({ abi, sockets }: { abi: number; sockets: boolean }): Rule[] {
  return [
    ...(sockets ? internetSockets() : []),
    ...noSockets(),
    ...fileMetadata(),
    ...otherProcesses(),
    ...oneProcessGroup(),
    ...sharedKernelObjects(),
    // Such a file is memory that no process shows as its own, so the memory limit would miss it.
    { calls: ['memfd_create', 'memfd_secret'], verdict: failWith(ENOSYS) },
    ...(abi < LANDLOCK_ABI.truncate ? truncation() : []),
    ...(abi < LANDLOCK_ABI.scopes ? signals() : []),
  ];
}

/** Unix sockets stay shut even so: behind them are the machine's daemons, Docker's among them. */
function internetSockets(): Rule[] {
  return [
    ...byArgument('socket', 0, [AF_INET, AF_INET6], ALLOW),
    // Name resolution asks this way which addresses the machine has.
    { calls: ['socket'], when: [is(0, AF_NETLINK), is(2, NETLINK_ROUTE)], verdict: ALLOW },
  ];
}

/** Event loops and pipes to children need socket pairs; a datagram pair could also send to any address. */
function noSockets(): Rule[] {
  return [
    ...[SOCK_STREAM, SOCK_SEQPACKET].map((type): Rule => {
      const when = [is(0, AF_UNIX), { argument: 1, mask: SOCK_TYPE_MASK, equals: type }];
      return { calls: ['socketpair'], when, verdict: ALLOW };
    }),
    { calls: ['socket', 'socketpair'], verdict: failWith(EACCES) },
    // Its requests, sockets among them, never pass this filter.
    { calls: ['io_uring_setup'], verdict: failWith(ENOSYS) },
  ];
}

/** Landlock lets these through for any path, and refusing them would break `shutil.copy`, tar and git. */
function fileMetadata(): Rule[] {
  const isNull = (argument: number): Condition[] => [is(argument, 0), { argument, half: 'upper', equals: 0 }];
  return [
    { calls: ['chmod', 'fchmod', 'fchmodat', 'chown', 'fchown', 'lchown', 'fchownat'], verdict: PRETEND },
    { calls: ['utimensat'], when: isNull(1), verdict: PRETEND },
    // `Path.touch()` takes success here to mean that the file exists, and would create nothing.
    { calls: ['utimensat'], when: isNull(2), verdict: failWith(EPERM) },
    { calls: ['utimensat', 'utime', 'utimes', 'futimesat'], verdict: PRETEND },
    { calls: ['setxattr', 'lsetxattr', 'fsetxattr'], verdict: failWith(ENOTSUP) },
    { calls: ['removexattr', 'lremovexattr', 'fremovexattr'], verdict: failWith(ENOTSUP) },
    ...byArgument('ioctl', 1, ATTRIBUTE_IOCTLS, failWith(EPERM)),
    // A lease on a shared file stalls whoever opens it next.
    ...byArgument('fcntl', 1, [F_SETLEASE], failWith(EPERM)),
    // A watch needs no right to the folder, and reports the names of its files.
    { calls: ['inotify_add_watch', 'fanotify_init'], verdict: failWith(EACCES) },
  ];
}

/** The server and the other workers run as the same user, who may otherwise tune and inspect them. */
function otherProcesses(): Rule[] {
  const tuning: Syscall[] = ['sched_setaffinity', 'sched_setattr', 'sched_setparam', 'sched_setscheduler'];
  return [
    { calls: ['prlimit64', ...tuning], when: [is(0, 0)], verdict: ALLOW },
    { calls: ['prlimit64', ...tuning, 'setpriority', 'ioprio_set'], verdict: failWith(EPERM) },
    { calls: ['ptrace', 'process_vm_readv', 'process_vm_writev', 'pidfd_getfd'], verdict: failWith(EPERM) },
  ];
}

/** Everything that a worker starts stays in its group and below it, where it is counted and can be killed. */
function oneProcessGroup(): Rule[] {
  return [
    { calls: ['setsid', 'setpgid'], verdict: PRETEND },
    // A child that believes it has a group of its own would hit the worker.
    ...byArgument('kill', 0, [0], failWith(EPERM)),
    { calls: ['kill'], when: [{ argument: 0, mask: SIGN_BIT, equals: SIGN_BIT }], verdict: failWith(EPERM) },
    ...byArgument('prctl', 0, [PR_SET_CHILD_SUBREAPER], PRETEND),
    ...[CLONE_PARENT, CLONE_NEWUSER].map((flag): Rule => ({
      calls: ['clone', 'unshare'],
      when: [{ argument: 0, mask: flag, equals: flag }],
      verdict: failWith(EPERM),
    })),
    // Its flags lie in memory, where a filter cannot see them. The C library falls back on `clone`.
    { calls: ['clone3'], verdict: failWith(ENOSYS) },
  ];
}

/** These are shared by all of a user's processes and outlive them, or expose the kernel itself. */
function sharedKernelObjects(): Rule[] {
  const groups: Syscall[][] = [
    ['shmget', 'shmat', 'shmctl', 'semget', 'semop', 'semtimedop', 'semctl'],
    ['msgget', 'msgsnd', 'msgrcv', 'msgctl', 'mq_open', 'mq_unlink'],
    ['add_key', 'request_key', 'keyctl'],
    ['bpf', 'perf_event_open', 'userfaultfd', 'syslog', 'setns'],
  ];
  return [{ calls: groups.flat(), verdict: failWith(EPERM) }];
}

/** The ways to empty a file without the right to write it. */
function truncation(): Rule[] {
  const withoutWriting = (call: Syscall, argument: number): Rule[] =>
    [0, O_ACCMODE].map((mode) => ({
      calls: [call],
      when: [{ argument, mask: O_ACCMODE | O_TRUNC, equals: mode | O_TRUNC }],
      verdict: failWith(EACCES),
    }));
  return [
    { calls: ['truncate'], verdict: failWith(EACCES) },
    ...withoutWriting('open', 1),
    ...withoutWriting('openat', 2),
    { calls: ['openat2'], verdict: failWith(ENOSYS) },
  ];
}

/** The keeper lets a signal through when its target is in the sender's group. */
function signals(): Rule[] {
  return [
    { calls: ['kill', 'tkill', 'tgkill', 'rt_sigqueueinfo', 'rt_tgsigqueueinfo'], verdict: ASK_KEEPER },
    { calls: ['pidfd_send_signal'], verdict: failWith(ENOSYS) },
    // The owner of a descriptor is sent a signal whenever the descriptor is ready.
    ...byArgument('fcntl', 1, [F_SETOWN, F_SETOWN_EX], failWith(EPERM)),
    ...byArgument('ioctl', 1, [FIOSETOWN, SIOCSPGRP], failWith(EPERM)),
  ];
}

function byArgument(call: Syscall, argument: number, values: number[], verdict: number): Rule[] {
  return values.map((value) => ({ calls: [call], when: [is(argument, value)], verdict }));
}

function is(argument: number, equals: number): Condition {
  return { argument, equals };
}
