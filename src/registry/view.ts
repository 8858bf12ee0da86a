import type { Skill } from '../skill/definition.ts';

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
  /** Whether it may write, open sockets, go beyond GET and HEAD, or call a skill that may. */
  hasEffects(skill: Skill): boolean;
  /** The manifest's timeout, or its kind's default: for a workflow, the sum of its steps'. */
  timeoutMs(skill: Skill): number;
}
