import { join } from 'node:path';
import type { Caller } from '../core/call.ts';
import type { Problem } from '../core/errors.ts';
import type { Skill } from '../skill/skill.ts';
import type { FolderSkills } from './assemble.ts';
import { Linker } from './call-graph.ts';
import {
  versionKey,
  versionsOf,
  type Lock,
  type ReleaseState,
  type VersionId,
  type VersionRecord,
} from './release-state.ts';
import {
  fullScope,
  indexFolders,
  isRevoked,
  lockedScope,
  overlayStored,
  type VersionEntry,
  type VersionIndex,
} from './resolve.ts';
import { ScopedView, type CatalogView } from './view.ts';

/** All skill versions and their release state at one point in time. It is immutable: a change creates a new one. */
export class Catalog {
  readonly folders: FolderSkills;
  readonly state: ReleaseState;
  /** The view of callers that have no pins. */
  readonly view: ScopedView;
  readonly #folderIndex: VersionIndex;
  readonly #index: VersionIndex;
  readonly #records: ReadonlyMap<string, VersionRecord>;
  readonly #linker: Linker;
  readonly #agentViews = new Map<string, CatalogView>();
  #problems: readonly Problem[] | undefined;

  constructor(folders: FolderSkills, state: ReleaseState, previous?: Catalog) {
    this.folders = folders;
    this.state = state;
    this.#linker = previous ? previous.#linker : new Linker();
    this.#folderIndex = previous?.folders === folders ? previous.#folderIndex : indexFolders(folders);
    this.#records = new Map(state.versions.map((record) => [`${record.id}@${record.version}`, record]));
    this.#index = overlayStored(this.#folderIndex, state);
    this.view = new ScopedView(fullScope(this.#index, state.releases), this.#linker);
  }

  /** Every version that loads, including internal ones. */
  get all(): Skill[] {
    return this.#parsedSkills().flatMap((skill) => this.view.link(skill).skill ?? []);
  }

  /** Every version that must be linked to the skills it calls, whether or not that succeeds. */
  get workflows(): Skill[] {
    return this.#parsedSkills().filter(({ kind }) => !!kind.link);
  }

  get problems(): readonly Problem[] {
    return (this.#problems ??= [
      ...this.folders.problems,
      ...this.workflows.flatMap((skill) => this.view.link(skill).problems),
      ...this.state.problems,
      ...findDrift(this.folders, this.state),
    ]);
  }

  /** Returns a new catalog with different folders or release state. */
  with({ folders = this.folders, state = this.state }: Partial<Pick<Catalog, 'folders' | 'state'>>): Catalog {
    return new Catalog(folders, state, this);
  }

  entries(id: string): readonly VersionEntry[] {
    return this.#index.entries(id);
  }

  entry(id: string, version: string): VersionEntry | undefined {
    return this.entries(id).find((entry) => entry.version === version);
  }

  /** Returns the version unless it is missing, revoked or does not load. */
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

  /** A view of stored versions only, so changes to the skill folders do not affect it. */
  lockedView(locks: readonly Lock[], stored = this.state.stored): ScopedView {
    const entryOf = (locked: VersionId): VersionEntry => {
      const { id, version } = locked;
      return { id, version, record: this.#records.get(`${id}@${version}`), skill: stored(locked) };
    };
    return new ScopedView(lockedScope(locks, entryOf), this.#linker);
  }

  #parsedSkills(): Skill[] {
    const skills: Skill[] = [];
    for (const id of this.#index.ids) for (const { skill } of this.entries(id)) if (skill) skills.push(skill);
    return skills;
  }
}

/** A stored version, and what depends on it. */
interface VersionUsage {
  version: VersionId;
  isPublished: boolean;
  isInRelease: boolean;
  agents: Set<string>;
}

/** Warns where a folder no longer matches the files that were published, pinned or released. */
function findDrift(folders: FolderSkills, state: ReleaseState): Problem[] {
  const usages = findUsages(state);
  if (usages.length === 0) return [];
  const ids = new Set(usages.map(({ version }) => version.id));
  const inFolders = new Map(
    folders.skills.filter(({ id }) => ids.has(id)).map((skill) => [`${skill.id}@${skill.version}`, skill]),
  );
  return usages.flatMap((usage) => {
    const { id, version, digest } = usage.version;
    const inFolder = inFolders.get(`${id}@${version}`);
    const message = inFolder?.digest === digest ? undefined : describeDrift(usage, inFolder);
    const source = (inFolder ?? state.stored(usage.version))?.source;
    if (!message || !source) return [];
    const file = join(source.folder, source.manifest);
    return [{ severity: 'warning', file, message: `${id}@${version} ${message}`, skill: id, version }];
  });
}

function findUsages({ versions, releases, agents }: ReleaseState): VersionUsage[] {
  const usages = new Map<string, VersionUsage>();
  const usageOf = (version: VersionId): VersionUsage => {
    const key = versionKey(version);
    const usage = usages.get(key) ?? { version, isPublished: false, isInRelease: false, agents: new Set() };
    usages.set(key, usage);
    return usage;
  };
  for (const record of versions) {
    const release = releases.get(record.id);
    if (record.origin === 'published') usageOf(record).isPublished = true;
    else if (release && versionsOf(release).includes(record.version)) usageOf(record).isInRelease = true;
  }
  for (const [name, pins] of agents)
    for (const version of pins.flatMap(({ lock }) => lock)) usageOf(version).agents.add(name);
  return [...usages.values()];
}

function describeDrift(usage: VersionUsage, inFolder: Skill | undefined): string | undefined {
  const { isPublished, isInRelease, agents } = usage;
  if (isPublished)
    return (
      inFolder && 'is published with different files, so this folder is not served. Give it a new version.'
    );
  const sentences = [
    inFolder ? 'was edited in place.' : 'is no longer in its folder.',
    agents.size > 0 &&
      `The pinned files are still served to the agent${agents.size > 1 ? 's' : ''} ${[...agents].join(', ')}.`,
    isInRelease &&
      (inFolder ? 'Its release serves the edited files.' : 'Its release is served from the stored copy.'),
  ];
  return sentences.filter(Boolean).join(' ');
}
