import {
  chmodSync,
  closeSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  renameSync,
  type Stats,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { Failure } from '../core/errors.ts';
import { createYielder, type Yielder } from '../core/time-slice.ts';
import type { ContentWriter } from '../db/content-store.ts';
import { inGroups } from '../db/group-commit.ts';
import { INVOKE_LIMITS } from '../invoke/limits.ts';
import type { RunFolder } from '../sandbox/folders.ts';
import { WORKSPACE_LIMITS } from './limits.ts';
import { type Entry, isFile, type Quota, sizeLimitMessage, type WorkspaceStore } from './store.ts';

/** Linux's flag that opens a path without reading it. */
const O_PATH = 0o10000000;
/** Longer than the step of a file system's clock, if it counts whole seconds and if not. */
const CLOCK_STEP_MS = { coarse: 2000, fine: 100 };

interface Tracked {
  entry: Entry;
  /** Set if the file on disk is certain to match `entry` for as long as it has this stamp. */
  stamp?: string;
}

/**
 * A workspace's files on disk, and the transfer of changes between them and the store.
 *
 * Background processes may replace any folder with a symbolic link at any moment. So each path is opened first,
 * checked to be what it names, and then used only through its descriptor.
 */
export class WorkingCopy {
  readonly #id: string;
  readonly #root: string;
  readonly #store: WorkspaceStore;
  readonly #runFolder: RunFolder;
  /** The stored entries that the folder had at the last `pull` or `save`. */
  readonly #tracked = new Map<string, Tracked>();
  #revision = 0;

  /** `root` is an empty folder, and a real path. */
  constructor(id: string, root: string, store: WorkspaceStore, runFolder: RunFolder) {
    this.#id = id;
    this.#root = root;
    this.#store = store;
    this.#runFolder = runFolder;
  }

  /** Applies the changes that were made in the store. Pass its `revision`, if known, to skip needless work. */
  async pull(revision?: number): Promise<void> {
    if (revision === this.#revision) return;
    revision ??= (await this.#store.find(this.#id))?.revision;
    const stored = new Map((await this.#store.entries(this.#id)).map((entry) => [entry.path, entry]));
    for (const path of this.#tracked.keys()) {
      if (stored.has(path)) continue;
      await this.#atName(path, (name) => this.#discard(name));
      this.#tracked.delete(path);
    }
    const changed = [...stored.values()].filter(
      (entry) => !isSame(entry, this.#tracked.get(entry.path)?.entry),
    );
    const folders = new Set(['.']);
    const pause = createYielder();
    for (const group of inGroups(changed, ({ size }) => size)) {
      const contents = await this.#store.readSmall(this.#id, group);
      for (const entry of group) {
        await this.#makeFolder(entry.type === 'folder' ? entry.path : posix.dirname(entry.path), folders);
        const stamp =
          entry.type === 'folder' ? undefined : await this.#restore(entry, contents.get(entry.content));
        this.#tracked.set(entry.path, { entry, stamp });
        await pause();
      }
    }
    this.#revision = revision ?? this.#revision;
  }

  /** Stores what changed on disk, and returns the new and changed files. Throws `TOO_LARGE` over a quota. */
  async save(holder: string, quota: Quota): Promise<Entry[]> {
    const scannedMs = Date.now();
    const found = await this.scan(quota);
    const stored = [...this.#tracked.values()].map(({ entry }) => entry);
    const writer = this.#store.writer(this.#id, stored);
    const pause = createYielder();
    const read: Tracked[] = [];
    for (const [path, stats] of found) {
      const stamp = stampOf(stats, scannedMs);
      if (stamp && this.#tracked.get(path)?.stamp === stamp) continue;
      const entry = await this.#read(path, stats, writer, pause);
      if (entry) read.push({ entry, stamp });
    }
    const put = read
      .map(({ entry }) => entry)
      .filter((entry) => !isSame(entry, this.#tracked.get(entry.path)?.entry));
    const remove = stored.map(({ path }) => path).filter((path) => !found.has(path));
    if (put.length + remove.length > 0) {
      const revision = await this.#store.commit(this.#id, { put, remove, writer, holder }, quota);
      // A larger step means that an upload came in between, which the next `pull` must fetch.
      if (revision === this.#revision + 1) this.#revision = revision;
    }
    for (const path of remove) this.#tracked.delete(path);
    for (const tracked of read) this.#tracked.set(tracked.entry.path, tracked);
    return put.filter(isFile);
  }

  /** Lists the files, folders and links. Throws `TOO_LARGE` as soon as they exceed a limit. */
  async scan(quota: Quota): Promise<Map<string, Stats>> {
    const found = new Map<string, Stats>();
    const folders = ['.'];
    const pause = createYielder();
    let [bytes, count] = [0, 0];
    for (const folder of folders)
      await this.#withHandle(folder, 'folder', async (handle) => {
        for (const name of listNames(handle)) {
          const stats = lstatSync(`${handle}/${name}`, { throwIfNoEntry: false });
          if (!stats) continue;
          const path = folder === '.' ? name : `${folder}/${name}`;
          if (stats.isFile()) bytes += stats.size;
          if (bytes > quota.sizeBytes || ++count > WORKSPACE_LIMITS.entries)
            throw new Failure('TOO_LARGE', sizeLimitMessage(quota));
          if (Buffer.byteLength(path) > INVOKE_LIMITS.filePathBytes)
            throw new Failure('TOO_LARGE', `A path has at most ${INVOKE_LIMITS.filePathBytes} bytes.`);
          if (stats.isDirectory()) folders.push(path);
          if (stats.isDirectory() || stats.isFile() || stats.isSymbolicLink()) found.set(path, stats);
          await pause();
        }
      });
    return found;
  }

  /** Returns undefined if the path has changed its type since the scan. */
  async #read(path: string, stats: Stats, writer: ContentWriter, pause: Yielder): Promise<Entry | undefined> {
    const entry = { path, size: 0, sha256: '', content: '', modified_at: Math.round(stats.mtimeMs) };
    if (stats.isDirectory()) return { ...entry, type: 'folder' };
    if (stats.isSymbolicLink()) {
      const content = await this.#atName(path, (name) => unlessChanged(() => readlinkSync(name)));
      return content === undefined ? undefined : { ...entry, type: 'link', content };
    }
    return this.#withHandle(path, 'file', async (handle) => {
      const descriptor = openSync(handle, 'r');
      try {
        const { size, sha256, chunks } = await writer.add(stats.size, async (offset, length) => {
          await pause();
          const bytes = Buffer.allocUnsafe(length);
          return bytes.subarray(0, readSync(descriptor, bytes, 0, length, offset));
        });
        const type = stats.mode & 0o100 ? 'executable' : 'file';
        return { ...entry, type, size, sha256, content: chunks.join(' ') } as const;
      } finally {
        closeSync(descriptor);
      }
    });
  }

  /** A file is written out of the code's reach, and then moved into place. Returns its stamp. */
  async #restore(entry: Entry, content: Buffer | undefined): Promise<string | undefined> {
    const staged = this.#runFolder.newPath('file');
    try {
      if (entry.type === 'link') symlinkSync(entry.content, staged);
      else {
        const mode = entry.type === 'executable' ? 0o755 : 0o644;
        if (content) writeFileSync(staged, content, { mode });
        else await writeFile(staged, this.#store.read(this.#id, entry), { mode });
        utimesSync(staged, new Date(entry.modified_at), new Date(entry.modified_at));
      }
      const { ino } = lstatSync(staged);
      return await this.#atName(entry.path, (name) => {
        if (isFolder(name)) this.#discard(name);
        const movedMs = Date.now();
        renameSync(staged, name);
        const stats = lstatSync(name, { throwIfNoEntry: false });
        return stats?.ino === ino ? stampOf(stats, movedMs) : undefined;
      });
    } catch (error) {
      void this.#runFolder.remove(staged);
      throw error;
    }
  }

  /** `made` has the folders that are known to exist, and gains these. */
  async #makeFolder(path: string, made: Set<string>): Promise<void> {
    if (made.has(path)) return;
    await this.#makeFolder(posix.dirname(path), made);
    await this.#atName(path, (name) => {
      if (isFolder(name)) return;
      this.#discard(name);
      mkdirSync(name);
    });
    made.add(path);
  }

  #discard(name: string): void {
    // Out of the code's reach first, because deleting a tree by its paths could be led through a link.
    const moved = this.#runFolder.newPath('deleted');
    unlessChanged(() => renameSync(name, moved));
    void this.#runFolder.remove(moved);
  }

  /** Gives `use` a name for `path` in which only the last part can be a link. */
  #atName<Result>(path: string, use: (name: string) => Result): Promise<Result | undefined> {
    return this.#withHandle(posix.dirname(path), 'folder', (handle) =>
      use(`${handle}/${posix.basename(path)}`),
    );
  }

  /** Returns undefined if `path` is missing, has another type, or leads through a link. */
  async #withHandle<Result>(
    path: string,
    type: 'file' | 'folder',
    use: (handle: string) => Result | Promise<Result>,
  ): Promise<Result | undefined> {
    const absolute = posix.join(this.#root, path);
    const descriptor = unlessChanged(() => openSync(absolute, O_PATH));
    if (descriptor === undefined) return undefined;
    try {
      const handle = `/proc/self/fd/${descriptor}`;
      const stats = fstatSync(descriptor);
      if (readlinkSync(handle) !== absolute || !(type === 'file' ? stats.isFile() : stats.isDirectory()))
        return undefined;
      // Code can create a file that even its owner may not read.
      const needed = type === 'file' ? 0o400 : 0o700;
      if ((stats.mode & needed) !== needed) chmodSync(handle, stats.mode | needed);
      return await use(handle);
    } finally {
      closeSync(descriptor);
    }
  }
}

