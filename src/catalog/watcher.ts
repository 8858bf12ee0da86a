import { watch, type FSWatcher } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Gauge } from 'prom-client';
import { isWithin } from '../core/files.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { errnoCode, isIgnoredName } from '../skill/folder.ts';
import { FOLDER_LIMITS } from './limits.ts';
import { includedFingerprint, type Root, type Scan } from './root.ts';

export type Subtrees = ReadonlyMap<Root, ReadonlySet<string>>;
export type Scans = ReadonlyMap<Root, Scan>;

/** The skill folders that a watcher keeps up to date. */
export interface WatchTarget {
  readonly roots: readonly Root[];
  /** Scans the subtrees, or all roots if there are none. `onFolder` is called before each folder is read. */
  scan(subtrees?: Subtrees, onFolder?: (folder: string) => void): Promise<Scans>;
  load(scans: Scans): Promise<void>;
  /** Runs `reload` when no other reload is running. */
  enqueue(reload: () => Promise<void>): Promise<void>;
}

/** If more subtrees than this change in one root, as in a checkout, the whole root is scanned. */
const MAX_PENDING_SUBTREES = 500;

/**
 * Reloads skills when their files change. Watch events only say where to scan. Polling finds the changes that send no
 * event: a root that appears later, a swapped symbolic link, or a mount without notifications.
 */
export class FolderWatcher {
  readonly #target: WatchTarget;
  readonly #watches: Watches;
  readonly #log: Telemetry['log'];
  readonly #signal: AbortSignal;
  readonly #pending = new Map<Root, Set<string>>();
  #isScheduled = false;

  constructor(target: WatchTarget, telemetry: Telemetry, signal: AbortSignal) {
    this.#target = target;
    this.#watches = new Watches((path) => this.#onChange(path), telemetry);
    this.#log = telemetry.log;
    this.#signal = signal;
    signal.addEventListener('abort', () => this.#watches.remove(() => true));
  }

  /** Scans, watches every folder that it finds, and stops watching the folders that are gone. */
  async scan(subtrees?: Subtrees): Promise<Scans> {
    const seen = new Set<string>();
    const scans = await this.#target.scan(subtrees, (folder) => {
      if (!seen.has(folder) && !this.#signal.aborted) this.#watches.renew(folder);
      seen.add(folder);
    });
    for (const [root, scan] of scans)
      this.#watches.remove(
        (folder) => !seen.has(folder) && root.covers(scan, folder) && this.#rootOf(folder) === root,
      );
    return scans;
  }

  /** Runs until the signal aborts. */
  async poll(): Promise<void> {
    while (!this.#signal.aborted) {
      try {
        await this.#sleep(
          Math.max(FOLDER_LIMITS.pollMs, this.#watches.folderCount * FOLDER_LIMITS.pollMsPerFolder),
        );
        for (const [root, scan] of await this.#target.scan())
          for (const path of root.changedPaths(scan)) this.#onChange(path);
      } catch (thrown) {
        this.#logError(thrown);
      }
    }
  }

  #onChange(path: string): void {
    const root = this.#rootOf(path);
    if (!root) return;
    const subtrees = this.#pending.get(root) ?? new Set();
    subtrees.add(subtrees.size < MAX_PENDING_SUBTREES ? root.subtreeFor(path) : root.path);
    this.#pending.set(root, subtrees);
    this.#scheduleReload();
  }

  #scheduleReload(): void {
    if (this.#isScheduled || this.#pending.size === 0) return;
    this.#isScheduled = true;
    this.#target.enqueue(() => this.#reloadWhenSettled()).catch((thrown: unknown) => this.#logError(thrown));
  }

  /** Waits until consecutive scans match, so that a save, a copy or a checkout is loaded as one change. */
  async #reloadWhenSettled(): Promise<void> {
    const subtrees = new Map<Root, ReadonlySet<string>>();
    const rescan = (): Promise<Scans> => {
      for (const [root, changed] of this.#pending)
        subtrees.set(root, new Set([...(subtrees.get(root) ?? []), ...changed]));
      this.#pending.clear();
      return this.scan(subtrees);
    };
    let scans: Scans;
    try {
      scans = await rescan();
      for (
        let count = 1, matches = 0;
        count < FOLDER_LIMITS.settleScans && matches < requiredMatches(scans);
        count++
      ) {
        await this.#sleep(FOLDER_LIMITS.settleMs);
        const previous = scans;
        scans = await rescan();
        matches = fingerprintOf(scans) === fingerprintOf(previous) ? matches + 1 : 0;
      }
    } finally {
      this.#isScheduled = false;
    }
    this.#scheduleReload();
    await this.#target.load(scans);
  }

  /** The innermost root that contains the path. */
  #rootOf(path: string): Root | undefined {
    const containing = this.#target.roots.filter((root) => isWithin(path, root.path));
    return containing.sort((a, b) => b.path.length - a.path.length)[0];
  }

  #sleep(durationMs: number): Promise<void> {
    return sleep(durationMs, undefined, { signal: this.#signal, ref: false });
  }

  #logError(thrown: unknown): void {
    if (!this.#signal.aborted) this.#log.error({ err: thrown }, 'The skill folders could not be reloaded.');
  }
}

