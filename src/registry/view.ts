import type { Skill } from '../skill/definition.ts';
import type { Lock, VersionStatus } from './rollout-state.ts';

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
export interface VersionKeeper {
  /** Stores the bytes, once, and gives the text that `restore` takes. */
  retain(catalog: CatalogView, skill: Skill, sessionId?: string): Promise<string>;
  /** Throws `UNAVAILABLE` if the version was revoked or no longer loads. */
  restore(retained: string): Promise<{ skill: Skill; catalog: CatalogView }>;
}
