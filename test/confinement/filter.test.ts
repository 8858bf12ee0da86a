import { constants } from 'node:os';
import { describe, expect, test } from 'vitest';
import {
  ALLOW,
  compileFilter,
  failWith,
  FAKE_SUCCESS,
  workerRules,
} from '../../src/sandbox/confine/kernel/seccomp-filter.ts';
import { ARCHITECTURES, type Syscall, syscallNumber } from '../../src/sandbox/confine/kernel/syscalls.ts';

const { EACCES, EPERM } = constants.errno;

/** A small BPF interpreter, so that the filter for the other architecture is tested too. */
function runFilter(program: Buffer, auditId: number, number: number, args: bigint[]): number {
  const data = Buffer.alloc(64);
  data.writeUInt32LE(number, 0);
  data.writeUInt32LE(auditId, 4);
  args.forEach((value, index) => data.writeBigUInt64LE(value, 16 + 8 * index));
  for (let at = 0, accumulator = 0; ; at += 8) {
    const [opcode, operand] = [program.readUInt16LE(at), program.readUInt32LE(at + 4)];
    if (opcode === 0x06) return operand;
    if (opcode === 0x20) accumulator = data.readUInt32LE(operand);
    else if (opcode === 0x54) accumulator = (accumulator & operand) >>> 0;
    else
      at +=
        8 *
        program.readUInt8(at + ((opcode === 0x15 ? accumulator === operand : accumulator > operand) ? 2 : 3));
  }
}

describe.each(['x64', 'arm64'] as const)('the filter for %s', (arch) => {
  const { auditId } = ARCHITECTURES[arch];
  const program = compileFilter(workerRules({ abi: 6, sockets: false }), arch);

  test.each<[Syscall, bigint[], number]>([
    ['openat', [], ALLOW],
    ['socket', [2n, 1n], failWith(EACCES)],
    ['socketpair', [1n, 0x80001n], ALLOW],
    ['socketpair', [1n, 2n], failWith(EACCES)],
    ['memfd_create', [], failWith(38)],
    ['setsid', [], FAKE_SUCCESS],
    ['kill', [0n, 9n], failWith(EPERM)],
    ['kill', [0xffffffffn, 9n], failWith(EPERM)],
    ['kill', [BigInt.asUintN(64, -77n), 9n], failWith(EPERM)],
    ['kill', [77n, 9n], ALLOW],
    ['prlimit64', [0n], ALLOW],
    ['prlimit64', [77n], failWith(EPERM)],
    ['utimensat', [0n, 8n, 0n], failWith(EPERM)],
    ['utimensat', [0n, 8n, 1n << 32n], FAKE_SUCCESS],
    ['clone', [0x10000011n], failWith(EPERM)],
  ])('%s %s', (call, args, action) => {
    expect(runFilter(program, auditId, syscallNumber(call, arch)!, args)).toBe(action);
  });

  test('blocks the 32-bit and x32 entry points', () => {
    expect(runFilter(program, 0x40000003, 20, [])).toBe(0x80000000);
    expect(runFilter(program, auditId, 0x40000029, [])).toBe(failWith(38));
  });
});
