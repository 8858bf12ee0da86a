import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync } from 'node:fs';
import { lutimes, readdir, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Failure, messageOf } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { createYielder } from '../core/time-slice.ts';
import { Report } from '../skill/document.ts';
import { digestOf, listSkillFolder, readContents, type FileContents, type Listing } from '../skill/folder.ts';
import { withIncluded } from '../skill/include.ts';
import type { Origin } from '../skill/load.ts';
import { VERSION_LIMITS } from './limits.ts';

/** Returns the folder of a snapshot, after writing it if necessary. */
export type OpenSnapshot = () => Promise<string>;

interface Snapshot {
  digest: string;
  /** Writes the files into an empty folder, from the skill's folder or from the database. */
  restore: (folder: string) => Promise<void>;
  /** The files, buffered until they are on disk. */
  contents?: FileContents;
  /** Whether this process has written or verified the files on disk. */
  isVerified?: boolean;
  writing?: Promise<string>;
}

/**
 * The immutable copies of skills that workers run from, one folder for each digest. Skills from folders and versions
 * from the database share it, and so do processes that share a data folder. It is only a cache: a missing or damaged
 * snapshot is written again.
 */
export class VersionStore {
  readonly root: string;
  /** Weak references, so that a folder's snapshot is in use as long as a catalog or a running call has its skill. */
  readonly #fromFolders = new Map<string, WeakRef<Snapshot>>();
  /** The digests of stored versions, which are in use until they are released. */
  readonly #retained = new Set<string>();
  readonly #tempFolders = new Set<string>();
  readonly #closing = new AbortController();
  #bufferBudgetBytes: number = VERSION_LIMITS.bufferedBytes;
  #sweepTimer: NodeJS.Timeout | undefined;

  constructor(dataDir: string) {
    this.root = resolve(dataDir, 'versions');
  }

