import { Failure } from '../core/errors.ts';
import { idOf } from '../core/ref.ts';
import type { Skill } from '../skill/definition.ts';
import { sideOf } from './canary.ts';
import { isRevoked, type Choice, type Entry } from './choice.ts';
import { REMEMBERED_REFERENCES } from './limits.ts';
import type { Linked, Linker } from './linker.ts';
import { skillNotFound } from './not-found.ts';
import { Reach } from './reach.ts';
import type { Scope } from './scope.ts';
import type { CatalogView } from './view.ts';

export class ScopedView implements CatalogView {
  readonly #scope: Scope;
  readonly #linker: Linker;
  readonly #reach: Reach;
  readonly #forCaller: (ref: string) => Choice | undefined;
  readonly #forSkill: (ref: string) => Choice | undefined;
  readonly #linked = new Map<Skill, Linked>();
  #skills: readonly Skill[] | undefined;

  constructor(scope: Scope, linker: Linker) {
    this.#scope = scope;
    this.#linker = linker;
    this.#reach = new Reach(scope);
    this.#forCaller = remembering((ref) => this.#visible(scope.forCaller(ref)));
    this.#forSkill = remembering((ref) => scope.forSkill(ref));
  }

  get skills(): readonly Skill[] {
    return (this.#skills ??= this.#scope.ids
      .map((id) => this.#visible(this.#scope.forCaller(id))?.entry)
      .map((entry) => (entry && !isRevoked(entry) ? this.#usable(entry) : undefined))
      .filter((skill) => !!skill));
  }

  /** Caches are keyed by the list's identity, so a view that lists what the last one did takes over its list. */
  inherit(previous: readonly Skill[]): void {
    const { skills } = this;
    if (skills.length === previous.length && skills.every((skill, at) => skill === previous[at]))
      this.#skills = previous;
  }

  resolve(ref: string, sessionId?: string): Skill {
    return this.#runnable(ref, this.#forCaller(ref), sessionId);
  }

  resolveDependency(ref: string, sessionId?: string): Skill {
    return this.#runnable(ref, this.#forSkill(ref), sessionId);
  }

  versions(id: string): readonly Skill[] {
    const versions = this.#versions(id);
    if (versions.length === 0) throw skillNotFound(id, [], this.skills);
    return versions;
  }

  hasEffects(skill: Skill): boolean {
    return this.#reach.traits(skill).effects;
  }

  mayRecord(skill: Skill): boolean {
    return !this.#reach.traits(skill).unrecorded;
  }

  timeoutMs(skill: Skill): number {
    return this.#reach.timeoutMs(skill);
  }

  statusOf({ id, version }: Skill): ReturnType<CatalogView['statusOf']> {
    const record = this.#scope.entries(id).find((entry) => entry.version === version)?.record;
    return { status: record?.status ?? 'active', reason: record?.reason ?? undefined };
  }

  lock(skill: Skill, sessionId?: string): ReturnType<CatalogView['lock']> {
    return this.#reach.lock(skill, (ref) => {
      const choice = this.#forSkill(ref);
      return choice && sideOf(choice, sessionId);
    });
  }

  /** A workflow checked against this view's skills; any other skill as it is. */
  link(skill: Skill): Linked {
    if (skill.implementation.kind !== 'workflow') return { skill, problems: [] };
    const linked =
      this.#linked.get(skill) ?? this.#linker.link(skill, (ref) => this.#forSkill(ref)?.entry.skill);
    this.#linked.set(skill, linked);
    return linked;
  }

  #runnable(ref: string, choice: Choice | undefined, sessionId: string | undefined): Skill {
    if (!choice) throw skillNotFound(ref, this.#versions(idOf(ref)), this.skills);
    const entry = sideOf(choice, sessionId);
    const skill = isRevoked(entry) ? undefined : this.#usable(entry);
    if (skill) return skill;
    const name = entry.version === undefined ? `A version of ${entry.id}` : `${entry.id}@${entry.version}`;
    const reason = entry.record?.reason;
    const cause = isRevoked(entry)
      ? `was revoked${reason ? `: ${reason}` : '.'}`
      : 'does not load; /v1/problems tells the operator why.';
    throw new Failure('UNAVAILABLE', `${name} ${cause}`);
  }

  #usable({ skill }: Entry): Skill | undefined {
    return skill?.implementation.kind === 'workflow' ? this.link(skill).skill : skill;
  }

  #visible(choice: Choice | undefined): Choice | undefined {
    if (!choice || choice.entry.skill?.internal) return undefined;
    return choice.canary?.entry.skill?.internal ? { entry: choice.entry } : choice;
  }

  #versions(id: string): Skill[] {
    const skills = this.#scope.entries(id).map((entry) => this.#usable(entry));
    return skills.filter((skill): skill is Skill => !!skill && !skill.internal);
  }
}

/** A plain map that starts over when full: on the hot path, keeping an LRU's order costs more than it saves. */
function remembering(find: (ref: string) => Choice | undefined): typeof find {
  const known = new Map<string, Choice>();
  return (ref) => {
    const remembered = known.get(ref);
    if (remembered) return remembered;
    const choice = find(ref);
    if (known.size >= REMEMBERED_REFERENCES) known.clear();
    if (choice) known.set(ref, choice);
    return choice;
  };
}
