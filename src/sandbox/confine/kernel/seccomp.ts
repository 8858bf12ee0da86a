import { ASK_KEEPER, compileFilter, INSTRUCTION_BYTES, type Rule } from './bpf.ts';
import { addressOf, syscall } from './libc.ts';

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
