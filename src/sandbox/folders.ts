import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { renameSync } from 'node:fs';
import { lstat, mkdir, readdir, readFile, realpath, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { Logger } from 'pino';
import { Failure } from '../core/errors.ts';
import type { CallFile } from '../core/outcome.ts';
import { megabytes } from '../core/units.ts';
import { CALL_LIMITS } from './limits.ts';

const HEARTBEAT_MS = 60_000;
/** An owner on another host, or in another container, is known to live only by its heartbeat. */
const SILENCE_MS = 10 * HEARTBEAT_MS;
const HOST = hostname().replace(/\W/g, '');
/** Tells this process from an earlier one with its pid, which in a container is the rule. */
const BIRTH = Math.floor(performance.timeOrigin).toString(36);

/** This process's own folder under `run/`. No worker has rights to it, only to one folder inside. */
export class RunFolder {
  readonly path: string;
  readonly #log: Logger;
  readonly #removals = new Set<Promise<void>>();
  readonly #heartbeat: NodeJS.Timeout;
  #count = 0;

  private constructor(path: string, log: Logger) {
    this.path = path;
    this.#log = log;
    const beat = (): void => void utimes(path, new Date(), new Date()).catch(() => {});
    this.#heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
  }

  /** Also sweeps away the folders of owners that have died. */
  static async open(dataDir: string, log: Logger): Promise<RunFolder> {
    const runs = join(dataDir, 'run');
    const path = join(runs, [HOST, process.pid, BIRTH, randomBytes(3).toString('hex')].join('-'));
    await mkdir(path, { recursive: true, mode: 0o700 });
    const folder = new RunFolder(await realpath(path), log);
    for (const owner of await readdir(runs))
      if (await hasDied(runs, owner)) await folder.remove(join(runs, owner));
    return folder;
  }

  newPath(kind: string): string {
    return `${this.path}/${kind}${++this.#count}`;
  }

  /** Moves a folder out of its worker's reach, at once. Gives where it is now, unless it was not there. */
  moveAside(path: string): string | undefined {
    const destination = this.newPath('used');
    try {
      renameSync(path, destination);
      return destination;
    } catch {
      return undefined;
    }
  }

  /** Never rejects, so it need not be waited for. */
  remove(path: string): Promise<void> {
    const removal = removeTree(path)
      .catch((error: unknown) =>
        this.#log.warn({ err: error, path }, 'A request folder could not be removed.'),
      )
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
    return removal;
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    await Promise.all(this.#removals);
    await this.remove(this.path);
  }
}

async function hasDied(runs: string, owner: string): Promise<boolean> {
  const [host, pid, birth] = owner.split('-');
  if (host !== HOST) {
    const found = await stat(join(runs, owner)).catch(() => undefined);
    return found !== undefined && Date.now() - found.mtimeMs > SILENCE_MS;
  }
  if (Number(pid) === process.pid) return birth !== BIRTH;
  try {
    process.kill(Number(pid), 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'EPERM';
  }
}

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
export async function readOutputFiles(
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
