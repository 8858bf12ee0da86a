import type { Caller } from '../core/caller.ts';
import type { Problem } from '../core/problem.ts';
import type { Skill } from '../skill/definition.ts';
import type { Entry } from './choice.ts';
import { findDrift } from './drift.ts';
import { mergeEntries } from './entries.ts';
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
  readonly #byId: ReadonlyMap<string, readonly Entry[]>;
  readonly #records: ReadonlyMap<string, VersionRecord>;
  readonly #linker: Linker;
  readonly #agentViews = new Map<string, CatalogView>();
  #problems: readonly Problem[] | undefined;

  constructor(found: Findings, state: RolloutState, linker = new Linker()) {
    this.found = found;
    this.state = state;
    this.#linker = linker;
    this.#records = new Map(state.versions.map((record) => [`${record.id}@${record.version}`, record]));
    this.#byId = mergeEntries(found, state);
    this.view = new ScopedView(openScope(this.#byId, state.releases), linker);
  }

  /** Every version that loads, internal ones too. */
  get all(): Skill[] {
    return this.#loaded().flatMap((skill) => this.view.link(skill).skill ?? []);
  }

  get problems(): readonly Problem[] {
    return (this.#problems ??= [
      ...this.found.problems,
      ...this.#loaded().flatMap((skill) => this.view.link(skill).problems),
      ...this.state.problems,
      ...findDrift(this.found, this.state),
    ]);
  }

  /** The catalog that would follow from other folders or decisions. */
  with({ found = this.found, state = this.state }: { found?: Findings; state?: RolloutState }): Catalog {
    return new Catalog(found, state, this.#linker);
  }

  entries(id: string): readonly Entry[] {
    return this.#byId.get(id) ?? [];
  }

  entry(id: string, version: string): Entry | undefined {
    return this.entries(id).find((entry) => entry.version === version);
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
    for (const entries of this.#byId.values()) for (const { skill } of entries) if (skill) skills.push(skill);
    return skills;
  }
}
