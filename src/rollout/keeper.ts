import { LRUCache } from 'lru-cache';
import type { Catalog } from '../registry/catalog.ts';
import type { Registry } from '../registry/registry.ts';
import { versionKey, type Lock } from '../registry/rollout-state.ts';
import type { CatalogView, VersionKeeper } from '../registry/view.ts';
import type { Skill } from '../skill/definition.ts';
import { ROLLOUT_LIMITS } from './limits.ts';
import type { StoredVersions } from './stored-versions.ts';

/** Holds versions for jobs. What it hands out is a lock, as JSON text. */
export class Keeper implements VersionKeeper {
  readonly #stored: StoredVersions;
  readonly #registry: Registry;
  /** A view rests on one catalog, which knows what is revoked. */
  readonly #views = new LRUCache<string, { catalog: Catalog; view: CatalogView; lock: Lock }>({
    max: ROLLOUT_LIMITS.restoredVersions,
  });

  constructor(stored: StoredVersions, registry: Registry) {
    this.#stored = stored;
    this.#registry = registry;
  }

  async retain(catalog: CatalogView, skill: Skill, sessionId?: string): Promise<string> {
    const { lock, skills } = catalog.lock(skill, sessionId);
    for (const reached of skills) await this.#stored.save(reached);
    return JSON.stringify(lock);
  }

  async restore(retained: string): Promise<{ skill: Skill; catalog: CatalogView }> {
    let known = this.#views.get(retained);
    if (
      known?.catalog !== this.#registry.catalog ||
      !known.lock.every((version) => this.#stored.isUnpacked(version))
    ) {
      const lock = lockFrom(retained);
      const skills = new Map<string, Skill | undefined>();
      for (const version of lock) skills.set(versionKey(version), (await this.#stored.load(version)).skill);
      const { catalog } = this.#registry;
      known = {
        catalog,
        view: catalog.lockedView([lock], (version) => skills.get(versionKey(version))),
        lock,
      };
      this.#views.set(retained, known);
    }
    return { skill: known.view.resolve(known.lock[0].id), catalog: known.view };
  }
}

export function lockFrom(retained: string): Lock {
  return JSON.parse(retained) as Lock;
}
