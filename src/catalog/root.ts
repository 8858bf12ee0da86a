import { lstatSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Problem } from '../core/errors.ts';
import { isWithin } from '../core/files.ts';
import {
  DEFINING_FILES,
  errnoCode,
  isExcludedFolder,
  isNotFoundError,
  isSkillFolder,
  listSkillFolder,
  readFolderEntries,
  type Listing,
  type WalkOptions,
} from '../skill/folder.ts';
import type { RegistryFileEntry } from '../skill/identity.ts';
import { listIncludable, type Includable } from '../skill/include.ts';
import { loadListing, type LoadOptions, type LoadResult } from '../skill/load.ts';
import type { Skill } from '../skill/skill.ts';
import type { CheckEdits, Edit } from './edits.ts';
import { FOLDER_LIMITS } from './limits.ts';
import {
  readRegistryFile,
  REGISTRY_FILE,
  registryFileFingerprint,
  type RegistryFile,
} from './registry-file.ts';

/** The skill folders found in some subtrees of a root. A scan reads file metadata only. */
export interface Scan {
  subtrees: ReadonlySet<string>;
  listings: Listing[];
  /** The folders that those skills include, by path. Loading adds those that were not known before. */
  included: Map<string, Includable>;
  walk: WalkOptions;
  /** Problems outside any skill's folder. */
  problems: Problem[];
  registryFingerprint: string;
}

/** The result of loading one skill folder. */
export interface FolderEntry {
  readonly root: string;
  readonly folder: string;
  readonly loaded: LoadResult;
  /** The skill that the folder served before it stopped loading. */
  readonly lastGood?: Skill;
  /** The folder appeared after startup and has never loaded, so it may still be incomplete. */
  readonly isNew: boolean;
  readonly listed?: RegistryFileEntry;
  /** Undefined if the files were so recent that another write could leave their times and sizes unchanged. */
  readonly fingerprint?: string;
}

/** The coarsest timestamp resolution of common file systems. */
const TIMESTAMP_RESOLUTION_MS = 2000;
const MAX_MISSING_REPORTED = 50;

/** One skills root, with the most recent load result of each of its skill folders. */
export class Root {
  readonly path: string;
  readonly entries = new Map<string, FolderEntry>();
  /** Has every skill folder, including those that `registry.json` does not list. */
  readonly #fingerprints = new Map<string, string>();
  /** The folders that each skill folder includes, or tries to. Skills that include none are left out. */
  readonly #includes = new Map<string, string[]>();
  #scanProblems: Problem[] = [];
  #registry: RegistryFile | undefined;
  #registryFingerprint = '';
  #hasLoaded = false;

  constructor(path: string) {
    this.path = path;
  }

