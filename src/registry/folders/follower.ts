import { setTimeout as sleep } from 'node:timers/promises';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { FOLDER_LIMITS } from './limits.ts';
import { isWithin } from '../../core/paths.ts';
import type { Look, Root } from './root.ts';
import { Watches } from './watches.ts';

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
export class Follower {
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
    .map((look) => look.registryStamp + look.listings.map(({ folder, stamp }) => folder + stamp).join())
    .join();
}
