import {
  ARCHITECTURES,
  type Architecture,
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
const ENOSYS = 38;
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
    [RETURN, failWith(ENOSYS)],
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
