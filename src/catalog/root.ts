import { lstatSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Problem } from '../core/errors.ts';
import { isWithin } from '../core/files.ts';
import type { Yielder } from '../core/time-slice.ts';
import {
  DEFINING_FILES,
  errnoCode,
  isExcludedFolder,
  isNotFoundError,
  isSkillFolder,
  type Listing,
  listSkillFolder,
  readFolderEntries,
  type WalkOptions,
} from '../skill/folder.ts';
import type { RegistryFileEntry } from '../skill/identity.ts';
import { loadListing, type LoadOptions, type LoadResult } from '../skill/load.ts';
import type { Skill } from '../skill/skill.ts';
import { FOLDER_LIMITS } from './limits.ts';
import { readRegistryFile, REGISTRY_FILE, type RegistryFile, registryStamp } from './registry-file.ts';

/** What some parts of a root held at one moment. */
export interface Look extends Survey {
  scopes: ReadonlySet<string>;
  registryStamp: string;
}

/** One skills root: what was last loaded from each of its folders. */
export class Root {
  readonly path: string;
  readonly entries = new Map<string, FolderEntry>();
  /** Every skill folder that was seen, whether `registry.json` lists it or not. */
  readonly #stamps = new Map<string, string>();
  #problems: Problem[] = [];
  #registry: RegistryFile | undefined;
  #registryStamp = '';
  #hasLoaded = false;

  constructor(path: string) {
    this.path = path;
  }

