import { lstat, readdir } from 'node:fs/promises';
import { Failure } from '../../core/errors.ts';
import { megabytes } from '../../core/units.ts';
import { CALL_LIMITS } from '../limits.ts';

/** How many entries are looked at together. */
const BATCH = 64;

export function folderFull(): Failure {
  const { folderBytes, folderEntries } = CALL_LIMITS;
  const limit = `${megabytes(folderBytes)} or ${folderEntries} files`;
  return new Failure('RESOURCE_EXCEEDED', `The request folder passed its limit of ${limit}.`);
}

/** Whether a folder holds more than `calls` calls may. Follows no link, and stops as soon as it knows. */
export async function isOverfull(folder: string, calls = 1): Promise<boolean> {
  const pending = [folder];
  let bytes = 0;
  let entries = 0;
  const visit = async (path: string): Promise<void> => {
    const found = await lstat(path);
    bytes += found.size;
    if (!found.isDirectory()) return;
    for (const name of await readdir(path)) {
      entries++;
      pending.push(`${path}/${name}`);
    }
  };
  while (pending.length > 0) {
    // The skill may be deleting things meanwhile.
    await Promise.allSettled(pending.splice(-BATCH).map(visit));
    if (bytes > calls * CALL_LIMITS.folderBytes || entries > calls * CALL_LIMITS.folderEntries) return true;
  }
  return false;
}
