import { chownSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, inject, test, vi } from 'vitest';
import { createLauncher } from '../../src/sandbox/confine/launcher.ts';
import { tempFolder } from '../support/files.ts';

const SCOPE_SIGNAL = 2n;

describe.skipIf(!inject('canConfine'))('the start-up checks', () => {
  test.each([
    [6, false, 5],
    [6, true, 6],
    [7, true, 7],
    [4, false, 4],
  ])(
    'a kernel that reports ABI %i, signal scope accepted: %s, gets the rules for ABI %i',
    async (abi, accepts, used) => {
      const kernel = (call: string, attributes: BigUint64Array | null): number => {
        if (call !== 'landlock_create_ruleset') return 0;
        if (!attributes) return abi;
        return attributes[2]! & SCOPE_SIGNAL && !accepts ? -1 : 10;
      };
      vi.resetModules();
      vi.doMock('../../src/sandbox/confine/kernel/libc.ts', () => ({ syscall: kernel, trySyscall: kernel }));
      const { landlockAbi } = await import('../../src/sandbox/confine/kernel/landlock.ts');
      expect(landlockAbi()).toBe(used);
    },
  );

  // Root can enter this folder and a worker cannot, which looks the same as a mount where grants have no effect.
  test.skipIf(process.getuid?.() !== 0)(
    'a data folder in which grants do not work is refused, with the cause',
    async () => {
      const runDir = join(tempFolder(), 'private/run');
      mkdirSync(runDir, { recursive: true, mode: 0o700 });
      chownSync(join(runDir, '..'), 65534, 65534);
      await expect(createLauncher({ confine: true, runDir })).rejects.toThrow(
        /cannot use a folder that it was granted.*Docker Desktop.*private folder/,
      );
    },
  );
});
