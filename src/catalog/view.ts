import { distance } from 'fastest-levenshtein';
import { Failure } from '../core/errors.ts';
import { idOf } from '../core/ref.ts';
import { headOf } from '../schema/values.ts';
import type { ApprovalRule } from '../skill/approval.ts';
import type { LinkResult, Skill } from '../skill/skill.ts';
import { CallGraph, type Linker } from './call-graph.ts';
import type { Lock, VersionStatus } from './release-state.ts';
import {
  isRevoked,
  parseReference,
  pickVersion,
  type Resolution,
  type Scope,
  type VersionEntry,
} from './resolve.ts';

/** The skills as one caller sees them at one point in time. A view is immutable, so it can be a cache key. */
export interface CatalogView {
  /** The default version of each skill that the caller may see, sorted by id. */
  readonly skills: readonly Skill[];
  /** Throws `SKILL_NOT_FOUND` or `UNAVAILABLE`. A session id keeps a caller on one side of a canary. */
  resolve(ref: string, sessionId?: string): Skill;
  /** Like `resolve`, for a reference from one skill to another, which may be internal. */
  resolveDependency(ref: string, sessionId?: string): Skill;
  /** Highest first. Throws `SKILL_NOT_FOUND`. */
  versions(id: string): readonly Skill[];
  /** Whether the skill, or any skill that it can call, can change external state. */
  hasEffects(skill: Skill): boolean;
  /** Like `hasEffects`, but ignores `read_only`: whether a run with effects off can be denied something. */
  hasWriteGrants(skill: Skill): boolean;
  /** False if the skill, or any skill that it can call, has `record: false`. */
  mayRecord(skill: Skill): boolean;
  /** Whether the skill, or any skill that it can call, has an approval rule. */
  mayNeedApproval(skill: Skill): boolean;
  /** The approval rules of the skills that it can call. */
  calleeApprovals(skill: Skill): readonly ApprovalRule[];
  /** The manifest's timeout, or the default of the skill's kind. */
  timeoutMs(skill: Skill): number;
  /** Whether an operator has deprecated or revoked the version, and why. */
  statusOf(skill: Skill): { status: VersionStatus; reason?: string };
  /** Locks the skill, and every skill that it can call in this view, to digests. */
  lock(skill: Skill, sessionId?: string): { lock: Lock; skills: Skill[] };
}

/** Retains a version and the skills that it calls, for work that runs later or on another replica. */
export interface VersionRetainer {
  /** Stores the files unless they are stored already, and returns the string that `restore` takes. */
  retain(catalog: CatalogView, skill: Skill, sessionId?: string): Promise<string>;
  /** Throws `UNAVAILABLE` if the version was revoked or no longer loads. */
  restore(retained: string): Promise<{ skill: Skill; catalog: CatalogView }>;
}

export function mayReturnJob(view: CatalogView, skill: Skill): boolean {
  return skill.mode === 'async' || view.mayNeedApproval(skill);
}

type Resolver = (ref: string) => Resolution | undefined;

export class ScopedView implements CatalogView {
  readonly #scope: Scope;
  readonly #linker: Linker;
  readonly #callGraph: CallGraph;
  readonly #resolveForCaller: Resolver;
  readonly #resolveForSkill: Resolver;
  readonly #linked = new Map<Skill, LinkResult>();
  #skills: readonly Skill[] | undefined;

  constructor(scope: Scope, linker: Linker) {
    this.#scope = scope;
    this.#linker = linker;
    this.#callGraph = new CallGraph(scope);
    this.#resolveForCaller = memoize((ref) => withoutInternal(scope.resolveForCaller(ref)));
    this.#resolveForSkill = memoize((ref) => scope.resolveForSkill(ref));
  }

