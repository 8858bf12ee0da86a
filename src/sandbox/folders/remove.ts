import { execFile } from 'node:child_process';
import { lstat, rm } from 'node:fs/promises';
import { promisify } from 'node:util';

/** Deletes what a skill made, following no link. */
export async function removeTree(path: string): Promise<void> {
  try {
    await rm(path, { recursive: true, force: true });
  } catch (error) {
    if (!(await lstat(path)).isDirectory()) throw error;
    // Node gives up on folders made without permissions, and on paths longer than PATH_MAX.
    const run = promisify(execFile);
    await run('chmod', ['-R', 'u+rwX', path]).catch(() => {});
    await run('rm', ['-rf', path]);
  }
}
