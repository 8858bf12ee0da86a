import { lstatSync, mkdirSync, readdirSync, renameSync } from 'node:fs';
import type { WorkerSetup } from '../protocol.ts';

/** Longer than any file system's step of time, so that a later change cannot get the same stamp. */
const SETTLED_MS = 2000;

/** Request folders. Renaming one that stayed empty costs a sixth of removing it and making another. */
export class Folders {
  readonly #setup: WorkerSetup;
  readonly #empty: string[] = [];
  /** The modification time at which a folder was seen empty. Asking for that is far cheaper than listing. */
  readonly #stamps = new Map<string, number>();
  #count = 0;

  constructor(setup: WorkerSetup) {
    this.#setup = setup;
  }

  take(prepared: string | undefined): string {
    const { root, concurrency } = this.#setup;
    const path = prepared ? `${root}/${prepared}` : (this.#empty.pop() ?? this.#make());
    if (concurrency === 1) {
      process.chdir(path);
      process.env.TMPDIR = path;
    }
    return path;
  }

  /** Gives the folder's name if the host must take it away. Otherwise it is already gone. */
  release(path: string, prepared: string | undefined): string | undefined {
    const stamp = this.#stamps.get(path);
    this.#stamps.delete(path);
    try {
      // What a finished call writes late must not land in the next call's folder.
      if (this.#setup.concurrency === 1) process.chdir(this.#setup.root);
      const { mtimeMs } = lstatSync(path);
      if (!prepared && (mtimeMs === stamp || readdirSync(path).length === 0)) {
        const next = this.#nextPath();
        renameSync(path, next);
        if (mtimeMs < Date.now() - SETTLED_MS) this.#stamps.set(next, mtimeMs);
        this.#empty.push(next);
        return undefined;
      }
    } catch {
      // The skill removed or replaced its folder; the host clears whatever is there.
    }
    return path.slice(this.#setup.root.length + 1);
  }

  #make(): string {
    const path = this.#nextPath();
    mkdirSync(path);
    return path;
  }

  #nextPath(): string {
    return `${this.#setup.root}/${++this.#count % this.#setup.folderNames}`;
  }
}
