import { lstatSync, mkdirSync, readdirSync, readFileSync, renameSync, unlinkSync } from 'node:fs';
import type { DoneFrame, WorkerSetup } from '../protocol.ts';

/** Longer than any file system's timestamp resolution, so that a later change cannot get the same mtime. */
const MTIME_STABLE_MS = 2000;
/** The worker empties a folder with up to this much in it. The host is better at anything larger. */
const SMALL = { files: 16, bytes: 128 * 1024 };

const cwd = process.cwd.bind(process);

export interface RequestFolder {
  path: string;
  /** The host filled it with input files. */
  readonly isPrepared: boolean;
  /** The call has used it or read its path, and may write to it after it has ended. It then gets a new name. */
  isExposed: boolean;
  /** The mtime at which it was known to be empty. Checking it is much cheaper than listing the folder. */
  emptyMtimeMs?: number;
}

/** Gives each call an empty folder. Most calls never touch theirs, so folders are reused. */
export class RequestFolders {
  readonly #setup: WorkerSetup;
  readonly #empty: RequestFolder[] = [];
  #entered: RequestFolder | undefined;
  #count = 0;

  constructor(setup: WorkerSetup) {
    this.#setup = setup;
    process.cwd = () => {
      if (this.#entered) this.#entered.isExposed = true;
      return cwd();
    };
  }

  /** `justReleased`: the last folder was released a moment ago, so it is still empty. */
  acquire(prepared: string | undefined, justReleased = false): RequestFolder {
    const { root, concurrency } = this.#setup;
    const folder = prepared
      ? { path: `${root}/${prepared}`, isPrepared: true, isExposed: true }
      : (this.#reuse(justReleased) ?? this.#create());
    if (concurrency === 1) {
      this.#entered = folder;
      if (folder.isPrepared || cwd() !== folder.path) process.chdir(folder.path);
      // A path in /proc is the short one that a browser needs.
      const { TMPDIR = '' } = process.env;
      if (TMPDIR !== folder.path && !TMPDIR.startsWith('/proc/')) process.env.TMPDIR = folder.path;
    }
    return folder;
  }

  /** The path for `ctx.workdir`. After its call has ended, that is a path that does not exist. */
  expose(task: { folder: RequestFolder | undefined }, isRunning: boolean): string {
    if (!isRunning) return `${this.#setup.root}/ended`;
    task.folder ??= this.acquire(undefined);
    task.folder.isExposed = true;
    return task.folder.path;
  }

  /** Returns the fields for the `done` frame, or nothing if the folder was empty and nothing is kept. */
  release(folder: RequestFolder, keep: Set<string> | undefined): FolderFields | undefined {
    const { root, concurrency } = this.#setup;
    try {
      if (!folder.isPrepared) {
        const isUnused = !keep && isEmpty(folder);
        const files = isUnused ? [] : takeSmallFiles(folder.path, keep);
        folder.isExposed ||= !isUnused;
        if (files) {
          this.#recycle(folder);
          return keep && { files };
        }
      }
    } catch {
      // The skill removed or replaced its folder; the host deletes whatever is there.
    }
    // Late writes must not follow the folder out of the worker's reach.
    if (concurrency === 1) process.chdir(root);
    return { used: folder.path.slice(root.length + 1), keep: keep && [...keep] };
  }

  #recycle(folder: RequestFolder): void {
    if (folder.isExposed) {
      const path = this.#nextPath();
      renameSync(folder.path, path);
      folder.path = path;
      folder.isExposed = false;
    }
    this.#empty.push(folder);
  }

  #reuse(justReleased: boolean): RequestFolder | undefined {
    const folder = this.#empty.pop();
    try {
      if (!folder || justReleased || isEmpty(folder)) return folder;
      // A finished call wrote to its working directory. That stays in HOME, like any other leftover.
      renameSync(folder.path, `${this.#setup.root}/late-${this.#count}`);
    } catch {
      // A finished call removed the folder.
    }
    return undefined;
  }

  #create(): RequestFolder {
    const path = this.#nextPath();
    mkdirSync(path);
    return { path, isPrepared: false, isExposed: false };
  }

  #nextPath(): string {
    return `${this.#setup.root}/${++this.#count % this.#setup.folderNames}`;
  }
}

type FolderFields = Pick<DoneFrame, 'used' | 'keep' | 'files'>;

function isEmpty(folder: RequestFolder): boolean {
  const stats = lstatSync(folder.path);
  if (stats.mtimeMs === folder.emptyMtimeMs) return true;
  folder.emptyMtimeMs = undefined;
  if (!stats.isDirectory() || readdirSync(folder.path).length > 0) return false;
  if (stats.mtimeMs < Date.now() - MTIME_STABLE_MS) folder.emptyMtimeMs = stats.mtimeMs;
  return true;
}

/** Deletes a few small regular files, and returns those in `keep`. For any other contents, it does nothing. */
function takeSmallFiles(folder: string, keep: Set<string> | undefined): DoneFrame['files'] {
  const names = lstatSync(folder).isDirectory() ? readdirSync(folder) : undefined;
  const kept = [...(keep ?? [])];
  if (!names || names.length > SMALL.files || !kept.every((name) => names.includes(name))) return undefined;
  let bytes = 0;
  for (const name of names) {
    const stats = lstatSync(`${folder}/${name}`);
    if (!stats.isFile() || stats.nlink > 1 || (bytes += stats.size) > SMALL.bytes) return undefined;
  }
  const files = kept.map((name): [string, string] => [name, readFileSync(`${folder}/${name}`, 'base64')]);
  for (const name of names) unlinkSync(`${folder}/${name}`);
  return files;
}