  get problems(): Problem[] {
    const entries = this.#registry?.entries;
    const filled = new Set(entries && [...this.entries.keys()].flatMap((folder) => upTo(folder, this.path)));
    const unmet = [...(entries ?? [])].filter(([folder]) => !filled.has(folder));
    const missing = unmet.slice(0, 50).map(([folder, { listed, place }]): Problem => {
      const message = `there is no skill in ${folder}`;
      return { severity: 'error', file: place.file, line: place.line, message, skill: listed.id };
    });
    return [...this.#problems, ...(this.#registry?.problems ?? []), ...missing];
  }

  /** The least folder to look at again after a change at `path`. */
  scopeOf(path: string): string {
    const name = basename(path);
    const start =
      path !== this.path && (DEFINING_FILES.includes(name) || name === REGISTRY_FILE) ? dirname(path) : path;
    return upTo(start, this.path).findLast((folder) => this.#stamps.has(folder)) ?? start;
  }

  async look(wanted: ReadonlySet<string>, walk: WalkOptions): Promise<Look> {
    const stamp = registryStamp(this.path);
    const outermost = [...wanted].filter(
      (scope) => upTo(scope, this.path).filter((up) => wanted.has(up)).length === 1,
    );
    const scopes = new Set(stamp === this.#registryStamp ? outermost : [this.path]);
    return { ...(await survey(this.path, scopes, walk)), scopes, registryStamp: stamp };
  }

  /** The paths at which a look differs from what is loaded. */
  changesIn(look: Look): string[] {
    const changed = look.listings.filter(
      ({ folder, fingerprint: stamp }) => this.#stamps.get(folder) !== stamp,
    );
    const [before, now] = [this.#problems.filter(({ file }) => this.covers(look, file)), look.problems].map(
      (problems) => new Set(problems.map(({ file }) => file)),
    ) as [Set<string>, Set<string>];
    const noticed = [...before, ...now].filter((file) => before.has(file) !== now.has(file));
    const registry = look.registryStamp === this.#registryStamp ? [] : [this.path];
    return [...changed.map(({ folder }) => folder), ...this.goneIn(look), ...noticed, ...registry];
  }

  async load(look: Look, walk: WalkOptions, keep: LoadOptions['saveSnapshot']): Promise<void> {
    if (look.registryStamp !== this.#registryStamp) this.#readRegistry(look.registryStamp);
    for (const folder of this.goneIn(look)) {
      this.#stamps.delete(folder);
      this.entries.delete(folder);
    }
    for (const listing of look.listings) {
      const { folder } = listing;
      await walk.pace();
      this.#stamps.set(folder, listing.fingerprint);
      const listed = this.#listed(folder);
      if (this.#registry && !listed) this.entries.delete(folder);
      else {
        const context = { root: this.path, previous: this.entries.get(folder), isLate: this.#hasLoaded };
        this.entries.set(
          folder,
          await loadEntry(listing, walk.pace, { listed, saveSnapshot: keep }, context),
        );
      }
    }
    this.#problems = [...this.#problems.filter(({ file }) => !this.covers(look, file)), ...look.problems];
    this.#hasLoaded = true;
  }

  #readRegistry(stamp: string): void {
    const read = stamp ? readRegistryFile(this.path) : undefined;
    // A file that breaks keeps its last list. With none, nothing loads, since it is there to hold skills back.
    this.#registry = read && { problems: read.problems, entries: read.entries ?? this.#registry?.entries };
    this.#registryStamp = stamp;
  }

  #listed(folder: string): RegistryFileEntry | undefined {
    const entries = this.#registry?.entries;
    if (!entries) return undefined;
    // A listed folder may hold a skill's versions; a skill inside a skill needs an entry of its own.
    const above = upTo(folder, this.path).find((up) => entries.has(up));
    if (above === undefined || (above !== folder && this.#stamps.has(above))) return undefined;
    const listed = entries.get(above)?.listed;
    if (above === folder || !listed) return listed;
    return { routingKeywords: listed.routingKeywords };
  }

  goneIn(look: Look): string[] {
    const found = new Set(look.listings.map(({ folder }) => folder));
    return [...this.#stamps.keys()].filter((folder) => !found.has(folder) && this.covers(look, folder));
  }

  covers({ scopes }: Look, path: string): boolean {
    for (let end = path.length; end > this.path.length; end = path.lastIndexOf(sep, end - 1))
      if (scopes.has(path.slice(0, end))) return true;
    return scopes.has(this.path);
  }
}

/** What came of loading one folder. */
export interface FolderEntry {
  readonly root: string;
  readonly folder: string;
  readonly loaded: LoadResult;
  /** What the folder served before it stopped loading. */
  readonly lastGood?: Skill;
  /** It appeared while the service ran and has never loaded, so it may be a folder that is still being written. */
  readonly isNewcomer: boolean;
  readonly listed?: RegistryFileEntry;
  /** Absent if the files were so fresh that a second write could have left their times and sizes the same. */
  readonly stamp?: string;
}

/** The coarsest clock among common file systems. */
const FILE_CLOCK_MS = 2000;

/** Keeps the previous skill, the very object, if the folder still gives the same. */
export async function loadEntry(
  listing: Listing,
  pace: Yielder,
  options: LoadOptions,
  { root, previous, isLate }: { root: string; previous: FolderEntry | undefined; isLate: boolean },
): Promise<FolderEntry> {
  const { listed } = options;
  const isListedAlike = isDeepStrictEqual(previous?.listed, listed);
  if (previous?.stamp === listing.fingerprint && isListedAlike) return previous;
  const stamp = Date.now() - listing.changedAtMs > FILE_CLOCK_MS ? listing.fingerprint : undefined;
  const good = previous?.loaded.skill ?? previous?.lastGood;
  let loaded = await loadListing(listing, pace, options);
  const { skill } = loaded;
  if (skill && good && isListedAlike && isSame(skill, good))
    loaded = { skill: good, problems: good.warnings };
  else if (skill && good && lostItsWork(skill, good)) loaded = refusal(skill);
  const isNewcomer = !loaded.skill && !good && (previous?.isNewcomer ?? isLate);
  return {
    root,
    folder: listing.folder,
    loaded,
    lastGood: loaded.skill ? undefined : good,
    isNewcomer,
    listed,
    stamp,
  };
}

function isSame(skill: Skill, other: Skill): boolean {
  return skill.digest === other.digest && skill.warnings.length === other.warnings.length;
}

/** With its handler deleted, a manifest still loads: as a skill that a model would make up answers for. */
function lostItsWork({ implementation, description }: Skill, before: Skill): boolean {
  const isBare = implementation.kind === 'model' && implementation.instructions === description;
  return isBare && before.implementation.kind !== 'model';
}

function refusal({ id, version, source }: Skill): LoadResult {
  const message = 'its code or steps are gone; put them back, or add prompt.md to hand the work to a model';
  const file = join(source.folder, source.manifest);
  return { id, version, problems: [{ severity: 'error', file, line: 1, message, skill: id, version }] };
}

/** One look at a part of a root, by names and sizes only. */
export interface Survey {
  listings: Listing[];
  /** About what lies between the skills. */
  problems: Problem[];
}

/** Finds the skills at and below `scopes`, which lie in `root`. No link but the root itself is followed. */
export async function survey(root: string, scopes: Iterable<string>, walk: WalkOptions): Promise<Survey> {
  const found: Survey = { listings: [], problems: [] };
  const warn = (file: string, message: string): void =>
    void found.problems.push({ severity: 'warning', file, message });

  const visit = async (folder: string, depth: number): Promise<void> => {
    await walk.pace();
    if (depth > FOLDER_LIMITS.depth)
      return warn(folder, `folders more than ${FOLDER_LIMITS.depth} deep are not searched`);
    if (walk.enter?.(folder) === false) return;
    try {
      const entries = readFolderEntries(folder);
      if (folder !== root && isExcludedFolder(entries)) return;
      if (isSkillFolder(entries)) {
        const listing = await listSkillFolder(folder, walk, entries);
        found.listings.push(listing);
        for (const nested of listing.nested) await visit(nested, depth + 1);
        return;
      }
      for (const entry of entries) {
        if (entry.isDirectory()) await visit(join(folder, entry.name), depth + 1);
        else if (entry.isSymbolicLink()) visitLink(join(folder, entry.name));
      }
    } catch (thrown) {
      if (!isNotFoundError(thrown)) warn(folder, `cannot be read (${errnoCode(thrown)})`);
      else if (folder === root) warn(folder, 'there is no such folder');
    }
  };
  const visitLink = (link: string): void => {
    if (hidesSkills(link, root))
      warn(link, 'links are not followed; give the folder that it leads to as a skills root');
  };

  for (const scope of scopes) {
    const kind = scope === root ? 'folder' : kindOf(scope);
    if (kind === 'folder') await visit(scope, 0);
    else if (kind === 'link') visitLink(scope);
  }
  return found;
}

function kindOf(path: string): 'folder' | 'link' | undefined {
  try {
    const stats = lstatSync(path);
    return stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : undefined;
  } catch {
    return undefined;
  }
}

/** A link that dangles, or leads to a place that is scanned anyway, costs nobody a skill. */
function hidesSkills(link: string, root: string): boolean {
  try {
    if (isWithin(realpathSync(link), realpathSync(root))) return false;
    return DEFINING_FILES.some((name) => link.endsWith(`/${name}`)) || statSync(link).isDirectory();
  } catch {
    return false;
  }
}

/** `path`, then each folder above it, up to `root`. */
export function upTo(path: string, root: string): string[] {
  return path.length > root.length ? [path, ...upTo(dirname(path), root)] : [path];
}
