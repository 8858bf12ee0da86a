import { basename, dirname, sep } from 'node:path';
import type { Problem } from '../../core/problem.ts';
import { DEFINING_FILES } from '../../skill/folder/layout.ts';
import type { Walk } from '../../skill/folder/listing.ts';
import type { Listed } from '../../skill/identity.ts';
import type { LoadOptions } from '../../skill/load.ts';
import { loadEntry, type Entry } from './entry.ts';
import { upTo } from './paths.ts';
import { readRegistryFile, REGISTRY_FILE, registryStamp, type RegistryFile } from './registry-file.ts';
import { survey, type Survey } from './survey.ts';

/** What some parts of a root held at one moment. */
export interface Look extends Survey {
  scopes: ReadonlySet<string>;
  registryStamp: string;
}

/** One skills root: what was last loaded from each of its folders. */
export class Root {
  readonly path: string;
  readonly entries = new Map<string, Entry>();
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

  async look(wanted: ReadonlySet<string>, walk: Walk): Promise<Look> {
    const stamp = registryStamp(this.path);
    const outermost = [...wanted].filter(
      (scope) => upTo(scope, this.path).filter((up) => wanted.has(up)).length === 1,
    );
    const scopes = new Set(stamp === this.#registryStamp ? outermost : [this.path]);
    return { ...(await survey(this.path, scopes, walk)), scopes, registryStamp: stamp };
  }

  /** The paths at which a look differs from what is loaded. */
  changesIn(look: Look): string[] {
    const changed = look.listings.filter(({ folder, stamp }) => this.#stamps.get(folder) !== stamp);
    const [before, now] = [this.#problems.filter(({ file }) => this.covers(look, file)), look.problems].map(
      (problems) => new Set(problems.map(({ file }) => file)),
    ) as [Set<string>, Set<string>];
    const noticed = [...before, ...now].filter((file) => before.has(file) !== now.has(file));
    const registry = look.registryStamp === this.#registryStamp ? [] : [this.path];
    return [...changed.map(({ folder }) => folder), ...this.goneIn(look), ...noticed, ...registry];
  }

  async load(look: Look, walk: Walk, keep: LoadOptions['keep']): Promise<void> {
    if (look.registryStamp !== this.#registryStamp) this.#readRegistry(look.registryStamp);
    for (const folder of this.goneIn(look)) {
      this.#stamps.delete(folder);
      this.entries.delete(folder);
    }
    for (const listing of look.listings) {
      const { folder } = listing;
      await walk.pace();
      this.#stamps.set(folder, listing.stamp);
      const listed = this.#listed(folder);
      if (this.#registry && !listed) this.entries.delete(folder);
      else {
        const context = { root: this.path, previous: this.entries.get(folder), isLate: this.#hasLoaded };
        this.entries.set(folder, await loadEntry(listing, walk.pace, { listed, keep }, context));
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

  #listed(folder: string): Listed | undefined {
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