  get problems(): Problem[] {
    const listedFolders = this.#registry?.entries;
    const withSkills = new Set(
      listedFolders && [...this.entries.keys()].flatMap((folder) => ancestors(folder, this.path)),
    );
    const missing = [...(listedFolders ?? [])]
      .filter(([folder]) => !withSkills.has(folder))
      .slice(0, MAX_MISSING_REPORTED)
      .map(([folder, { listed, location }]): Problem => {
        const message = `there is no skill in ${folder}`;
        return { severity: 'error', file: location.file, line: location.line, message, skill: listed.id };
      });
    return [...this.#scanProblems, ...(this.#registry?.problems ?? []), ...missing];
  }

  /** Scans the subtrees and the skills that include them, or the whole root if `registry.json` has changed. */
  async scan(walk: WalkOptions, changed: ReadonlySet<string> = new Set([this.path])): Promise<Scan> {
    const requested = changed.has(this.path)
      ? changed
      : new Set([...changed, ...this.#usersOf([...changed])]);
    const registryFingerprint = registryFileFingerprint(this.path);
    const outermost = [...requested].filter(
      (subtree) => ancestors(subtree, this.path).filter((folder) => requested.has(folder)).length === 1,
    );
    const subtrees = new Set(registryFingerprint === this.#registryFingerprint ? outermost : [this.path]);
    const found = await findSkillFolders(this.path, subtrees, walk);
    const scan: Scan = { ...found, subtrees, registryFingerprint, included: new Map(), walk };
    for (const { folder } of scan.listings)
      for (const path of this.#includes.get(folder) ?? []) await this.#listIncludable(scan, path);
    return scan;
  }

  /** Brings `entries` up to date with a scan. Unchanged folders are not read again. */
  async load(scan: Scan, options: LoadOptions, checkEdits?: CheckEdits): Promise<void> {
    if (scan.registryFingerprint !== this.#registryFingerprint) this.#readRegistry(scan.registryFingerprint);
    for (const folder of this.removedFolders(scan)) {
      this.#fingerprints.delete(folder);
      this.#includes.delete(folder);
      this.entries.delete(folder);
    }
    const edited = new Map<FolderEntry, Edit>();
    for (const listing of scan.listings) {
      const { folder } = listing;
      await scan.walk.yieldIfDue();
      const listed = this.#registryEntryFor(folder);
      if (this.#registry && !listed) this.entries.delete(folder);
      else {
        const previous = servedBy(this.entries.get(folder));
        const entry = await this.#loadFolder(listing, scan, { ...options, listed });
        const { skill } = entry.loaded;
        if (checkEdits && skill && skill.digest !== previous?.digest) edited.set(entry, { skill, previous });
        else this.entries.set(folder, entry);
      }
      this.#fingerprints.set(folder, this.#fingerprintOf(listing, scan));
    }
    const rejected = edited.size > 0 ? await checkEdits?.([...edited.values()]) : undefined;
    for (const [entry, { skill }] of edited) {
      const { id, version } = skill;
      const problems = rejected?.get(skill);
      this.entries.set(entry.folder, problems ? this.#failed(entry, { id, version, problems }) : entry);
    }
    const elsewhere = this.#scanProblems.filter(({ file }) => !this.covers(scan, file));
    this.#scanProblems = [...elsewhere, ...scan.problems];
    this.#hasLoaded = true;
  }

  /** The smallest subtree to scan again after a change at `path`. */
  subtreeFor(path: string): string {
    const name = basename(path);
    const start =
      path !== this.path && (DEFINING_FILES.includes(name) || name === REGISTRY_FILE) ? dirname(path) : path;
    return ancestors(start, this.path).findLast((folder) => this.#fingerprints.has(folder)) ?? start;
  }

  /** The paths at which a scan differs from what is loaded. */
  changedPaths(scan: Scan): string[] {
    const edited = scan.listings.filter(
      (listing) => this.#fingerprints.get(listing.folder) !== this.#fingerprintOf(listing, scan),
    );
    const before = new Set(
      this.#scanProblems.map(({ file }) => file).filter((file) => this.covers(scan, file)),
    );
    const now = new Set(scan.problems.map(({ file }) => file));
    return [
      ...edited.map(({ folder }) => folder),
      ...this.removedFolders(scan),
      ...[...before, ...now].filter((file) => before.has(file) !== now.has(file)),
      ...(scan.registryFingerprint === this.#registryFingerprint ? [] : [this.path]),
    ];
  }

  removedFolders(scan: Scan): string[] {
    const found = new Set(scan.listings.map(({ folder }) => folder));
    return [...this.#fingerprints.keys()].filter((folder) => !found.has(folder) && this.covers(scan, folder));
  }

  /** Whether `path` is in one of the scanned subtrees. */
  covers({ subtrees }: Scan, path: string): boolean {
    for (let end = path.length; end > this.path.length; end = path.lastIndexOf(sep, end - 1))
      if (subtrees.has(path.slice(0, end))) return true;
    return subtrees.has(this.path);
  }

  /** Reuses the previous `Skill` object if the folder's files are the same. */
  async #loadFolder(listing: Listing, scan: Scan, options: LoadOptions): Promise<FolderEntry> {
    const { folder } = listing;
    const { listed } = options;
    const previous = this.entries.get(folder);
    const hasSameRegistryEntry = isDeepStrictEqual(previous?.listed, listed);
    if (previous?.fingerprint === this.#fingerprintOf(listing, scan) && hasSameRegistryEntry) return previous;

    const includes: string[] = [];
    const startedAtMs = Date.now();
    let { changedAtMs } = listing;
    const listAndRecord = async (path: string): Promise<Includable> => {
      const found = await this.#listIncludable(scan, path);
      includes.push(path);
      if (typeof found === 'object') changedAtMs = Math.max(changedAtMs, found.changedAtMs);
      return found;
    };
    const loaded = await loadListing(listing, scan.walk.yieldIfDue, {
      ...options,
      listIncludable: listAndRecord,
    });
    if (includes.length > 0) this.#includes.set(folder, includes);
    else this.#includes.delete(folder);

    const isFingerprintReliable = startedAtMs - changedAtMs > TIMESTAMP_RESOLUTION_MS;
    const fingerprint = isFingerprintReliable ? this.#fingerprintOf(listing, scan) : undefined;
    const entry = { root: this.path, folder, loaded, isNew: false, listed, fingerprint };
    if (!loaded.skill) return this.#failed(entry, loaded);
    const lastGood = servedBy(previous);
    return lastGood && hasSameRegistryEntry && isUnchanged(loaded.skill, lastGood)
      ? { ...entry, loaded: { skill: lastGood, problems: lastGood.warnings } }
      : entry;
  }

  /** The entry of a folder that does not load. It keeps the skill that the folder serves now. */
  #failed(entry: FolderEntry, loaded: LoadResult): FolderEntry {
    const previous = this.entries.get(entry.folder);
    const lastGood = servedBy(previous);
    return { ...entry, loaded, lastGood, isNew: !lastGood && (previous?.isNew ?? this.#hasLoaded) };
  }

  async #listIncludable({ included, walk }: Scan, path: string): Promise<Includable> {
    const found = included.get(path) ?? (await listIncludable(this.path, path, walk));
    included.set(path, found);
    return found;
  }

  #fingerprintOf({ folder, fingerprint }: Listing, { included }: Scan): string {
    const paths = this.#includes.get(folder);
    return paths
      ? [fingerprint, ...paths.map((path) => includedFingerprint(included.get(path)))].join('\0')
      : fingerprint;
  }

  /** The subtrees of the skills that include something in the given subtrees. */
  #usersOf(subtrees: readonly string[]): string[] {
    const isAffected = (path: string): boolean =>
      subtrees.some((subtree) => isWithin(path, subtree) || isWithin(subtree, path));
    const affected = new Set([...new Set([...this.#includes.values()].flat())].filter(isAffected));
    return [...this.#includes]
      .filter(([, paths]) => paths.some((path) => affected.has(path)))
      .map(([folder]) => this.subtreeFor(folder));
  }

  #readRegistry(fingerprint: string): void {
    const file = fingerprint ? readRegistryFile(this.path) : undefined;
    // A broken file keeps its last valid list. If there is none, nothing loads, since the file exists to exclude skills.
    this.#registry = file && { problems: file.problems, entries: file.entries ?? this.#registry?.entries };
    this.#registryFingerprint = fingerprint;
  }

  #registryEntryFor(folder: string): RegistryFileEntry | undefined {
    const entries = this.#registry?.entries;
    if (!entries) return undefined;
    // A listed folder may contain a skill's versions, but a skill nested in another skill needs its own entry.
    const nearest = ancestors(folder, this.path).find((ancestor) => entries.has(ancestor));
    if (nearest === undefined || (nearest !== folder && this.#fingerprints.has(nearest))) return undefined;
    const listed = entries.get(nearest)?.listed;
    if (nearest === folder || !listed) return listed;
    return { routingKeywords: listed.routingKeywords };
  }
}

export function servedBy(entry: FolderEntry | undefined): Skill | undefined {
  return entry?.loaded.skill ?? entry?.lastGood;
}

export function includedFingerprint(folder: Includable | undefined): string | undefined {
  return typeof folder === 'object' ? folder.fingerprint : folder;
}

function isUnchanged(skill: Skill, previous: Skill): boolean {
  return skill.digest === previous.digest && skill.warnings.length === previous.warnings.length;
}

/** `path` and each folder above it, up to and including `root`. */
function ancestors(path: string, root: string): string[] {
  return path.length > root.length ? [path, ...ancestors(dirname(path), root)] : [path];
}

/** Symbolic links are not followed, except when the root itself is one. */
async function findSkillFolders(
  root: string,
  subtrees: Iterable<string>,
  walk: WalkOptions,
): Promise<Pick<Scan, 'listings' | 'problems'>> {
  const listings: Listing[] = [];
  const problems: Problem[] = [];
  const warn = (file: string, message: string): void =>
    void problems.push({ severity: 'warning', file, message });

  const visit = async (folder: string, depth: number): Promise<void> => {
    await walk.yieldIfDue();
    if (depth > FOLDER_LIMITS.depth)
      return warn(folder, `folders more than ${FOLDER_LIMITS.depth} deep are not searched`);
    if (walk.enter?.(folder) === false) return;
    try {
      const entries = readFolderEntries(folder);
      if (folder !== root && isExcludedFolder(entries)) return;
      if (isSkillFolder(entries)) {
        const listing = await listSkillFolder(folder, walk, entries);
        listings.push(listing);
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
    if (mayHideSkills(link, root)) warn(link, 'links are not followed; add its target as a skills root');
  };

  for (const subtree of subtrees) {
    const type = subtree === root ? 'folder' : fileType(subtree);
    if (type === 'folder') await visit(subtree, 0);
    else if (type === 'link') visitLink(subtree);
  }
  return { listings, problems };
}

function fileType(path: string): 'folder' | 'link' | undefined {
  try {
    const stats = lstatSync(path);
    return stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : undefined;
  } catch {
    return undefined;
  }
}

/** No skill is missed if the link is dangling, or its target is scanned anyway. */
function mayHideSkills(link: string, root: string): boolean {
  try {
    if (isWithin(realpathSync(link), realpathSync(root))) return false;
    return DEFINING_FILES.some((name) => link.endsWith(`/${name}`)) || statSync(link).isDirectory();
  } catch {
    return false;
  }
}