/** A removed skill may be about to return, as when a deployment deletes and then copies, so removals wait longer. */
function requiredMatches(scans: Scans): number {
  const hasRemovals = [...scans].some(([root, scan]) => root.removedFolders(scan).length > 0);
  return hasRemovals ? FOLDER_LIMITS.removalScans : 1;
}

function fingerprintOf(scans: Scans): string {
  return [...scans.values()]
    .map(
      ({ registryFingerprint, listings, included }) =>
        registryFingerprint +
        listings.map(({ folder, fingerprint }) => folder + fingerprint).join() +
        [...included.values()].map(includedFingerprint).join(),
    )
    .join();
}

/**
 * One non-recursive `fs.watch` for each folder, added during the scan. The alternatives do not fit:
 * - chokidar and the recursive `fs.watch` also watch every file, and walk the tree a second time. For 10,000 skills of
 *   two files each, chokidar 4 takes three times the inotify watches, 4 s of CPU time and 137 MB.
 * - `@parcel/watcher` cannot watch a root that is a symbolic link or does not exist yet, and misses later changes deep
 *   inside a folder that was moved into the root.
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
      help: 'Folders in the skills roots that could not be watched and are only polled.',
      registers: [metrics],
      collect() {
        this.set(unwatched.size);
      },
    });
  }

  /** Includes the folders that could not be watched. */
  get folderCount(): number {
    return this.#watchers.size + this.#unwatched.size;
  }

  /** Replaces any existing watch, because the path may now belong to a different folder. */
  renew(folder: string): void {
    const previous = this.#watchers.get(folder);
    this.#watchers.delete(folder);
    const cause =
      this.#watchers.size < this.#limit ? this.#tryWatch(folder) : `more than ${this.#limit} folders`;
    previous?.close();
    if (!cause) return void this.#unwatched.delete(folder);
    if (this.#unwatched.size === 0)
      this.#log.warn(
        { folder, cause },
        'Some skill folders cannot be watched; their changes are found later, by polling. For ENOSPC, raise fs.inotify.max_user_watches.',
      );
    this.#unwatched.add(folder);
  }

  remove(predicate: (folder: string) => boolean): void {
    for (const [folder, watcher] of this.#watchers)
      if (predicate(folder)) {
        watcher.close();
        this.#watchers.delete(folder);
      }
    for (const folder of this.#unwatched) if (predicate(folder)) this.#unwatched.delete(folder);
  }

  /** Returns the error code if the watch fails. */
  #tryWatch(folder: string): string | undefined {
    try {
      const watcher = watch(folder, { persistent: false }, (_event, name) => {
        if (!name || !isIgnoredName(name)) this.#onChange(join(folder, name ?? ''));
      });
      watcher.on('error', () => this.#onChange(folder));
      this.#watchers.set(folder, watcher);
      return undefined;
    } catch (thrown) {
      const code = errnoCode(thrown);
      // The scan reports a folder that is missing or unreadable.
      return ['ENOENT', 'ENOTDIR', 'EACCES'].includes(code) ? undefined : code;
    }
  }
}
