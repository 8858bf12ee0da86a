import { mkdirSync, readdirSync, renameSync } from 'node:fs';
import type { Setup } from '../protocol.ts';

/** Request folders. Renaming one that stayed empty costs a sixth of removing it and making another. */
export class Folders {
  readonly #setup: Setup;
  readonly #empty: string[] = [];
  #count = 0;

  constructor(setup: Setup) {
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
    try {
      // What a finished call writes late must not land in the next call's folder.
      if (this.#setup.concurrency === 1) process.chdir(this.#setup.root);
      if (!prepared && readdirSync(path).length === 0) {
        const next = this.#nextPath();
        renameSync(path, next);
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
