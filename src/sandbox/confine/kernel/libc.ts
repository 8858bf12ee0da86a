import { getSystemErrorName } from 'node:util';
import koffi from 'koffi';
import { type Syscall, syscallNumber } from './syscalls.ts';

type Argument = number | bigint | string | ArrayBufferView | null;

const libc = koffi.load(null);
// Declared with fixed arguments because koffi's variadic calls are much slower. Both architectures pass fixed
// and variadic arguments in the same way.
const rawSyscall = libc.func('syscall', 'long', ['long', ...Array<string>(6).fill('void *')]);

// These go through the C library, which must update its own state when they are called.
export const fork = libc.func('int fork()') as () => number;
export const signal = libc.func('void *signal(int number, void *handler)') as (n: number, to: null) => void;
export const execve = libc.func('int execve(const char *path, const char **argv, const char **envp)') as (
  path: string,
  argv: (string | null)[],
  envp: (string | null)[],
) => number;
export const exitImmediately = libc.func('void _exit(int status)') as (status: number) => void;

/** Makes a system call, and throws if it fails. */
export function syscall(name: Syscall, ...args: Argument[]): number {
  return checked(name, trySyscall(name, ...args));
}

/** Makes a system call. Returns -1 on failure. */
export function trySyscall(name: Syscall, ...args: Argument[]): number {
  // Several system calls fail unless their unused arguments are zero.
  const [a = 0n, b = 0n, c = 0n, d = 0n, e = 0n] = args.map(toRegister);
  return Number(rawSyscall(syscallNumber(name), a, b, c, d, e, 0n));
}

export function checked(operation: string, result: number): number {
  if (result === -1) throw new Error(`${operation} failed with ${getSystemErrorName(-koffi.errno())}`);
  return result;
}

export function addressOf(buffer: Buffer): bigint {
  return koffi.address(buffer);
}

function toRegister(value: Argument): bigint | ArrayBufferView | null {
  if (typeof value === 'number') return BigInt.asUintN(64, BigInt(value));
  return typeof value === 'string' ? Buffer.from(`${value}\0`) : value;
}
