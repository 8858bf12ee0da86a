import { lstat, mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import type { CallFile } from '../../core/outcome.ts';
import { megabytes } from '../../core/units.ts';
import { CALL_LIMITS } from '../limits.ts';

/** Fills a new folder that no worker can reach yet, so that there is no link in it to follow. */
export async function writeCallFiles(folder: string, files: readonly CallFile[]): Promise<void> {
  for (const { path, content } of files) {
    if (!staysInside(path))
      throw new Failure('INVALID_PARAMS', `The file ${path} is outside the request folder.`);
    const file = join(folder, path);
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, content);
  }
}

/** Reads what `ctx.keep` named, from a folder that its worker can no longer reach. */
export async function readKeptFiles(
  folder: string | undefined,
  paths: readonly string[],
): Promise<CallFile[]> {
  if (paths.length > CALL_LIMITS.keptFiles)
    throw new Failure('RESOURCE_EXCEEDED', `A call may keep at most ${CALL_LIMITS.keptFiles} files.`);
  const kept: CallFile[] = [];
  let totalBytes = 0;
  for (const path of paths) {
    if (path === '' || path === '.') throw refusal('the request folder', 'takes files, one at a time');
    if (!staysInside(path)) throw refusal(path, 'is not a file in the request folder');
    if (folder === undefined) throw missing(path);
    totalBytes += await sizeOfPlainFile(folder, path);
    if (totalBytes > CALL_LIMITS.keptBytes)
      throw new Failure('RESOURCE_EXCEEDED', `A call may keep at most ${megabytes(CALL_LIMITS.keptBytes)}.`);
    const content = await readFile(join(folder, path)).catch(() => undefined);
    if (!content) throw refusal(path, 'cannot be read');
    kept.push({ path, content });
  }
  return kept;
}

function staysInside(path: string): boolean {
  return (
    !path.includes('\0') && path.split('/').every((part) => part !== '' && part !== '.' && part !== '..')
  );
}

/** Looks at every step of the way, the folder itself included: any of them could be a link. */
async function sizeOfPlainFile(folder: string, path: string): Promise<number> {
  const steps = path.split('/');
  for (let depth = 0; ; depth++) {
    const found = await lstat(join(folder, ...steps.slice(0, depth))).catch(() => undefined);
    if (!found) throw missing(path);
    if (found.isSymbolicLink()) throw refusal(path, 'is a link, or lies behind one');
    if (depth < steps.length) continue;
    if (!found.isFile()) throw refusal(path, 'is not a regular file');
    if (found.nlink > 1) throw refusal(path, 'is a hard link');
    return found.size;
  }
}

function refusal(path: string, reason: string): Failure {
  return new Failure('PERMISSION_DENIED', `ctx.keep refused ${path}: it ${reason}.`);
}

function missing(path: string): Failure {
  return new Failure('EXEC_FAILED', `ctx.keep named ${path}, which was not there when the handler returned.`);
}
