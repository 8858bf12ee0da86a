import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Kysely } from 'kysely';
import { LRUCache } from 'lru-cache';
import { Failure } from '../core/errors.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';
import { RELEASE_LIMITS } from '../releases/limits.ts';
import { loadSkill } from '../skill/load.ts';
import type { Skill } from '../skill/skill.ts';
import type { Admit } from './assemble.ts';
import type { Catalog } from './catalog.ts';
import type { Registry } from './registry.ts';
import { type Lock, type VersionId, versionKey } from './release-state.ts';
import type { CatalogView, VersionRetainer } from './view.ts';

export type AdmitResult = ReturnType<Admit>;

export interface StoredVersionsParts {
  archives: Archives;
  dataDir: string;
  admit: Admit;
}

/** Versions whose bytes are in the store. Workers need files, so each is unpacked into a folder that is only a cache. */
export class StoredVersions {
  readonly root: string;
  readonly #parts: StoredVersionsParts;
  /** It forgets well before collection could take what it remembers. */
  readonly #saved: LRUCache<string, true, Skill>;
  readonly #loaded: LRUCache<string, AdmitResult, VersionId>;

  constructor(parts: StoredVersionsParts) {
    const bounds = {
      max: RELEASE_LIMITS.restoredVersions,
      ttl: RELEASE_LIMITS.unnamedBytesMs / 2,
      ignoreFetchAbort: true,
    };
    this.root = resolve(parts.dataDir, 'versions');
    this.#parts = parts;
    this.#saved = new LRUCache({
      ...bounds,
      fetchMethod: (name, _, { context }) => this.#save(name, context),
    });
    this.#loaded = new LRUCache({
      ...bounds,
      fetchMethod: (name, _, { context }) => this.#load(name, context),
    });
  }

  async save(skill: Skill): Promise<void> {
    await this.#saved.fetch(versionKey(skill), { context: skill });
  }

  /** Rejects if the store or the disk fails. A version that the loader or the policy refuses has no `skill`. */
  load(version: VersionId): Promise<AdmitResult> {
    return this.#loaded.forceFetch(versionKey(version), {
      context: version,
      forceRefresh: !this.isUnpacked(version),
    });
  }

  /** False once the folder has been collected, perhaps by another process. */
  isUnpacked({ digest }: VersionId): boolean {
    return existsSync(join(this.root, digest));
  }

  /** Lends an empty folder, and removes it afterwards. */
  async withTempFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
    await mkdir(this.root, { recursive: true, mode: 0o700 });
    const folder = await mkdtemp(join(this.root, 'scratch-'));
    try {
      return await work(folder);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  /** Deletes the bytes that nothing has named for a while, their folders, and what a crash left behind. */
  async collect(named: readonly VersionId[]): Promise<void> {
    const before = Date.now() - RELEASE_LIMITS.unnamedBytesMs;
    const names = await this.#parts.archives.collect(new Set(named.map(versionKey)), before);
    const digests = new Set(names.map((name) => name.slice(name.lastIndexOf('#') + 1)));
    for (const name of existsSync(this.root) ? await readdir(this.root) : []) {
      const folder = join(this.root, name);
      if (!digests.has(name) && (await stat(folder)).mtimeMs < before)
        await rm(folder, { recursive: true, force: true });
    }
  }

  async #save(name: string, { source, routingKeywords }: Skill): Promise<true> {
    const { archives } = this.#parts;
    if (await archives.touch(name)) return true;
    const { pack } = await import('./archive.ts');
    // A `registry.json` can add keywords, and it is not among the files.
    await archives.add(name, await pack(await source.snapshot(), source.files), routingKeywords);
    return true;
  }

  async #load(name: string, version: VersionId): Promise<AdmitResult> {
    const folder = join(this.root, version.digest);
    const routingKeywords = await this.#parts.archives.routingKeywords(name);
    const read = (): ReturnType<typeof loadSkill> => loadSkill(folder, { identity: version });
    let loaded = this.isUnpacked(version) ? await read() : undefined;
    // A power cut can leave a folder with empty files.
    if (loaded?.skill?.digest !== version.digest) {
      await this.#unpack(name, folder, { replace: loaded !== undefined });
      loaded = await read();
    }
    const { skill, problems } = loaded;
    if (!skill) return { problems };
    if (skill.digest !== version.digest) {
      const message = `the stored files of ${name} have another digest`;
      return {
        problems: [{ severity: 'error', file: folder, message, skill: skill.id, version: skill.version }],
      };
    }
    return this.#parts.admit({ ...skill, routingKeywords: routingKeywords ?? skill.routingKeywords });
  }

  async #unpack(name: string, folder: string, { replace }: { replace: boolean }): Promise<void> {
    const archive = await this.#parts.archives.content(name);
    if (!archive) throw new Failure('UNAVAILABLE', `The store no longer holds ${name}.`);
    const { unpack } = await import('./archive.ts');
    await this.withTempFolder(async (scratch) => {
      await unpack(archive, join(scratch, 'files'));
      if (replace) await rename(folder, join(scratch, 'damaged'));
      // Another process that shares the data folder may have been quicker.
      await rename(join(scratch, 'files'), folder).catch((error: unknown) => {
        if (!existsSync(folder)) throw error;
      });
    });
  }
}

