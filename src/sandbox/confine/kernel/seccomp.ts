import { constants } from 'node:os';
import koffi from 'koffi';
import { addressOf, syscall, trySyscall } from './libc.ts';
import { NOTIFY_SUPERVISOR, compileFilter, INSTRUCTION_BYTES, type Rule } from './seccomp-filter.ts';

const PR_SET_NO_NEW_PRIVS = 38;
const SET_MODE_FILTER = 1;
const FLAG_NEW_LISTENER = 8;

const [NOTIF_RECV, NOTIF_SEND, FLAG_CONTINUE] = [0xc0502100, 0xc0182101, 1];
const [POLLIN, POLLHUP] = [0x1, 0x10];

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

/**
 * For kernels where Landlock cannot scope signals: checks each signal that a process under the listener's filter
 * sends, and allows it only within the sender's process group. The target is passed in a register, so it cannot
 * change after the check. A template's forks keep its filter, so this lasts until the last such process is gone.
 */
export function superviseSignals(listener: number): void {
  const watch = koffi.node.poll(listener, { readable: true }, () => {
    // Poll first: receiving would block if the sender has died since the wake-up.
    const polled = new Int16Array([listener & 0xffff, listener >> 16, POLLIN, 0]);
    trySyscall('ppoll', polled, 1, new BigInt64Array(2));
    if (polled[3]! & POLLIN) handleNotification(listener);
    else if (polled[3]! & POLLHUP) {
      watch.close();
      syscall('close', listener);
    }
  });
}

function handleNotification(listener: number): void {
  const notification = Buffer.alloc(80);
  if (trySyscall('ioctl', listener, NOTIF_RECV, notification) === -1) return;

  const senderGroup = trySyscall('getpgid', notification.readInt32LE(8));
  const targetGroup = trySyscall('getpgid', notification.readInt32LE(32));
  const { EPERM, ESRCH } = constants.errno;
  const reply = Buffer.alloc(24);
  notification.copy(reply, 0, 0, 8);
  if (targetGroup === -1) reply.writeInt32LE(-ESRCH, 16);
  else if (targetGroup === senderGroup) reply.writeUInt32LE(FLAG_CONTINUE, 20);
  else reply.writeInt32LE(-EPERM, 16);
  trySyscall('ioctl', listener, NOTIF_SEND, reply);
}
