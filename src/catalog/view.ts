import { distance } from 'fastest-levenshtein';
import { Failure } from '../core/errors.ts';
import { idOf } from '../core/ref.ts';
import type { Skill } from '../skill/skill.ts';
import { CallGraph, type Linked, type Linker } from './call-graph.ts';
import { MAX_SUGGESTIONS, REMEMBERED_REFERENCES, SUGGEST_AMONG } from './limits.ts';
import type { Lock, VersionStatus } from './release-state.ts';
import {
  isRevoked,
  parseReference,
  type Resolution,
  type Scope,
  sideOf,
  type VersionEntry,
} from './resolve.ts';

/** The skills as one caller sees them at one moment. It never changes, so it can key a cache. */
export interface CatalogView {
  /** What a bare id means, for each skill that the caller may see, sorted by id. */
  readonly skills: readonly Skill[];
  /** Throws `SKILL_NOT_FOUND` or `UNAVAILABLE`. A session id keeps a caller on one side of a canary. */
  resolve(ref: string, sessionId?: string): Skill;
  /** The same for a reference that one skill makes to another, which may be internal. */
  resolveDependency(ref: string, sessionId?: string): Skill;
  /** Highest first. Throws `SKILL_NOT_FOUND`. */
  versions(id: string): readonly Skill[];
  /** Whether it, or any skill that it can reach, has a grant with which to change something. */
  hasEffects(skill: Skill): boolean;
  /** False if it, or a skill that it can hand its input to, has `record: false`. */
  mayRecord(skill: Skill): boolean;
  /** The manifest's timeout, or its kind's default: for a workflow, the sum of its steps'. */
  timeoutMs(skill: Skill): number;
  /** Whether an operator has deprecated or revoked the version, and why. */
  statusOf(skill: Skill): { status: VersionStatus; reason?: string };
  /** Fixes the skill, and all that it can call from here, to digests. */
  lock(skill: Skill, sessionId?: string): { lock: Lock; skills: Skill[] };
}

/** Keeps a version, with its sub-skills, for work that runs later or on another replica. */
export interface VersionRetainer {
  /** Stores the bytes, once, and gives the text that `restore` takes. */
  retain(catalog: CatalogView, skill: Skill, sessionId?: string): Promise<string>;
  /** Throws `UNAVAILABLE` if the version was revoked or no longer loads. */
  restore(retained: string): Promise<{ skill: Skill; catalog: CatalogView }>;
}

export class ScopedView implements CatalogView {
  readonly #scope: Scope;
  readonly #linker: Linker;
  readonly #reach: CallGraph;
  readonly #forCaller: (ref: string) => Resolution | undefined;
  readonly #forSkill: (ref: string) => Resolution | undefined;
  readonly #linked = new Map<Skill, Linked>();
  #skills: readonly Skill[] | undefined;

  constructor(scope: Scope, linker: Linker) {
    this.#scope = scope;
    this.#linker = linker;
    this.#reach = new CallGraph(scope);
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

  #runnable(ref: string, choice: Resolution | undefined, sessionId: string | undefined): Skill {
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

  #usable({ skill }: VersionEntry): Skill | undefined {
    return skill?.implementation.kind === 'workflow' ? this.link(skill).skill : skill;
  }

  #visible(choice: Resolution | undefined): Resolution | undefined {
    if (!choice || choice.entry.skill?.internal) return undefined;
    return choice.canary?.entry.skill?.internal ? { entry: choice.entry } : choice;
  }

  #versions(id: string): Skill[] {
    const skills = this.#scope.entries(id).map((entry) => this.#usable(entry));
    return skills.filter((skill): skill is Skill => !!skill && !skill.internal);
  }
}

/** A plain map that starts over when full: on the hot path, keeping an LRU's order costs more than it saves. */
function remembering(find: (ref: string) => Resolution | undefined): typeof find {
  const known = new Map<string, Resolution>();
  return (ref) => {
    const remembered = known.get(ref);
    if (remembered) return remembered;
    const choice = find(ref);
    if (known.size >= REMEMBERED_REFERENCES) known.clear();
    if (choice) known.set(ref, choice);
    return choice;
  };
}

const MAX_EDITS = 2;
const QUOTED_LENGTH = 100;

/** Built only from what the caller may see, so a hidden skill answers just as one that does not exist. */
export function skillNotFound(ref: string, versions: readonly Skill[], visible: readonly Skill[]): Failure {
  return new Failure('SKILL_NOT_FOUND', explain(ref, versions, visible));
}

function explain(ref: string, versions: readonly Skill[], visible: readonly Skill[]): string {
  const { id, kind } = parseReference(ref);
  if (versions.length === 0) {
    const near = nearestIds(id, visible);
    return `There is no skill named ${quote(id)}.${near.length ? ` Did you mean ${near.join(', ')}?` : ''}`;
  }
  const wanted = quote(ref.slice(id.length + 1));
  const cause = {
    bare: `${id} has no released version; name one, as in ${id}@${versions[0]?.version}`,
    exact: `${id} has no version ${wanted}`,
    range: `No released version of ${id} matches ${wanted}`,
    malformed: `${wanted} is neither a version nor a range`,
  }[kind];
  const numbers = versions.slice(0, MAX_SUGGESTIONS).map(({ version }) => version);
  return `${cause}. Versions: ${numbers.join(', ')}${versions.length > numbers.length ? ', …' : ''}.`;
}

function nearestIds(id: string, visible: readonly Skill[]): string[] {
  if (visible.length > SUGGEST_AMONG) return [];
  const wanted = id.toLowerCase();
  const allowed = Math.min(MAX_EDITS, Math.floor(id.length / 3));
  return visible
    .filter((skill) => Math.abs(skill.id.length - id.length) <= allowed)
    .map((skill) => ({ id: skill.id, edits: distance(wanted, skill.id.toLowerCase()) }))
    .filter(({ edits }) => edits <= allowed)
    .sort((a, b) => a.edits - b.edits)
    .slice(0, MAX_SUGGESTIONS)
    .map((near) => near.id);
}

function quote(text: string): string {
  return JSON.stringify(text.slice(0, QUOTED_LENGTH));
}
