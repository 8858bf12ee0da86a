import type { Kysely } from 'kysely';
import { LRUCache } from 'lru-cache';
import { Failure } from '../core/errors.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';
import { loadSkill, type KindLoader } from '../skill/load.ts';
import type { Skill } from '../skill/skill.ts';
import type { Admit, AdmitResult } from './assemble.ts';
import type { Catalog } from './catalog.ts';
import type { ScanOptions } from './folders.ts';
import { VERSION_LIMITS } from './limits.ts';
import type { Registry } from './registry.ts';
import { versionKey, type Lock, type VersionId } from './release-state.ts';
import type { VersionStore } from './version-store.ts';
import type { CatalogView, VersionRetainer } from './view.ts';

export interface StoredVersionsOptions extends ScanOptions {
  store: Store;
  versionStore: VersionStore;
}

/** Saves versions to the database as archives, and loads them back through the version store. */
export class StoredVersions {
  readonly versionStore: VersionStore;
  readonly #db: Kysely<ArchiveTables>;
  readonly #kinds: readonly KindLoader[];
  readonly #admit: Admit;
  readonly #saved: LRUCache<string, true, Skill>;
  readonly #loaded: LRUCache<string, AdmitResult, VersionId>;
  readonly #beforePolicy = new WeakMap<AdmitResult, Skill>();

  constructor({ store, versionStore, kinds, admit }: StoredVersionsOptions) {
    this.versionStore = versionStore;
    this.#db = store.tables();
    this.#kinds = kinds;
    this.#admit = admit;
    const cacheOptions = {
      max: VERSION_LIMITS.cachedVersions,
      // Entries expire well before `collect` could delete their archives.
      ttl: VERSION_LIMITS.unreferencedArchiveMs / 2,
      ignoreFetchAbort: true,
    };
    this.#saved = new LRUCache({
      ...cacheOptions,
      fetchMethod: (key, _, { context }) => this.#save(key, context),
    });
    this.#loaded = new LRUCache({
      ...cacheOptions,
      fetchMethod: (key, _, { context }) => this.#load(key, context),
    });
  }

  async save(skill: Skill): Promise<void> {
    await this.#saved.fetch(versionKey(skill), { context: skill });
  }

  /** Rejects if the database or the disk fails. The result has no `skill` if the loader or the policy rejects it. */
  load(version: VersionId): Promise<AdmitResult> {
    const forceRefresh = !this.versionStore.retained.has(version.digest);
    return this.#loaded.forceFetch(versionKey(version), { context: version, forceRefresh });
  }

  /** Applies the policy again to results of `load`, without the database. Later loads apply it again too. */
  readmit(loaded: ReadonlyMap<string, AdmitResult>): Map<string, AdmitResult> {
    this.#loaded.clear();
    return new Map(
      [...loaded].map(([key, result]) => {
        const skill = this.#beforePolicy.get(result);
        return [key, skill ? this.#applyPolicy(skill) : result];
      }),
    );
  }

  /** Deletes the archives that are not referenced and were not saved recently, and then unused snapshots. */
  async collect(referenced: readonly VersionId[]): Promise<void> {
    const keep = new Set(referenced.map(versionKey));
    // Copied first, so that a version that is loaded meanwhile is not released.
    const toRelease = new Set(this.versionStore.retained);
    const deleteIfStale = this.#db
      .deleteFrom('version_archives')
      .where('touched_at', '<', Date.now() - VERSION_LIMITS.unreferencedArchiveMs);
    for (const key of await this.#keys())
      if (!keep.has(key)) await deleteIfStale.where('name', '=', key).execute();
    for (const key of await this.#keys()) toRelease.delete(key.slice(key.lastIndexOf('#') + 1));
    for (const digest of toRelease) this.versionStore.release(digest);
    await this.versionStore.sweep();
  }

  async #save(key: string, { source, routingKeywords }: Skill): Promise<true> {
    const touch = this.#db
      .updateTable('version_archives')
      .set({ touched_at: Date.now() })
      .where('name', '=', key);
    if ((await touch.executeTakeFirstOrThrow()).numUpdatedRows > 0) return true;
    const { pack } = await import('./archive.ts');
    const content = await pack(await source.snapshot(), source.files);
    await this.#db
      .insertInto('version_archives')
      .values({
        name: key,
        content,
        routing_keywords: JSON.stringify(routingKeywords),
        touched_at: Date.now(),
      })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    return true;
  }

  async #load(key: string, version: VersionId): Promise<AdmitResult> {
    const keywords = await this.#read(key, 'routing_keywords');
    const openSnapshot = this.versionStore.retain(version.digest, this.#unpacker(key));
    const folder = await openSnapshot();
    const { skill, problems } = await loadSkill(folder, {
      kinds: this.#kinds,
      identity: version,
      saveSnapshot: () => Promise.resolve(openSnapshot),
    });
    if (!skill) return { problems };
    if (skill.digest !== version.digest) {
      const message = `the stored files of ${key} do not match its digest`;
      return {
        problems: [{ severity: 'error', file: folder, message, skill: skill.id, version: skill.version }],
      };
    }
    const routingKeywords =
      keywords === undefined ? skill.routingKeywords : (JSON.parse(keywords) as string[]);
    return this.#applyPolicy({ ...skill, routingKeywords });
  }

  #applyPolicy(skill: Skill): AdmitResult {
    const result = this.#admit(skill);
    this.#beforePolicy.set(result, skill);
    return result;
  }

  #unpacker(key: string): (folder: string) => Promise<void> {
    return async (folder) => {
      const archive = await this.#read(key, 'content');
      if (!archive) throw new Failure('UNAVAILABLE', `${key} is no longer in the database.`);
      const { unpack } = await import('./archive.ts');
      await unpack(archive, folder);
    };
  }

  async #read<Column extends keyof ArchiveRow>(
    key: string,
    column: Column,
  ): Promise<ArchiveRow[Column] | undefined> {
    const query = this.#db
      .selectFrom('version_archives')
      .select<keyof ArchiveRow>(column)
      .where('name', '=', key);
    return (await query.executeTakeFirst())?.[column];
  }

  async #keys(): Promise<string[]> {
    return (await this.#db.selectFrom('version_archives').select('name').execute()).map(({ name }) => name);
  }
}

