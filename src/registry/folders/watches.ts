import { watch, type FSWatcher } from 'node:fs';
import { join } from 'node:path';
import { Gauge } from 'prom-client';
import { isLitter } from '../../skill/folder/layout.ts';
import { faultCode } from '../../skill/folder/listing.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { FOLDER_LIMITS } from './limits.ts';

/**
 * One system watch for each folder. chokidar and the recursive `fs.watch` take one for each file as well, and
 * walk the tree a second time, which a catalog of thousands cannot afford.
 */
export class Watches {
  readonly #watchers = new Map<string, FSWatcher>();
  readonly #unwatched = new Set<string>();
  readonly #onChange: (path: string) => void;
  readonly #log: Telemetry['log'];
  readonly #limit: number;

  constructor(
    onChange: (path: string) => void,
    { log, metrics }: Telemetry,
    limit: number = FOLDER_LIMITS.watches,
  ) {
    this.#onChange = onChange;
    this.#log = log;
    this.#limit = limit;
    const unwatched = this.#unwatched;
    new Gauge({
      name: 'skillhost_unwatched_folders',
      help: 'Folders in the skills roots that have no watch, and whose changes only polling finds.',
      registers: [metrics],
      collect() {
        this.set(unwatched.size);
      },
    });
  }

  /** With a watch or without. */
  get folders(): number {
    return this.#watchers.size + this.#unwatched.size;
  }

  /** Watches whatever folder has this path now, which may not be the one that had it before. */
  renew(folder: string): void {
    const stale = this.#watchers.get(folder);
    this.#watchers.delete(folder);
    const refusal =
      this.#watchers.size < this.#limit ? this.#start(folder) : `more than ${this.#limit} folders`;
    stale?.close();
    if (!refusal) return void this.#unwatched.delete(folder);
    if (this.#unwatched.size === 0)
      this.#log.warn(
        { folder, cause: refusal },
        'Not every skill folder can be watched; changes to the rest are found later, by polling. For ENOSPC, raise fs.inotify.max_user_watches.',
      );
    this.#unwatched.add(folder);
  }

  drop(isGone: (folder: string) => boolean): void {
    for (const [folder, watcher] of this.#watchers)
      if (isGone(folder)) {
        watcher.close();
        this.#watchers.delete(folder);
      }
    for (const folder of this.#unwatched) if (isGone(folder)) this.#unwatched.delete(folder);
  }

  /** Returns why the system refused, if it did. */
  #start(folder: string): string | undefined {
    try {
      const watcher = watch(folder, { persistent: false }, (_event, name) => {
        if (!name || !isLitter(name)) this.#onChange(join(folder, name ?? ''));
      });
      this.#watchers.set(
        folder,
        watcher.on('error', () => this.#onChange(folder)),
      );
      return undefined;
    } catch (thrown) {
      const code = faultCode(thrown);
      // The scan has its own word for a folder that is missing or closed to us.
      return ['ENOENT', 'ENOTDIR', 'EACCES'].includes(code) ? undefined : code;
    }
  }
}
