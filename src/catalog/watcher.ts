import { type FSWatcher, watch } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Gauge } from 'prom-client';
import { isWithin } from '../core/files.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { errnoCode, isIgnoredName } from '../skill/folder.ts';
import { FOLDER_LIMITS } from './limits.ts';
import type { Look, Root } from './root.ts';

export type Scopes = ReadonlyMap<Root, ReadonlySet<string>>;
export type Looks = ReadonlyMap<Root, Look>;

/** What a follower keeps up to date. */
export interface Followed {
  readonly roots: readonly Root[];
  look(scopes: Scopes, onFolder?: (folder: string) => void): Promise<Looks>;
  load(looks: Looks): Promise<void>;
  /** Runs `work` when no other reload does. */
  inTurn(work: () => Promise<void>): Promise<void>;
}

/** Past this many changed places in a root, as in a checkout, all of it is looked at. */
const MAX_SCOPES = 500;

/**
 * Loads changes as they happen. Watches only say where to look, and polling finds what they miss: a root that
 * appears, a link that is switched, a mount that sends no events.
 */
export class FolderWatcher {
  readonly #followed: Followed;
  readonly #watches: Watches;
  readonly #log: Telemetry['log'];
  readonly #signal: AbortSignal;
  readonly #pending = new Map<Root, Set<string>>();
  #isScheduled = false;

  constructor(followed: Followed, telemetry: Telemetry, signal: AbortSignal) {
    this.#followed = followed;
    this.#watches = new Watches((path) => this.#note(path), telemetry);
    this.#log = telemetry.log;
    this.#signal = signal;
    signal.addEventListener('abort', () => this.#watches.drop(() => true));
  }

  /** A look that leaves a watch on each folder in its scopes, and on no other path there. */
  async look(scopes: Scopes): Promise<Looks> {
    const seen = new Set<string>();
    const looks = await this.#followed.look(scopes, (folder) => {
      if (!seen.has(folder) && !this.#signal.aborted) this.#watches.renew(folder);
      seen.add(folder);
    });
    for (const [root, look] of looks)
      this.#watches.drop(
        (folder) => !seen.has(folder) && root.covers(look, folder) && this.#rootOf(folder) === root,
      );
    return looks;
  }

  /** Until the signal aborts. */
  async poll(): Promise<void> {
    while (!this.#signal.aborted) {
      try {
        await this.#rest(
          Math.max(FOLDER_LIMITS.pollMs, this.#watches.folders * FOLDER_LIMITS.pollMsPerFolder),
        );
        const looks = await this.#followed.look(everything(this.#followed.roots));
        for (const [root, look] of looks) for (const path of root.changesIn(look)) this.#note(path);
      } catch (thrown) {
        this.#fail(thrown);
      }
    }
  }

  #note(path: string): void {
    const root = this.#rootOf(path);
    if (!root) return;
    const scopes = this.#pending.get(root) ?? new Set();
    this.#pending.set(root, scopes.add(scopes.size < MAX_SCOPES ? root.scopeOf(path) : root.path));
    this.#schedule();
  }

  #schedule(): void {
    if (this.#isScheduled || this.#pending.size === 0) return;
    this.#isScheduled = true;
    this.#followed.inTurn(() => this.#catchUp()).catch((thrown: unknown) => this.#fail(thrown));
  }

  /** Waits until two looks agree, so that a save, a copy or a checkout is loaded whole, in one swap. */
  async #catchUp(): Promise<void> {
    const scopes = new Map<Root, ReadonlySet<string>>();
    const lookAgain = (): Promise<Looks> => {
      for (const [root, noted] of this.#pending)
        scopes.set(root, new Set([...(scopes.get(root) ?? []), ...noted]));
      this.#pending.clear();
      return this.look(scopes);
    };
    let looks: Looks;
    try {
      looks = await lookAgain();
      for (
        let count = 1, still = 0;
        count < FOLDER_LIMITS.settleLooks && still < stillLooksFor(looks);
        count++
      ) {
        await this.#rest(FOLDER_LIMITS.settleMs);
        const earlier = looks;
        looks = await lookAgain();
        still = fingerprint(looks) === fingerprint(earlier) ? still + 1 : 0;
      }
    } finally {
      this.#isScheduled = false;
    }
    this.#schedule();
    await this.#followed.load(looks);
  }

  #rootOf(path: string): Root | undefined {
    const holders = this.#followed.roots.filter((root) => isWithin(path, root.path));
    return holders.sort((a, b) => b.path.length - a.path.length)[0];
  }

  #rest(durationMs: number): Promise<void> {
    return sleep(durationMs, undefined, { signal: this.#signal, ref: false });
  }

  #fail(thrown: unknown): void {
    if (!this.#signal.aborted) this.#log.error({ err: thrown }, 'The skill folders could not be reloaded.');
  }
}

export function everything(roots: readonly Root[]): Scopes {
  return new Map(roots.map((root) => [root, new Set([root.path])]));
}

/** A skill that is gone may be about to come back, as when a deployment deletes and then copies. */
function stillLooksFor(looks: Looks): number {
  return [...looks].some(([root, look]) => root.goneIn(look).length > 0) ? FOLDER_LIMITS.removalLooks : 1;
}

function fingerprint(looks: Looks): string {
  return [...looks.values()]
    .map(
      (look) =>
        look.registryStamp + look.listings.map(({ folder, fingerprint: stamp }) => folder + stamp).join(),
    )
    .join();
}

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
        if (!name || !isIgnoredName(name)) this.#onChange(join(folder, name ?? ''));
      });
      this.#watchers.set(
        folder,
        watcher.on('error', () => this.#onChange(folder)),
      );
      return undefined;
    } catch (thrown) {
      const code = errnoCode(thrown);
      // The scan has its own word for a folder that is missing or closed to us.
      return ['ENOENT', 'ENOTDIR', 'EACCES'].includes(code) ? undefined : code;
    }
  }
}
