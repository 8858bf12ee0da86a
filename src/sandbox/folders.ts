import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, constants, openSync, renameSync, rmdirSync } from 'node:fs';
import { lstat, mkdir, readdir, readFile, realpath, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { Logger } from 'pino';
import { Failure } from '../core/errors.ts';
import { isProcessRunning, startHeartbeat } from '../core/heartbeat.ts';
import type { CallFile } from '../core/outcome.ts';
import { megabytes } from '../core/units.ts';
import { CALL_LIMITS } from './limits.ts';

const HEARTBEAT_MS = 60_000;
/** For an owner on another host or in another container, the heartbeat is the only sign that it is alive. */
const STALE_AFTER_MS = 10 * HEARTBEAT_MS;
const HOST = hostname().replace(/\W/g, '');
/** Distinguishes this process from an earlier one with the same pid, which is normal in a container. */
const START_TIME = Math.floor(performance.timeOrigin).toString(36);
/** How many entries to stat concurrently when measuring a folder. */
const STAT_BATCH = 64;
const REQUEST_FOLDER = /^f?\d+$/;

/** This process's folder under `run/`. Each worker can access one subfolder, but not the folder itself. */
export class RunFolder {
  readonly path: string;
  readonly #log: Logger;
  readonly #removals = new Set<Promise<void>>();
  readonly #stopHeartbeat: () => void;
  #count = 0;

  private constructor(path: string, log: Logger) {
    this.path = path;
    this.#log = log;
    this.#stopHeartbeat = startHeartbeat(HEARTBEAT_MS, () => utimes(path, new Date(), new Date()));
  }

  /** Also deletes the folders of processes that have died. */
  static async open(dataDir: string, log: Logger): Promise<RunFolder> {
    const runs = join(dataDir, 'run');
    const path = join(runs, [HOST, process.pid, START_TIME, randomBytes(3).toString('hex')].join('-'));
    await mkdir(path, { recursive: true, mode: 0o700 });
    const folder = new RunFolder(await realpath(path), log);
    for (const owner of await readdir(runs))
      if (await isDead(runs, owner)) await folder.remove(join(runs, owner));
    return folder;
  }

  newPath(prefix: string, parent = this.path): string {
    return `${parent}/${prefix}${++this.#count}`;
  }

  /** Synchronously moves a folder out of its worker's reach. Returns the new path, if the folder existed. */
  moveAside(path: string): string | undefined {
    const destination = this.newPath('used');
    try {
      inFolder(dirname(path), (parent) => renameSync(`${parent}/${basename(path)}`, destination));
      return destination;
    } catch {
      return undefined;
    }
  }

  /** Never rejects, so callers need not await it. */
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
    this.#stopHeartbeat();
    await Promise.all(this.#removals);
    await this.remove(this.path);
  }
}

/**
 * Writes a call's input files to a new folder, and passes its path to `run`, or `undefined` if there are no files.
 * No worker can reach the folder yet, so it cannot contain a symbolic link.
 */
export async function withStagedFiles<Result>(
  runFolder: RunFolder,
  files: readonly CallFile[] | undefined,
  run: (folder: string | undefined) => Promise<Result>,
): Promise<Result> {
  if (!files?.length) return run(undefined);
  const folder = runFolder.newPath('files');
  try {
    for (const { path, content } of files) {
      if (!isSafeRelativePath(path))
        throw new Failure('INVALID_PARAMS', `The file ${path} is outside the request folder.`);
      const file = join(folder, path);
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, content);
    }
    return await run(folder);
  } catch (error) {
    // The folder is still here if the task never reached a worker.
    await runFolder.remove(folder);
    throw Failure.from(error);
  }
}

/** Reads the files passed to `ctx.keep`, from a folder that the worker can no longer reach. */
export async function readOutputFiles(
  folder: string | undefined,
  paths: readonly string[],
): Promise<CallFile[]> {
  const { outputFiles, outputBytes } = CALL_LIMITS;
  if (paths.length > outputFiles)
    throw new Failure('RESOURCE_EXCEEDED', `A call may return at most ${outputFiles} output files.`);
  const files: CallFile[] = [];
  let totalBytes = 0;
  for (const path of paths) {
    if (path === '' || path === '.') throw keepDenied('the request folder', 'accepts only individual files');
    if (!isSafeRelativePath(path)) throw keepDenied(path, 'is not a file in the request folder');
    if (folder === undefined) throw keepMissing(path);
    totalBytes += await regularFileSize(folder, path);
    if (totalBytes > outputBytes)
      throw new Failure(
        'RESOURCE_EXCEEDED',
        `A call may return at most ${megabytes(outputBytes)} of output files.`,
      );
    const content = await readFile(join(folder, path)).catch(() => undefined);
    if (!content) throw keepDenied(path, 'cannot be read');
    files.push({ path, content });
  }
  return files;
}

/** Decodes the small files that a worker sent with its result. Throws if it broke the protocol. */
export function decodeOutputFiles(files: readonly [path: string, base64: string][]): CallFile[] {
  if (files.length > CALL_LIMITS.outputFiles || !files.every(([path]) => isSafeRelativePath(path)))
    throw new TypeError('invalid output files');
  return files.map(([path, base64]) => ({ path, content: Buffer.from(base64, 'base64') }));
}

