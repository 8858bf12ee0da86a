import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { lutimes, mkdir, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Failure, messageOf } from '../core/errors.ts';
import { createYielder } from '../core/time-slice.ts';
import { Report } from '../skill/document.ts';
import { digestOf, type FileContents, listSkillFolder, readContents } from '../skill/folder.ts';
import { FOLDER_LIMITS } from './limits.ts';

interface Snapshot {
  digest: string;
  /** Where the skill was read from. */
  origin: string;
  /** Held until they are on disk. */
  contents?: FileContents;
  writing?: Promise<string>;
}

/** Copies of skills by digest, which an edit of their folders does not touch. Processes may share them. */
export class VersionStore {
  readonly #folder: string;
  /** Weak, so that a snapshot is in use for just as long as a catalog or a running call can reach its skill. */
  readonly #inUse = new Map<string, WeakRef<Snapshot>>();
  #allowanceBytes: number = FOLDER_LIMITS.heldBytes;

  constructor(dataDir: string) {
    this.#folder = join(dataDir, 'snapshots');
  }

  /** Most skills are small and many are never called, so their bytes wait in memory and a start writes nothing. */
  async keep(digest: string, contents: FileContents, origin: string): Promise<() => Promise<string>> {
    return this.#opener(this.#inUse.get(digest)?.deref() ?? (await this.#add({ digest, origin }, contents)));
  }

  /** Marks the snapshots that this process uses, and deletes those that no process has marked for a while. */
  async sweep(signal?: AbortSignal): Promise<void> {
    for (const [digest, reference] of this.#inUse) {
      const snapshot = reference.deref();
      if (!snapshot) this.#inUse.delete(digest);
      else if (!snapshot.contents) await mark(join(this.#folder, digest));
    }
    for (const name of await readdir(this.#folder).catch(() => [])) {
      if (signal?.aborted) return;
      const path = join(this.#folder, name);
      const markedAtMs = (await stat(path).catch(() => undefined))?.mtimeMs ?? Infinity;
      if (!this.#inUse.has(name) && Date.now() - markedAtMs > FOLDER_LIMITS.snapshotGraceMs)
        await this.#discard(path);
    }
  }

  async #add(snapshot: Snapshot, contents: FileContents): Promise<Snapshot> {
    snapshot.contents = contents;
    this.#inUse.set(snapshot.digest, new WeakRef(snapshot));
    const sizeBytes = [...contents.values()].reduce((sum, content) => sum + content.length, 0);
    if (sizeBytes <= Math.min(FOLDER_LIMITS.heldBytesEach, this.#allowanceBytes))
      this.#allowanceBytes -= sizeBytes;
    // On a full disk the bytes stay in memory, and the first call tries again and says why it cannot run.
    else await this.#opener(snapshot)().catch(() => {});
    return snapshot;
  }

  /** A function of its own, so that the closure holds the snapshot and not the bytes. */
  #opener(snapshot: Snapshot): () => Promise<string> {
    return async () => {
      const target = join(this.#folder, snapshot.digest);
      if (!snapshot.contents && existsSync(target)) return target;
      try {
        return await (snapshot.writing ??= this.#write(snapshot, target));
      } catch (thrown) {
        if (thrown instanceof Failure) throw thrown;
        const { code } = thrown as NodeJS.ErrnoException;
        throw new Failure('UNAVAILABLE', `The skill's files cannot be copied to the data folder (${code}).`, {
          detail: messageOf(thrown),
        });
      } finally {
        snapshot.writing = undefined;
      }
    };
  }

  async #write(snapshot: Snapshot, target: string): Promise<string> {
    const { digest, origin } = snapshot;
    // A power cut can leave a snapshot with empty files, so one that is found is checked.
    const exists = await mark(target);
    if (!exists || !(await readIfIntact(target, digest))) {
      const contents = snapshot.contents ?? (await readIfIntact(origin, digest));
      if (!contents)
        throw new Failure(
          'UNAVAILABLE',
          "This version's snapshot was deleted, and its folder has changed since.",
        );
      if (exists) await this.#discard(target);
      const draft = join(this.#folder, `.draft-${randomUUID()}`);
      try {
        await writeContents(draft, contents);
        await rename(draft, target);
      } catch (thrown) {
        await rm(draft, { recursive: true, force: true });
        // Another process may have been quicker.
        if (!(await mark(target))) throw thrown;
      }
    }
    snapshot.contents = undefined;
    return target;
  }

  /** Renamed first, so that no process finds half a snapshot under its digest. */
  async #discard(path: string): Promise<void> {
    const doomed = join(this.#folder, `.old-${randomUUID()}`);
    await rename(path, doomed).catch(() => {});
    await rm(doomed, { recursive: true, force: true });
  }
}

/** False if there is no such snapshot. */
async function mark(path: string): Promise<boolean> {
  const now = new Date();
  return lutimes(path, now, now).then(
    () => true,
    () => false,
  );
}

async function readIfIntact(folder: string, digest: string): Promise<FileContents | undefined> {
  const pace = createYielder();
  const contents = await readContents(await listSkillFolder(folder, { pace }), new Report(), pace);
  return (await digestOf(contents, pace)) === digest ? contents : undefined;
}

export async function writeContents(folder: string, contents: FileContents): Promise<void> {
  for (const parent of new Set([...contents.keys()].map(dirname)))
    await mkdir(join(folder, parent), { recursive: true });
  for (const [path, content] of contents) {
    // The digest does not cover modes, and checkouts lose them: what looks like a program may be run.
    const isProgram = /^(?:#!|.ELF)/.test(content.toString('latin1', 0, 4)) || path.endsWith('.sh');
    await writeFile(join(folder, path), content, { mode: isProgram ? 0o755 : 0o644 });
  }
}