/** Holds versions for jobs. What it hands out is a lock, as JSON text. */
export class StoredVersionRetainer implements VersionRetainer {
  readonly #stored: StoredVersions;
  readonly #registry: Registry;
  /** A view rests on one catalog, which knows what is revoked. */
  readonly #views = new LRUCache<string, { catalog: Catalog; view: CatalogView; lock: Lock }>({
    max: RELEASE_LIMITS.restoredVersions,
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
      const lock = parseLock(retained);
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

export function parseLock(retained: string): Lock {
  return JSON.parse(retained) as Lock;
}

/** The bytes of versions, by name. */
export class Archives {
  readonly #db: Kysely<ArchiveTables>;

  constructor(store: Store) {
    this.#db = store.tables();
  }

  /** Puts off its collection. False if there is no such archive. */
  async touch(name: string): Promise<boolean> {
    const update = this.#db
      .updateTable('version_archives')
      .set({ touched_at: Date.now() })
      .where('name', '=', name);
    return (await update.executeTakeFirstOrThrow()).numUpdatedRows > 0;
  }

  async add(name: string, content: Buffer, routingKeywords: readonly string[]): Promise<void> {
    await this.#db
      .insertInto('version_archives')
      .values({ name, content, routing_keywords: JSON.stringify(routingKeywords), touched_at: Date.now() })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  async content(name: string): Promise<Buffer | undefined> {
    return (await this.#named(name).select('content').executeTakeFirst())?.content;
  }

  async routingKeywords(name: string): Promise<string[] | undefined> {
    const row = await this.#named(name).select('routing_keywords').executeTakeFirst();
    return row && (JSON.parse(row.routing_keywords) as string[]);
  }

  /** Deletes those that are neither `named` nor touched since the time, and gives the names that are left. */
  async collect(named: ReadonlySet<string>, touchedBefore: number): Promise<string[]> {
    const names = async (): Promise<string[]> =>
      (await this.#db.selectFrom('version_archives').select('name').execute()).map(({ name }) => name);
    const stale = this.#db.deleteFrom('version_archives').where('touched_at', '<', touchedBefore);
    for (const name of await names()) if (!named.has(name)) await stale.where('name', '=', name).execute();
    return names();
  }

  #named(name: string) {
    return this.#db.selectFrom('version_archives').where('name', '=', name);
  }
}

interface ArchiveTables {
  /** The files of a version that is published, pinned, released or retained by a job, as a `.tar.gz`. */
  version_archives: { name: string; routing_keywords: string; content: Buffer; touched_at: number };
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
