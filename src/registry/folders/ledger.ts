import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { replaceFile } from '../../core/replace-file.ts';
import type { Skill } from '../../skill/definition.ts';

interface Served {
  /** The id that the folder's files asked for. */
  claimed: string;
  id: string;
  version: string;
}

/**
 * What each folder last served, kept across restarts: so that an id once given stays, and so that a folder
 * whose manifest has become unreadable is still known as the version that it was.
 */
export class Ledger {
  #restored = new Map<string, Served>();
  readonly #noted = new Map<string, Served>();
  #isSaved = true;

  recall(folder: string): Served | undefined {
    return this.#noted.get(folder) ?? this.#restored.get(folder);
  }

  note({ id: claimed, version, source }: Skill, id: string): void {
    const known = this.recall(source.folder);
    const isKnown = known?.claimed === claimed && known.id === id && known.version === version;
    this.#noted.set(source.folder, isKnown ? known : { claimed, id, version });
    this.#restored.delete(source.folder);
    this.#isSaved &&= isKnown;
  }

  async restore(file: string): Promise<void> {
    try {
      this.#restored = new Map(JSON.parse(await readFile(file, 'utf8')) as [string, Served][]);
    } catch {
      // With no file, or a damaged one, ids are worked out afresh.
    }
  }

  async save(file: string): Promise<void> {
    if (this.#isSaved) return;
    // Another process may share the data folder and serve other roots.
    const others = [...this.#restored].filter(([folder]) => existsSync(folder));
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await replaceFile(file, JSON.stringify([...others, ...this.#noted]));
    this.#isSaved = true;
  }
}