/**
 * Returns a value that every write after `sinceMs` changes, because the sandbox lets no code set a file's times.
 * A file that was written just before has none: another write could leave it with the same times.
 */
function stampOf({ ino, size, mtimeMs, ctimeMs }: Stats, sinceMs: number): string | undefined {
  const stepMs = ctimeMs % 1000 === 0 ? CLOCK_STEP_MS.coarse : CLOCK_STEP_MS.fine;
  return mtimeMs < sinceMs - stepMs ? `${ino} ${size} ${mtimeMs} ${ctimeMs}` : undefined;
}

function isSame(entry: Entry, other: Entry | undefined): boolean {
  return entry.type === other?.type && entry.content === other.content;
}

function isFolder(name: string): boolean {
  return lstatSync(name, { throwIfNoEntry: false })?.isDirectory() ?? false;
}

/** A name that is not UTF-8, as old archives contain, cannot be stored. Such a file is renamed with `%XX` escapes. */
function listNames(folder: string): string[] {
  return readdirSync(folder, 'buffer').map((bytes) => {
    const name = bytes.toString();
    if (!name.includes('\uFFFD') || bytes.equals(Buffer.from(name))) return name;
    const escaped = bytes
      .toString('latin1')
      .replace(/[^ -~]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`);
    unlessChanged(() =>
      renameSync(Buffer.concat([Buffer.from(`${folder}/`), bytes]), `${folder}/${escaped}`),
    );
    return escaped;
  });
}

/** Ignores the errors that mean that the code has changed a path meanwhile. Any other must not pass for a deletion. */
function unlessChanged<Result>(action: () => Result): Result | undefined {
  try {
    return action();
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'ELOOP', 'EINVAL'].includes((error as NodeJS.ErrnoException).code ?? ''))
      return undefined;
    throw error;
  }
}
