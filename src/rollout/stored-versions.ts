import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { LRUCache } from 'lru-cache';
import { Failure } from '../core/errors.ts';
import type { Admit } from '../registry/folders/findings.ts';
import { versionKey, type VersionId } from '../registry/rollout-state.ts';
import type { Skill } from '../skill/definition.ts';
import { loadSkill } from '../skill/load.ts';
import type { Archives } from '../store/rollout/archives.ts';
import { ROLLOUT_LIMITS } from './limits.ts';

export type Loaded = ReturnType<Admit>;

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
  readonly #loaded: LRUCache<string, Loaded, VersionId>;

  constructor(parts: StoredVersionsParts) {
    const bounds = {
      max: ROLLOUT_LIMITS.restoredVersions,
      ttl: ROLLOUT_LIMITS.unnamedBytesMs / 2,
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
  load(version: VersionId): Promise<Loaded> {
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
  async inScratch<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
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
    const before = Date.now() - ROLLOUT_LIMITS.unnamedBytesMs;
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
    const { pack } = await import('./publish/archive.ts');
    // A `registry.json` can add keywords, and it is not among the files.
    await archives.add(name, await pack(await source.snapshot(), source.files), routingKeywords);
    return true;
  }

  async #load(name: string, version: VersionId): Promise<Loaded> {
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
    const { unpack } = await import('./publish/archive.ts');
    await this.inScratch(async (scratch) => {
      await unpack(archive, join(scratch, 'files'));
      if (replace) await rename(folder, join(scratch, 'damaged'));
      // Another process that shares the data folder may have been quicker.
      await rename(join(scratch, 'files'), folder).catch((error: unknown) => {
        if (!existsSync(folder)) throw error;
      });
    });
  }
}
