// Node does not support fork() without exec(). This file is the only place that does it anyway, so that a
// child can confine itself before it executes a worker. It relies on three assumptions, each of which is
// checked by test/confinement/fork.test.ts:
//
// 1. With `--single-threaded`, V8 does not depend on other threads. A forked child has only the calling thread,
//    so it would wait forever for another thread's lock or task. Node 20 still wakes one thread briefly during a
//    full garbage collection. The collection completes without that thread, but allocate little in the child.
// 2. The child inherits the whole JavaScript heap once MADV_DONTFORK is disabled.
// 3. The child never returns to the event loop, whose descriptors it shares with the parent.
import { readFileSync } from 'node:fs';
import { FORK_SAFE_NODE_FLAG } from '../supervisor-protocol.ts';
import { checked, exitImmediately, fork, trySyscall } from './libc.ts';
import { FAKE_SUCCESS } from './seccomp-filter.ts';
import { forbidNewPrivileges, installFilter, prepareFilter } from './seccomp.ts';

/**
 * Runs `inChild` in a copy of this process and returns the copy's process id. `inChild` must be synchronous and
 * should end in `exec`. If it returns or throws, the child exits with status 127.
 */
export type Fork = (inChild: () => void) => number;

const [MADV_DONTFORK, MADV_DOFORK] = [10, 11];
const EXEC_FAILED_STATUS = 127;

/** Prepares this process for forking, which cannot be undone, and returns the fork function. */
export function enableForking(): Fork {
  if (!process.execArgv.includes(FORK_SAFE_NODE_FLAG))
    throw new Error(`forking requires Node to be started with ${FORK_SAFE_NODE_FLAG}`);
  makeHeapInheritable();
  return (inChild) => {
    const pid = checked('fork', fork());
    if (pid === 0)
      try {
        inChild();
      } finally {
        exitImmediately(EXEC_FAILED_STATUS);
      }
    return pid;
  };
}

/**
 * V8 marks its heap with MADV_DONTFORK, so a child would not inherit it. This clears the mark from existing
 * pages, and installs a seccomp filter that ignores the request for future pages.
 */
function makeHeapInheritable(): void {
  forbidNewPrivileges();
  const when = [{ argument: 2, equals: MADV_DONTFORK }];
  installFilter(prepareFilter([{ calls: ['madvise'], when, action: FAKE_SUCCESS }]));
  for (const [, from, to] of readFileSync('/proc/self/maps', 'latin1').matchAll(/^(\w+)-(\w+)/gm)) {
    const start = BigInt(`0x${from}`);
    // This fails for the kernel's own mappings, which do not need it.
    trySyscall('madvise', start, BigInt(`0x${to}`) - start, MADV_DOFORK);
  }
}
