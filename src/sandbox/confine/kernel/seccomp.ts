import { constants } from 'node:os';
import koffi from 'koffi';
import { addressOf, syscall, trySyscall } from './libc.ts';
import { NOTIFY_SUPERVISOR, compileFilter, INSTRUCTION_BYTES, type Rule } from './seccomp-filter.ts';

const PR_SET_NO_NEW_PRIVS = 38;
const SET_MODE_FILTER = 1;
const FLAG_NEW_LISTENER = 8;

const [NOTIF_RECV, NOTIF_SEND, FLAG_CONTINUE] = [0xc0502100, 0xc0182101, 1];
const [SOL_SOCKET, SCM_RIGHTS, MSG_CMSG_CLOEXEC, MSG_DONTWAIT] = [1, 1, 0x40000000, 0x40];
const POLLIN = 1;

export interface Filter {
  program: Buffer;
  flags: number;
}

/** Sets no_new_privs: `exec` can never grant privileges, and an unprivileged thread may restrict itself. */
export function forbidNewPrivileges(): void {
  syscall('prctl', PR_SET_NO_NEW_PRIVS, 1);
}

export function prepareFilter(rules: readonly Rule[]): Filter {
  const notifies = rules.some((rule) => rule.action === NOTIFY_SUPERVISOR);
  return { program: compileFilter(rules), flags: notifies ? FLAG_NEW_LISTENER : 0 };
}

/**
 * Applies the filter to this thread and its future children. If a rule uses `NOTIFY_SUPERVISOR`, returns the
 * listener descriptor that receives the notifications.
 */
export function installFilter({ program, flags }: Filter): number {
  const header = new BigUint64Array([BigInt(program.length / INSTRUCTION_BYTES), addressOf(program)]);
  return syscall('seccomp', SET_MODE_FILTER, flags, header);
}

/** Runs in the child. Sends the listener to the supervisor. The child's copy is closed on `exec`. */
export function sendListener(socket: number, listener: number): void {
  transferDescriptor('sendmsg', socket, listener, 0);
}

/**
 * For kernels where Landlock cannot scope signals: checks each signal that a worker's process group sends,
 * and allows it only within that group. The target is passed in a register, so it cannot change after the
 * check. Returns a stop function.
 */
export function superviseSignals(socket: number, group: number): () => void {
  const listener = transferDescriptor('recvmsg', socket, -1, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  const watch = koffi.node.poll(listener, { readable: true }, () => handleNotification(listener, group));
  return () => {
    watch.close();
    syscall('close', listener);
  };
}

function handleNotification(listener: number, group: number): void {
  // Poll first: receiving would block if the sender has died since the wake-up.
  const polled = new Int16Array([listener & 0xffff, listener >> 16, POLLIN, 0]);
  trySyscall('ppoll', polled, 1, new BigInt64Array(2));
  const notification = Buffer.alloc(80);
  if (!(polled[3]! & POLLIN) || trySyscall('ioctl', listener, NOTIF_RECV, notification) === -1) return;

  const targetGroup = trySyscall('getpgid', notification.readInt32LE(32));
  const { EPERM, ESRCH } = constants.errno;
  const reply = Buffer.alloc(24);
  notification.copy(reply, 0, 0, 8);
  if (targetGroup === group) reply.writeUInt32LE(FLAG_CONTINUE, 20);
  else reply.writeInt32LE(targetGroup === -1 ? -ESRCH : -EPERM, 16);
  trySyscall('ioctl', listener, NOTIF_SEND, reply);
}

/** Sends or receives one byte with one file descriptor attached (SCM_RIGHTS). */
function transferDescriptor(call: 'sendmsg' | 'recvmsg', socket: number, fd: number, flags: number): number {
  // Layout: the `iovec`, the `cmsghdr` with its descriptor, then the data byte.
  const memory = Buffer.alloc(48);
  const at = addressOf(memory);
  memory.writeBigUInt64LE(at + 40n, 0);
  [1, 0, 20, 0, SOL_SOCKET, SCM_RIGHTS, fd].forEach((word, index) =>
    memory.writeInt32LE(word, 8 + 4 * index),
  );
  syscall(call, socket, new BigUint64Array([0n, 0n, at, 1n, at + 16n, 24n, 0n]), flags);
  return memory.readInt32LE(32);
}