/** Retains versions for jobs. The string that it returns is a `Lock` as JSON. */
export class StoredVersionRetainer implements VersionRetainer {
  readonly #stored: StoredVersions;
  readonly #registry: Registry;
  /** A view is valid only for the catalog that created it, because the catalog has the revocations. */
  readonly #views = new LRUCache<string, { catalog: Catalog; view: CatalogView; lock: Lock }>({
    max: VERSION_LIMITS.cachedVersions,
  });

  constructor(stored: StoredVersions, registry: Registry) {
    this.#stored = stored;
    this.#registry = registry;
  }

  async retain(catalog: CatalogView, skill: Skill, sessionId?: string): Promise<string> {
    const { lock, skills } = catalog.lock(skill, sessionId);
    for (const locked of skills) await this.#stored.save(locked);
    return JSON.stringify(lock);
  }

  async restore(retained: string): Promise<{ skill: Skill; catalog: CatalogView }> {
    let cached = this.#views.get(retained);
    if (
      cached?.catalog !== this.#registry.catalog ||
      !cached.lock.every(({ digest }) => this.#stored.versionStore.retained.has(digest))
    ) {
      const lock = parseLock(retained);
      const skills = new Map<string, Skill | undefined>();
      for (const version of lock) skills.set(versionKey(version), (await this.#stored.load(version)).skill);
      const { catalog } = this.#registry;
      cached = {
        catalog,
        view: catalog.lockedView([lock], (version) => skills.get(versionKey(version))),
        lock,
      };
      this.#views.set(retained, cached);
    }
    return { skill: cached.view.resolve(cached.lock[0].id), catalog: cached.view };
  }
}

export function parseLock(retained: string): Lock {
  return JSON.parse(retained) as Lock;
}

interface ArchiveTables {
  version_archives: ArchiveRow;
}

/** A version that is published, pinned, released or retained by a job. */
interface ArchiveRow {
  /** The `versionKey`. */
  name: string;
  /** A JSON list. It is stored separately because `registry.json`, which is not in the archive, can add keywords. */
  routing_keywords: string;
  /** The files as a `.tar.gz`. */
  content: Buffer;
  touched_at: number;
}

/** Part of a released migration: do not change it. */
export async function createArchiveTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('version_archives')
    .addColumn('name', 'text', (column) => column.primaryKey())
    .addColumn('routing_keywords', 'text', notNull)
    .addColumn('touched_at', 'bigint', notNull)
    .addColumn('content', 'bytea', notNull)
    .execute();
}
