import { join } from 'node:path';
import type { Caller } from '../core/call.ts';
import type { Problem } from '../core/errors.ts';
import type { Skill } from '../skill/skill.ts';
import type { FolderSkills } from './assemble.ts';
import { Linker } from './call-graph.ts';
import {
  type Lock,
  type ReleaseState,
  type VersionId,
  versionKey,
  type VersionRecord,
  versionsOf,
} from './release-state.ts';
import {
  folderEntries,
  isRevoked,
  lockedScope,
  openScope,
  type VersionEntry,
  type VersionIndex,
  withStored,
} from './resolve.ts';
import { type CatalogView, ScopedView } from './view.ts';

/** All versions and all decisions about them, at one moment. It never changes; a new one takes its place. */
export class Catalog {
  readonly folders: FolderSkills;
  readonly state: ReleaseState;
  /** What callers without pins see. */
  readonly view: ScopedView;
  readonly #inFolders: VersionIndex;
  readonly #entries: VersionIndex;
  readonly #records: ReadonlyMap<string, VersionRecord>;
  readonly #linker: Linker;
  readonly #agentViews = new Map<string, CatalogView>();
  #problems: readonly Problem[] | undefined;

  constructor(found: FolderSkills, state: ReleaseState, earlier?: Catalog) {
    this.folders = found;
    this.state = state;
    this.#linker = earlier ? earlier.#linker : new Linker();
    this.#inFolders = earlier?.folders === found ? earlier.#inFolders : folderEntries(found);
    this.#records = new Map(state.versions.map((record) => [`${record.id}@${record.version}`, record]));
    this.#entries = withStored(this.#inFolders, state);
    this.view = new ScopedView(openScope(this.#entries, state.releases), this.#linker);
  }

  /** Every version that loads, internal ones too. */
  get all(): Skill[] {
    return this.#loaded().flatMap((skill) => this.view.link(skill).skill ?? []);
  }

  /** Every workflow version that was read, whether or not it fits its steps. */
  get workflows(): Skill[] {
    return this.#loaded().filter(({ implementation }) => implementation.kind === 'workflow');
  }

  get problems(): readonly Problem[] {
    return (this.#problems ??= [
      ...this.folders.problems,
      ...this.workflows.flatMap((skill) => this.view.link(skill).problems),
      ...this.state.problems,
      ...findDrift(this.folders, this.state),
    ]);
  }

  /** The catalog that would follow from other folders or decisions. */
  with({
    found = this.folders,
    state = this.state,
  }: {
    found?: FolderSkills;
    state?: ReleaseState;
  }): Catalog {
    return new Catalog(found, state, this);
  }

  entries(id: string): readonly VersionEntry[] {
    return this.#entries.of(id);
  }

  entry(id: string, version: string): VersionEntry | undefined {
    return this.entries(id).find((entry) => entry.version === version);
  }

  /** The version, unless it is gone, revoked or does not load. */
  runnable(id: string, version: string): Skill | undefined {
    const entry = this.entry(id, version);
    return entry?.skill && !isRevoked(entry) ? this.view.link(entry.skill).skill : undefined;
  }

  viewFor({ agent }: Caller): CatalogView {
    if (agent === undefined) return this.view;
    let view = this.#agentViews.get(agent);
    if (!view) {
      view = this.lockedView(this.state.agents.get(agent)?.map(({ lock }) => lock) ?? []);
      this.#agentViews.set(agent, view);
    }
    return view;
  }

  /** It runs the stored copies, so nothing that happens to a folder reaches it. */
  lockedView(locks: readonly Lock[], stored = this.state.stored): ScopedView {
    const entryOf = (locked: VersionId): VersionEntry => {
      const { id, version } = locked;
      return { id, version, record: this.#records.get(`${id}@${version}`), skill: stored(locked) };
    };
    return new ScopedView(lockedScope(locks, entryOf), this.#linker);
  }

  #loaded(): Skill[] {
    const skills: Skill[] = [];
    for (const id of this.#entries.ids)
      for (const { skill } of this.entries(id)) if (skill) skills.push(skill);
    return skills;
  }
}

/** Where the folders no longer hold the bytes that were published, pinned or released. */
export function findDrift(found: FolderSkills, state: ReleaseState): Problem[] {
  const holders = findHolders(state);
  if (holders.size === 0) return [];
  const ids = new Set([...holders.values()].map(({ held }) => held.id));
  const inFolders = new Map(
    found.skills.filter(({ id }) => ids.has(id)).map((skill) => [`${skill.id}@${skill.version}`, skill]),
  );
  return [...holders.values()].flatMap((holding) => {
    const { id, version, digest } = holding.held;
    const [inFolder, stored] = [inFolders.get(`${id}@${version}`), state.stored(holding.held)];
    const message = inFolder?.digest === digest ? undefined : describe(holding, inFolder);
    const source = (inFolder ?? stored)?.source;
    if (!message || !source) return [];
    const file = join(source.folder, source.manifest);
    return [{ severity: 'warning', file, message: `${id}@${version} ${message}`, skill: id, version }];
  });
}

interface Holding {
  held: VersionId;
  by: Set<'publishing' | 'release'>;
  agents: Set<string>;
}

function findHolders({ versions, releases, agents }: ReleaseState): Map<string, Holding> {
  const holders = new Map<string, Holding>();
  const holding = (held: VersionId): Holding => {
    const known = holders.get(versionKey(held)) ?? { held, by: new Set(), agents: new Set() };
    holders.set(versionKey(held), known);
    return known;
  };
  for (const record of versions) {
    const release = releases.get(record.id);
    if (record.origin === 'published') holding(record).by.add('publishing');
    else if (release && versionsOf(release).includes(record.version)) holding(record).by.add('release');
  }
  for (const [name, pins] of agents)
    for (const held of pins.flatMap(({ lock }) => lock)) holding(held).agents.add(name);
  return holders;
}

function describe({ by, agents }: Holding, inFolder: Skill | undefined): string | undefined {
  if (by.has('publishing'))
    return inFolder && 'is published with other bytes, so this folder is not served. Give it a new version.';
  const change = inFolder ? 'was edited in place' : 'is no longer in its folder';
  const effects = [
    agents.size > 0 &&
      `The pinned bytes still serve the agent${agents.size > 1 ? 's' : ''} ${[...agents].join(', ')}.`,
    by.has('release') &&
      (inFolder ? 'Its release serves the edit.' : 'Its release is served from the stored copy.'),
  ];
  return [`${change}.`, ...effects.filter(Boolean)].join(' ');
}
