import { constants } from 'node:os';
import koffi from 'koffi';
import { addressOf, syscall, trySyscall } from './libc.ts';
import { ASK_KEEPER, compileFilter, INSTRUCTION_BYTES, type Rule } from './seccomp-filter.ts';

const PR_SET_NO_NEW_PRIVS = 38;
const SET_MODE_FILTER = 1;
const FLAG_NEW_LISTENER = 8;

/** Lets this thread restrict itself without privilege, and keeps `exec` from ever granting any. */
export function forbidNewPrivileges(): void {
  syscall('prctl', PR_SET_NO_NEW_PRIVS, 1);
}

export interface Filter {
  program: Buffer;
  flags: number;
}

export function prepareFilter(rules: readonly Rule[]): Filter {
  const asks = rules.some((rule) => rule.verdict === ASK_KEEPER);
  return { program: compileFilter(rules), flags: asks ? FLAG_NEW_LISTENER : 0 };
}

/** Binds this thread and all that it starts. Gives the descriptor on which `ASK_KEEPER` asks, if any rule does. */
export function installFilter({ program, flags }: Filter): number {
  const header = new BigUint64Array([BigInt(program.length / INSTRUCTION_BYTES), addressOf(program)]);
  return syscall('seccomp', SET_MODE_FILTER, flags, header);
}

const [NOTIF_RECV, NOTIF_SEND, FLAG_CONTINUE] = [0xc0502100, 0xc0182101, 1];
const [SOL_SOCKET, SCM_RIGHTS, MSG_CMSG_CLOEXEC, MSG_DONTWAIT] = [1, 1, 0x40000000, 0x40];
const POLLIN = 1;

/** In the child: hands the filter's listener to the keeper. The child's own copy closes on `exec`. */
export function sendListener(socket: number, listener: number): void {
  transferDescriptor('sendmsg', socket, listener, 0);
}

/**
 * Where Landlock cannot scope signals, decides on each one that a worker's group sends: it may reach that
 * group only. The target is a register's value, so it cannot change after the check. Returns the way to stop.
 */
export function refereeSignals(socket: number, group: number): () => void {
  const listener = transferDescriptor('recvmsg', socket, -1, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  const watch = koffi.node.poll(listener, { readable: true }, () => answer(listener, group));
  return () => {
    watch.close();
    syscall('close', listener);
  };
}

function answer(listener: number, group: number): void {
  // Receiving would block if the wake-up was for a sender that has died since.
  const polled = new Int16Array([listener & 0xffff, listener >> 16, POLLIN, 0]);
  trySyscall('ppoll', polled, 1, new BigInt64Array(2));
  const question = Buffer.alloc(80);
  if (!(polled[3]! & POLLIN) || trySyscall('ioctl', listener, NOTIF_RECV, question) === -1) return;

  const targetGroup = trySyscall('getpgid', question.readInt32LE(32));
  const { EPERM, ESRCH } = constants.errno;
  const reply = Buffer.alloc(24);
  question.copy(reply, 0, 0, 8);
  if (targetGroup === group) reply.writeUInt32LE(FLAG_CONTINUE, 20);
  else reply.writeInt32LE(targetGroup === -1 ? -ESRCH : -EPERM, 16);
  trySyscall('ioctl', listener, NOTIF_SEND, reply);
}

/** One byte of data, with one descriptor attached. */
function transferDescriptor(call: 'sendmsg' | 'recvmsg', socket: number, fd: number, flags: number): number {
  // The `iovec`, the `cmsghdr` with its descriptor, and the byte.
  const memory = Buffer.alloc(48);
  const at = addressOf(memory);
  memory.writeBigUInt64LE(at + 40n, 0);
  [1, 0, 20, 0, SOL_SOCKET, SCM_RIGHTS, fd].forEach((word, index) =>
    memory.writeInt32LE(word, 8 + 4 * index),
  );
  syscall(call, socket, new BigUint64Array([0n, 0n, at, 1n, at + 16n, 24n, 0n]), flags);
  return memory.readInt32LE(32);
}
