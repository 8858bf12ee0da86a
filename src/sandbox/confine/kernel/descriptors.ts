import { closeSync, readSync } from 'node:fs';
import koffi from 'koffi';
import { addressOf, syscall } from './libc.ts';

const [AF_UNIX, SOCK_STREAM, CLOEXEC] = [1, 1, 0o2000000];
const [SOL_SOCKET, SCM_RIGHTS, MSG_CMSG_CLOEXEC, MSG_DONTWAIT] = [1, 1, 0x40000000, 0x40];
const [IOVEC_BYTES, CMSGHDR_BYTES] = [16, 16];
const MAX_LINE_BYTES = 512;

export interface DescriptorPair {
  parent: number;
  child: number;
}

/** The child writes, and the parent reads. */
export function pipe(): DescriptorPair {
  const ends = new Int32Array(2);
  syscall('pipe2', ends, CLOEXEC);
  return { parent: ends[0]!, child: ends[1]! };
}

export function socketPair(): DescriptorPair {
  const ends = new Int32Array(2);
  syscall('socketpair', AF_UNIX, SOCK_STREAM | CLOEXEC, 0, ends);
  return { parent: ends[0]!, child: ends[1]! };
}

export function closeAll(descriptors: readonly number[]): void {
  for (const fd of descriptors) closeSync(fd);
}

/** Sends `data` with descriptors attached (SCM_RIGHTS). Throws rather than wait for a peer that does not read. */
export function sendDescriptors(
  socket: number,
  descriptors: readonly number[],
  data = Buffer.alloc(1),
): void {
  const { header, memory } = socketMessage(descriptors, data);
  const dataBytes = Number(memory.readBigUInt64LE(8));
  if (syscall('sendmsg', socket, header, MSG_DONTWAIT) < dataBytes)
    throw new Error('the message is too long');
}

/** Takes one descriptor that has already been sent. */
export function receiveDescriptor(socket: number): number {
  const { header, memory } = socketMessage([-1], Buffer.alloc(1));
  syscall('recvmsg', socket, header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  return memory.readInt32LE(IOVEC_BYTES + CMSGHDR_BYTES);
}

/** Reads one short line, after which the peer must wait for an answer. The descriptor stays open. */
export function readLine(fd: number, timeoutMs: number): Promise<string> {
  return new Promise((resolve, reject) => {
    const line = Buffer.alloc(MAX_LINE_BYTES);
    let length = 0;
    const finish = (failure?: string): void => {
      clearTimeout(timer);
      watch.close();
      if (failure) reject(new Error(failure));
      else resolve(line.toString('utf8', 0, length - 1));
    };
    const timer = setTimeout(finish, timeoutMs, 'it took too long');
    const watch = koffi.node.poll(fd, { readable: true }, () => {
      const count = readOrZero(fd, line.subarray(length));
      length += count;
      if (count === 0) finish('it exited');
      else if (line.toString('latin1', length - 1, length) === '\n') finish();
    });
  });
}

function readOrZero(fd: number, into: Buffer): number {
  try {
    return readSync(fd, into);
  } catch {
    // The peer closed the socket with data unread.
    return 0;
  }
}

/** A `struct msghdr`, and the memory that it points to: the `iovec`, the `cmsghdr` with its descriptors, the data. */
function socketMessage(
  descriptors: readonly number[],
  data: Buffer,
): { header: BigUint64Array; memory: Buffer } {
  const controlBytes = CMSGHDR_BYTES + 4 * descriptors.length;
  const dataAt = IOVEC_BYTES + Math.ceil(controlBytes / 8) * 8;
  const memory = Buffer.alloc(dataAt + data.length);
  const at = addressOf(memory);
  memory.writeBigUInt64LE(at + BigInt(dataAt), 0);
  [data.length, 0, controlBytes, 0, SOL_SOCKET, SCM_RIGHTS, ...descriptors].forEach((word, index) =>
    memory.writeInt32LE(word, 8 + 4 * index),
  );
  data.copy(memory, dataAt);
  const control = [at + BigInt(IOVEC_BYTES), BigInt(dataAt - IOVEC_BYTES)];
  return { header: new BigUint64Array([0n, 0n, at, 1n, ...control, 0n]), memory };
}