  /**
   * Adds a skill that was read from `origin`. Most skills are small and many are never called, so their files
   * stay in memory until first use, and startup writes nothing.
   */
  async add(digest: string, contents: FileContents, origin: Origin): Promise<OpenSnapshot> {
    const existing = this.#fromFolders.get(digest)?.deref();
    if (existing) return this.#opener(existing);
    const snapshot = { digest, contents, restore: copyIfUnchanged(origin, digest) };
    this.#fromFolders.set(digest, new WeakRef(snapshot));
    const sizeBytes = [...contents.values()].reduce((sum, content) => sum + content.length, 0);
    if (sizeBytes <= Math.min(VERSION_LIMITS.bufferedBytesPerSkill, this.#bufferBudgetBytes))
      this.#bufferBudgetBytes -= sizeBytes;
    // If the disk is full, the files stay in memory. The first call tries again and reports the error.
    else await this.#open(snapshot).catch(() => {});
    return this.#opener(snapshot);
  }

  /** Adds a version whose files `restore` can write, and protects it from sweeps until `release` is called. */
  retain(digest: string, restore: Snapshot['restore']): OpenSnapshot {
    this.#retained.add(digest);
    return this.#opener({ digest, restore });
  }

  get retained(): ReadonlySet<string> {
    return this.#retained;
  }

  release(digest: string): void {
    this.#retained.delete(digest);
  }

  /** Runs `work` with an empty folder, and then deletes the folder. */
  async withTempFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
    const name = `temp-${randomUUID()}`;
    const folder = join(this.root, name);
    mkdirSync(this.root, { recursive: true, mode: 0o700 });
    mkdirSync(folder);
    this.#tempFolders.add(name);
    try {
      return await work(folder);
    } finally {
      this.#tempFolders.delete(name);
      await rm(folder, { recursive: true, force: true });
    }
  }

  /** Call this after the skills and stored versions are loaded, so that the first sweep keeps their snapshots. */
  startSweeping(log: Telemetry['log']): void {
    const sweep = (): void =>
      void this.sweep().catch((err: unknown) => log.warn({ err }, 'Unused snapshots could not be deleted.'));
    this.#sweepTimer = setInterval(sweep, VERSION_LIMITS.sweepMs).unref();
    sweep();
  }

  /** Touches the folders that this process uses, and deletes those that no process has touched recently. */
  async sweep(): Promise<void> {
    for (const [digest, reference] of this.#fromFolders) {
      const snapshot = reference.deref();
      if (!snapshot) this.#fromFolders.delete(digest);
      else if (snapshot.isVerified) await touch(join(this.root, digest));
    }
    for (const name of [...this.#retained, ...this.#tempFolders]) await touch(join(this.root, name));
    const inUse = [this.#fromFolders, this.#retained, this.#tempFolders];
    await this.#deleteUnused(this.root, (name) => inUse.some((names) => names.has(name)));
    // Data folders from release 1.0 have a second cache, which would otherwise never be freed.
    const obsolete = join(this.root, '..', 'snapshots');
    await this.#deleteUnused(obsolete, () => false);
    await rmdir(obsolete).catch(() => {});
  }

  close(): void {
    clearInterval(this.#sweepTimer);
    this.#closing.abort();
  }

  async #deleteUnused(parent: string, isInUse: (name: string) => boolean): Promise<void> {
    for (const name of await readdir(parent).catch(() => [])) {
      if (this.#closing.signal.aborted) return;
      const path = join(parent, name);
      const touchedAtMs = (await stat(path).catch(() => undefined))?.mtimeMs ?? Infinity;
      if (!isInUse(name) && Date.now() - touchedAtMs > VERSION_LIMITS.unusedSnapshotMs) await discard(path);
    }
  }

  /** A separate method, so that the closure references the snapshot and not the files' contents. */
  #opener(snapshot: Snapshot): OpenSnapshot {
    return () => this.#open(snapshot);
  }

  async #open(snapshot: Snapshot): Promise<string> {
    const target = join(this.root, snapshot.digest);
    if (snapshot.isVerified && existsSync(target)) return target;
    try {
      return await (snapshot.writing ??= this.#write(snapshot, target));
    } catch (thrown) {
      const { code, syscall } = thrown as NodeJS.ErrnoException;
      if (!syscall) throw thrown;
      throw new Failure('UNAVAILABLE', `The skill's files cannot be copied to the data folder (${code}).`, {
        detail: messageOf(thrown),
      });
    } finally {
      snapshot.writing = undefined;
    }
  }

  async #write(snapshot: Snapshot, target: string): Promise<string> {
    const { digest, contents, restore } = snapshot;
    // A power failure can leave a snapshot with empty files, so an existing one is verified.
    const exists = await touch(target);
    if (!exists || !(await readIfIntact({ folder: target, included: [] }, digest)))
      await this.withTempFolder(async (folder) => {
        await (contents ? writeContents(folder, contents) : restore(folder));
        if (exists) await discard(target);
        await rename(folder, target).catch(async (error: unknown) => {
          // Another process may have written it first.
          if (!(await touch(target))) throw error;
        });
      });
    snapshot.contents = undefined;
    snapshot.isVerified = true;
    return target;
  }
}

export async function writeContents(folder: string, contents: FileContents): Promise<void> {
  for (const [path, content] of contents) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    // File modes are not in the digest, and checkouts lose them, so any file that looks like a program is executable.
    const isProgram = /^(?:#!|.ELF)/.test(content.toString('latin1', 0, 4)) || path.endsWith('.sh');
    await writeFile(join(folder, path), content, { mode: isProgram ? 0o755 : 0o644 });
  }
}

function copyIfUnchanged(origin: Origin, digest: string): Snapshot['restore'] {
  return async (folder) => {
    const contents = await readIfIntact(origin, digest);
    if (!contents)
      throw new Failure(
        'UNAVAILABLE',
        "This version's snapshot was deleted, and its folder has changed since.",
      );
    await writeContents(folder, contents);
  };
}

async function readIfIntact({ folder, included }: Origin, digest: string): Promise<FileContents | undefined> {
  const [yieldIfDue, report] = [createYielder(), new Report()];
  const list = (path: string): Promise<Listing> => listSkillFolder(path, { yieldIfDue });
  const own = await readContents(await list(folder), report, yieldIfDue);
  const contents = await withIncluded(own, await Promise.all(included.map(list)), report, yieldIfDue);
  return (await digestOf(contents, yieldIfDue)) === digest ? contents : undefined;
}

/** Updates the modification time. Returns false if the path does not exist. */
function touch(path: string): Promise<boolean> {
  const now = new Date();
  return lutimes(path, now, now).then(
    () => true,
    () => false,
  );
}

/** Renames the folder first, so that no process finds a partly deleted snapshot under its digest. */
async function discard(path: string): Promise<void> {
  const renamed = join(dirname(path), `deleted-${randomUUID()}`);
  await rename(path, renamed).catch(() => {});
  await rm(renamed, { recursive: true, force: true });
}