export interface FolderSize {
  bytes: number;
  entries: number;
}

export async function exceedsFolderLimit(folder: string): Promise<boolean> {
  return isOverFolderLimit(await measure([folder], CALL_LIMITS.folderEntries), 1);
}

/** Whether this is more than `calls` calls may write. */
export function isOverFolderLimit({ bytes, entries }: FolderSize, calls: number): boolean {
  return bytes > calls * CALL_LIMITS.folderBytes || entries > calls * CALL_LIMITS.folderEntries;
}

/** Measures the request folders of a worker that runs `calls` calls, and apart from them the rest of its `HOME`. */
export async function measureWorkerFolder(
  root: string,
  calls: number,
): Promise<{ requests: FolderSize; home: FolderSize }> {
  const names = await readdir(root).catch(() => []);
  const measureNames = (areRequests: boolean): Promise<FolderSize> =>
    measure(
      names.filter((name) => REQUEST_FOLDER.test(name) === areRequests).map((name) => `${root}/${name}`),
      // Room for what earlier calls left, too.
      (calls + 2) * CALL_LIMITS.folderEntries,
    );
  return { requests: await measureNames(true), home: await measureNames(false) };
}

/** Does not follow links. Stops after `maxEntries`. */
async function measure(paths: string[], maxEntries: number): Promise<FolderSize> {
  const size = { bytes: 0, entries: paths.length - 1 };
  const visit = async (path: string): Promise<void> => {
    const stats = await lstat(path);
    size.bytes += stats.size;
    if (!stats.isDirectory()) return;
    for (const name of await readdir(path)) {
      size.entries++;
      paths.push(`${path}/${name}`);
    }
  };
  // Errors are ignored, because the skill may be deleting files at the same time.
  while (paths.length > 0 && size.entries <= maxEntries)
    await Promise.allSettled(paths.splice(-STAT_BATCH).map(visit));
  return size;
}

export function folderLimitFailure(): Failure {
  const { folderBytes, folderEntries } = CALL_LIMITS;
  const limit = `${megabytes(folderBytes)} or ${folderEntries} files`;
  return new Failure('RESOURCE_EXCEEDED', `The request folder exceeded its limit of ${limit}.`);
}

/**
 * Calls `use` with a path to `folder` that cannot be redirected, and throws if `folder` is a symbolic link. A
 * skill's Python template can replace the folder of one of its workers.
 */
export function inFolder(folder: string, use: (path: string) => void): void {
  if (process.platform !== 'linux') return use(folder);
  const descriptor = openSync(folder, constants.O_DIRECTORY | constants.O_NOFOLLOW);
  try {
    use(`/proc/self/fd/${descriptor}`);
  } finally {
    closeSync(descriptor);
  }
}

/** Deletes a worker's folder that holds only its first request folder, empty. That is far cheaper than `rm`. */
export function removeIfUnused(root: string): boolean {
  try {
    inFolder(root, (path) => rmdirSync(`${path}/1`));
    rmdirSync(root);
    return true;
  } catch {
    return false;
  }
}

/** Deletes a tree that a skill created, without following links. */
async function removeTree(path: string): Promise<void> {
  try {
    await rm(path, { recursive: true, force: true });
  } catch (error) {
    if (!(await lstat(path)).isDirectory()) throw error;
    // Node cannot delete folders that have no permissions, or paths longer than PATH_MAX.
    const run = promisify(execFile);
    await run('chmod', ['-R', 'u+rwX', path]).catch(() => {});
    await run('rm', ['-rf', path]);
  }
}

async function isDead(runs: string, owner: string): Promise<boolean> {
  const [host, pid, startTime] = owner.split('-');
  if (host !== HOST) {
    const stats = await stat(join(runs, owner)).catch(() => undefined);
    return stats !== undefined && Date.now() - stats.mtimeMs > STALE_AFTER_MS;
  }
  if (Number(pid) === process.pid) return startTime !== START_TIME;
  return !isProcessRunning(Number(pid));
}

function isSafeRelativePath(path: string): boolean {
  return (
    !path.includes('\0') && path.split('/').every((part) => part !== '' && part !== '.' && part !== '..')
  );
}

/** Checks every segment of the path, and the folder itself, because any of them could be a symbolic link. */
async function regularFileSize(folder: string, path: string): Promise<number> {
  const segments = path.split('/');
  for (let depth = 0; ; depth++) {
    const stats = await lstat(join(folder, ...segments.slice(0, depth))).catch(() => undefined);
    if (!stats) throw keepMissing(path);
    if (stats.isSymbolicLink()) throw keepDenied(path, 'is a symbolic link, or its path contains one');
    if (depth < segments.length) continue;
    if (!stats.isFile()) throw keepDenied(path, 'is not a regular file');
    if (stats.nlink > 1) throw keepDenied(path, 'is a hard link');
    return stats.size;
  }
}

function keepDenied(path: string, reason: string): Failure {
  return new Failure('PERMISSION_DENIED', `ctx.keep refused ${path}: it ${reason}.`);
}

function keepMissing(path: string): Failure {
  return new Failure(
    'EXEC_FAILED',
    `${path} was passed to ctx.keep, but did not exist when the handler returned.`,
  );
}
