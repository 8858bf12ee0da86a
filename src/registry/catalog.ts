import type { Caller } from '../core/caller.ts';
import type { Problem } from '../core/problem.ts';
import type { Skill } from '../skill/definition.ts';
import { isRevoked, type Entry } from './choice.ts';
import { findDrift } from './drift.ts';
import { folderEntries, withStored, type Entries } from './entries.ts';
import type { Findings } from './folders/findings.ts';
import { Linker } from './linker.ts';
import type { Lock, RolloutState, VersionId, VersionRecord } from './rollout-state.ts';
import { lockedScope, openScope } from './scope.ts';
import { ScopedView } from './scoped-view.ts';
import type { CatalogView } from './view.ts';

/** All versions and all decisions about them, at one moment. It never changes; a new one takes its place. */
export class Catalog {
  readonly found: Findings;
  readonly state: RolloutState;
  /** What callers without pins see. */
  readonly view: ScopedView;
  readonly #inFolders: Entries;
  readonly #entries: Entries;
  readonly #records: ReadonlyMap<string, VersionRecord>;
  readonly #linker: Linker;
  readonly #agentViews = new Map<string, CatalogView>();
  #problems: readonly Problem[] | undefined;

  constructor(found: Findings, state: RolloutState, earlier?: Catalog) {
    this.found = found;
    this.state = state;
    this.#linker = earlier ? earlier.#linker : new Linker();
    this.#inFolders = earlier?.found === found ? earlier.#inFolders : folderEntries(found);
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
      ...this.found.problems,
      ...this.workflows.flatMap((skill) => this.view.link(skill).problems),
      ...this.state.problems,
      ...findDrift(this.found, this.state),
    ]);
  }

  /** The catalog that would follow from other folders or decisions. */
  with({ found = this.found, state = this.state }: { found?: Findings; state?: RolloutState }): Catalog {
    return new Catalog(found, state, this);
  }

  entries(id: string): readonly Entry[] {
    return this.#entries.of(id);
  }

  entry(id: string, version: string): Entry | undefined {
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
    const entryOf = (locked: VersionId): Entry => {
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
