import { readFileSync } from 'node:fs';
import { checked, exitAtOnce, fork, trySyscall } from './libc.ts';
import { PRETEND } from './seccomp-filter.ts';
import { forbidNewPrivileges, installFilter, prepareFilter } from './seccomp.ts';

const [MADV_DONTFORK, MADV_DOFORK] = [10, 11];

/**
 * V8 tells the kernel to leave its heap out of a forked child, which here must run a little JavaScript.
 * This undoes that for the pages that exist, and makes the request a no-op for those to come.
 */
export function keepHeapAcrossForks(): void {
  forbidNewPrivileges();
  const when = [{ argument: 2, equals: MADV_DONTFORK }];
  installFilter(prepareFilter([{ calls: ['madvise'], when, verdict: PRETEND }]));
  for (const [, from, to] of readFileSync('/proc/self/maps', 'latin1').matchAll(/^(\w+)-(\w+)/gm)) {
    const start = BigInt(`0x${from}`);
    // The kernel's own mappings refuse, and need nothing.
    trySyscall('madvise', start, BigInt(`0x${to}`) - start, MADV_DOFORK);
  }
}

/**
 * Runs `inChild` in a copy of this process, which has only the calling thread. That is safe because V8 was
 * started with `--single-threaded`, so that no other thread does its work or holds its locks, and because
 * the child is synchronous: it ends in `exec` or exits, and never returns to the event loop.
 */
export function forkInto(inChild: () => void): number {
  const pid = checked('fork', fork());
  if (pid === 0)
    try {
      inChild();
    } finally {
      exitAtOnce(127);
    }
  return pid;
}