  get skills(): readonly Skill[] {
    return (this.#skills ??= this.#scope.ids
      .map((id) => withoutInternal(this.#scope.resolveForCaller(id))?.entry)
      .map((entry) => (entry && !isRevoked(entry) ? this.#linkedSkill(entry) : undefined))
      .filter((skill) => !!skill));
  }

  /** Caches use the `skills` array as their key, so a view with the same skills reuses the previous array. */
  reuseSkillList(previous: readonly Skill[]): void {
    const { skills } = this;
    if (skills.length === previous.length && skills.every((skill, index) => skill === previous[index]))
      this.#skills = previous;
  }

  resolve(ref: string, sessionId?: string): Skill {
    return this.#requireRunnable(ref, this.#resolveForCaller(ref), sessionId);
  }

  resolveDependency(ref: string, sessionId?: string): Skill {
    return this.#requireRunnable(ref, this.#resolveForSkill(ref), sessionId);
  }

  versions(id: string): readonly Skill[] {
    const versions = this.#visibleVersions(id);
    if (versions.length === 0) throw this.#notFound(id, versions);
    return versions;
  }

  hasEffects(skill: Skill): boolean {
    return this.#callGraph.traits(skill).hasEffects;
  }

  hasWriteGrants(skill: Skill): boolean {
    return this.#callGraph.traits(skill).hasWriteGrants;
  }

  mayRecord(skill: Skill): boolean {
    return !this.#callGraph.traits(skill).forbidsRecording;
  }

  mayNeedApproval(skill: Skill): boolean {
    return this.#callGraph.traits(skill).mayNeedApproval;
  }

  calleeApprovals(skill: Skill): readonly ApprovalRule[] {
    return this.#callGraph.traits(skill).calleeApprovals;
  }

  timeoutMs(skill: Skill): number {
    return this.#callGraph.timeoutMs(skill);
  }

  statusOf({ id, version }: Skill): ReturnType<CatalogView['statusOf']> {
    const record = this.#scope.entries(id).find((entry) => entry.version === version)?.record;
    return { status: record?.status ?? 'active', reason: record?.reason ?? undefined };
  }

  lock(skill: Skill, sessionId?: string): ReturnType<CatalogView['lock']> {
    return this.#callGraph.lock(skill, (ref) => {
      const resolution = this.#resolveForSkill(ref);
      return resolution && pickVersion(resolution, sessionId);
    });
  }

  /** Checks a skill, such as a workflow, against the skills that it calls in this view. */
  link(skill: Skill): LinkResult {
    let result = this.#linked.get(skill);
    if (!result) {
      result = this.#linker.link(skill, (ref) => this.#resolveForSkill(ref)?.entry.skill);
      if (skill.kind.link) this.#linked.set(skill, result);
    }
    return result;
  }

  #requireRunnable(ref: string, resolution: Resolution | undefined, sessionId: string | undefined): Skill {
    if (!resolution) throw this.#notFound(ref, this.#visibleVersions(idOf(ref)));
    const entry = pickVersion(resolution, sessionId);
    const skill = isRevoked(entry) ? undefined : this.#linkedSkill(entry);
    if (skill) return skill;
    const name = entry.version === undefined ? `A version of ${entry.id}` : `${entry.id}@${entry.version}`;
    const reason = entry.record?.reason;
    const cause = isRevoked(entry)
      ? `was revoked${reason ? `: ${reason}` : '.'}`
      : 'does not load; an operator can find the cause at /v1/problems.';
    throw new Failure('UNAVAILABLE', `${name} ${cause}`);
  }

  #linkedSkill({ skill }: VersionEntry): Skill | undefined {
    return skill?.kind.link ? this.link(skill).skill : skill;
  }

  #visibleVersions(id: string): Skill[] {
    const skills = this.#scope.entries(id).map((entry) => this.#linkedSkill(entry));
    return skills.filter((skill): skill is Skill => !!skill && !skill.internal);
  }

  /** Uses only what the caller may see, so a hidden skill gets the same error as one that does not exist. */
  #notFound(ref: string, versions: readonly Skill[]): Failure {
    const message = versions.length > 0 ? noSuchVersion(ref, versions) : noSuchSkill(idOf(ref), this.skills);
    return new Failure('SKILL_NOT_FOUND', message);
  }
}

function withoutInternal(resolution: Resolution | undefined): Resolution | undefined {
  if (!resolution || resolution.entry.skill?.internal) return undefined;
  return resolution.canary?.entry.skill?.internal ? { entry: resolution.entry } : resolution;
}

/** Callers choose the references, so the cache must be bounded. */
const MAX_CACHED_REFERENCES = 20_000;

/** Uses a plain map that is cleared when full. On the hot path, maintaining LRU order costs more than it saves. */
function memoize(resolve: Resolver): Resolver {
  const cache = new Map<string, Resolution>();
  return (ref) => {
    const cached = cache.get(ref);
    if (cached) return cached;
    const resolution = resolve(ref);
    if (cache.size >= MAX_CACHED_REFERENCES) cache.clear();
    if (resolution) cache.set(ref, resolution);
    return resolution;
  };
}

/** The most ids or versions that a "not found" message lists. */
const MAX_SUGGESTIONS = 5;
/** A larger catalog suggests no ids, so that a flood of wrong ids cannot block the event loop. */
const MAX_SKILLS_FOR_SUGGESTIONS = 1000;
const MAX_EDIT_DISTANCE = 2;
const MAX_QUOTED_LENGTH = 100;

function noSuchSkill(id: string, visible: readonly Skill[]): string {
  const similar = similarIds(id, visible);
  return `There is no skill named ${quote(id)}.${similar.length > 0 ? ` Did you mean ${similar.join(', ')}?` : ''}`;
}

function noSuchVersion(ref: string, versions: readonly Skill[]): string {
  const { id, kind } = parseReference(ref);
  const requested = quote(ref.slice(id.length + 1));
  const cause = {
    bare: `${id} has no released version; specify one, as in ${id}@${versions[0]?.version}`,
    exact: `${id} has no version ${requested}`,
    range: `No released version of ${id} matches ${requested}`,
    malformed: `${requested} is neither a version nor a range`,
  }[kind];
  const numbers = versions.slice(0, MAX_SUGGESTIONS).map(({ version }) => version);
  return `${cause}. Versions: ${numbers.join(', ')}${versions.length > numbers.length ? ', …' : ''}.`;
}

function similarIds(id: string, visible: readonly Skill[]): string[] {
  if (visible.length > MAX_SKILLS_FOR_SUGGESTIONS) return [];
  const lowerCaseId = id.toLowerCase();
  const maxEdits = Math.min(MAX_EDIT_DISTANCE, Math.floor(id.length / 3));
  return visible
    .filter((skill) => Math.abs(skill.id.length - id.length) <= maxEdits)
    .map((skill) => ({ id: skill.id, edits: distance(lowerCaseId, skill.id.toLowerCase()) }))
    .filter(({ edits }) => edits <= maxEdits)
    .sort((a, b) => a.edits - b.edits)
    .slice(0, MAX_SUGGESTIONS)
    .map((similar) => similar.id);
}

function quote(text: string): string {
  return JSON.stringify(headOf(text, MAX_QUOTED_LENGTH));
}
