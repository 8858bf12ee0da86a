import type { ApprovalRule } from '../skill/approval.ts';
import { hasOwnEffects, type LinkResult, type ResolveSkill, type Skill } from '../skill/skill.ts';
import { versionIdOf, versionKey, type Lock, type LockedVersion } from './release-state.ts';
import { isReleased, type Scope, type VersionEntry } from './resolve.ts';

/** Node fires a longer timer immediately. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Properties that a skill has if it, or any skill that it can call, has them. */
interface InheritedTraits {
  hasEffects: boolean;
  hasWriteGrants: boolean;
  forbidsRecording: boolean;
  mayNeedApproval: boolean;
  /** Includes the skill's own rules only if it can call itself. */
  calleeApprovals: readonly ApprovalRule[];
  /** A reload replaces this array, which shows that the traits are out of date. */
  ownApprovals: readonly ApprovalRule[];
}

/** Computes the properties of a skill that depend on the skills it can call within one scope. */
export class CallGraph {
  readonly #scope: Scope;
  readonly #traits = new WeakMap<Skill, InheritedTraits>();
  readonly #timeoutsMs = new WeakMap<Skill, number>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  traits(skill: Skill): InheritedTraits {
    const cached = this.#traits.get(skill);
    const ownApprovals = skill.approvals();
    if (cached?.ownApprovals === ownApprovals) return cached;
    const reachable = new Set([skill]);
    const callees = new Set<Skill>();
    for (const caller of reachable) {
      const steps = callsOf(caller).flatMap((ref) => this.#stableAndCanary(ref));
      for (const callee of [...steps, ...skillsOf(this.#granted(caller))]) {
        reachable.add(callee);
        callees.add(callee);
      }
    }
    const skills = [...reachable];
    const traits = {
      hasEffects: skills.some(hasOwnEffects),
      hasWriteGrants: skills.some((each) => each.kind.hasEffects(each)),
      forbidsRecording: skills.some(({ record }) => !record),
      mayNeedApproval: skills.some(({ approvals }) => approvals().length > 0),
      calleeApprovals: [...callees].flatMap(({ approvals }) => approvals()),
      ownApprovals,
    };
    this.#traits.set(skill, traits);
    return traits;
  }

  timeoutMs(skill: Skill): number {
    const known = skill.timeoutMs ?? this.#timeoutsMs.get(skill);
    if (known !== undefined) return known;
    // Ends the recursion if a canary creates a cycle. Linking checks only the stable versions for cycles.
    this.#timeoutsMs.set(skill, 0);
    const slowestMs = (ref: string): number =>
      Math.max(0, ...this.#stableAndCanary(ref).map((callee) => this.timeoutMs(callee)));
    const timeoutMs = Math.min(
      skill.kind.defaultTimeoutMs(skill, slowestMs),
      skill.timeoutCapMs ?? MAX_TIMER_MS,
    );
    this.#timeoutsMs.set(skill, timeoutMs);
    return timeoutMs;
  }

  /** `pick` resolves a reference, and chooses between the stable version and the canary. */
  lock(skill: Skill, pick: (ref: string) => VersionEntry | undefined): { lock: Lock; skills: Skill[] } {
    const reachable = new Map<string, { skill: Skill; refs: Set<string> }>();
    const add = (callee: Skill): Set<string> => {
      const item = reachable.get(versionKey(callee)) ?? { skill: callee, refs: new Set<string>() };
      reachable.set(versionKey(callee), item);
      return item.refs;
    };
    const resolved = new Set<string>();
    add(skill);
    for (const { skill: caller } of reachable.values()) {
      for (const ref of [...callsOf(caller), ...caller.permissions.skills]) {
        const callee = resolved.has(ref) ? undefined : pick(ref)?.skill;
        if (callee) add(callee).add(ref);
        resolved.add(ref);
      }
      // A handler may call any version that its grant covers, so the lock includes all of them.
      skillsOf(this.#granted(caller).filter(isReleased)).forEach(add);
    }
    const locked = (each: Skill): LockedVersion => ({ ...versionIdOf(each), refs: [...add(each)] });
    const skills = [...reachable.values()].map((item) => item.skill);
    return { lock: [locked(skill), ...skills.slice(1).map(locked)], skills };
  }

  #granted({ permissions }: Skill): VersionEntry[] {
    return permissions.skills.flatMap((grant) => this.#scope.granted(grant));
  }

  #stableAndCanary(ref: string): Skill[] {
    const resolution = this.#scope.resolveForSkill(ref);
    return [resolution?.entry.skill, resolution?.canary?.entry.skill].filter((skill) => !!skill);
  }
}

function callsOf({ implementation }: Skill): readonly string[] {
  return implementation.calls ?? [];
}

function skillsOf(entries: readonly VersionEntry[]): Skill[] {
  return entries.map(({ skill }) => skill).filter((skill) => !!skill);
}

/** A skill has one result for each set of callee versions that some caller sees. */
const MAX_CACHED_LINKS = 16;

/** Links skills to the skills that they call. Returns the same result object while those skills are unchanged. */
export class Linker {
  readonly #cache = new WeakMap<Skill, { callees: [string, Skill | undefined][]; result: LinkResult }[]>();

  link(skill: Skill, resolve: ResolveSkill): LinkResult {
    if (!skill.kind.link) return { skill, problems: [] };
    const cached = this.#cache.get(skill) ?? [];
    const match = cached.find(({ callees }) => callees.every(([ref, callee]) => resolve(ref) === callee));
    if (match) return match.result;
    const callees = new Map<string, Skill | undefined>();
    const result = skill.kind.link(skill, (ref) => callees.set(ref, resolve(ref)).get(ref));
    this.#cache.set(skill, [{ callees: [...callees], result }, ...cached].slice(0, MAX_CACHED_LINKS));
    return result;
  }
}
