import type { Problem } from '../core/errors.ts';
import { linkWorkflow, workflowTimeoutMs } from '../kinds/workflow/link.ts';
import { READ_METHODS, type Skill } from '../skill/skill.ts';
import { LINKS_PER_WORKFLOW } from './limits.ts';
import { type Lock, type LockedVersion, versionIdOf, versionKey } from './release-state.ts';
import type { Scope, VersionEntry } from './resolve.ts';

const DEFAULT_TIMEOUT_MS = { code: 10_000, script: 60_000, model: 60_000 };
/** A longer timer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

interface Traits {
  effects: boolean;
  unrecorded: boolean;
}

/** What follows from the skills that a skill can call within one scope. */
export class CallGraph {
  readonly #scope: Scope;
  readonly #traits = new WeakMap<Skill, Traits>();
  readonly #timeoutsMs = new WeakMap<Skill, number>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** What holds for a skill if it holds for any skill that it can call. */
  traits(skill: Skill): Traits {
    const known = this.#traits.get(skill);
    if (known) return known;
    const reached = new Set([skill]);
    for (const caller of reached) {
      const steps = stepsOf(caller).flatMap((ref) => this.#bothSides(ref));
      const granted = caller.permissions.skills.flatMap((grant) => skillsOf(this.#scope.granted(grant)));
      for (const callee of [...steps, ...granted]) reached.add(callee);
    }
    const skills = [...reached];
    const traits = { effects: skills.some(hasOwnEffects), unrecorded: skills.some(({ record }) => !record) };
    this.#traits.set(skill, traits);
    return traits;
  }

  timeoutMs(skill: Skill): number {
    const { implementation, timeoutMs } = skill;
    if (timeoutMs !== undefined) return timeoutMs;
    if (implementation.kind !== 'workflow') return DEFAULT_TIMEOUT_MS[implementation.kind];
    const known = this.#timeoutsMs.get(skill);
    if (known !== undefined) return known;
    // Ends the walk if a canary closes a cycle, which linking the stable versions does not see.
    this.#timeoutsMs.set(skill, 0);
    const slowestMs = (ref: string): number =>
      Math.max(0, ...this.#bothSides(ref).map((step) => this.timeoutMs(step)));
    const sumMs = Math.min(workflowTimeoutMs(implementation.workflow, slowestMs), LONGEST_TIMER_MS);
    this.#timeoutsMs.set(skill, sumMs);
    return sumMs;
  }

  /** `side` says which way each canary goes. */
  lock(skill: Skill, side: (ref: string) => VersionEntry | undefined): { lock: Lock; skills: Skill[] } {
    const reached = new Map<string, { skill: Skill; refs: Set<string> }>();
    const add = (found: Skill): Set<string> => {
      const item = reached.get(versionKey(found)) ?? { skill: found, refs: new Set<string>() };
      reached.set(versionKey(found), item);
      return item.refs;
    };
    const decided = new Set<string>();
    add(skill);
    for (const { skill: caller } of reached.values()) {
      for (const ref of [...stepsOf(caller), ...caller.permissions.skills]) {
        const found = decided.has(ref) ? undefined : side(ref)?.skill;
        if (found) add(found).add(ref);
        decided.add(ref);
      }
      // Code may name any version that its grant covers, so each is part of the lock.
      const granted = caller.permissions.skills.flatMap((grant) => this.#scope.granted(grant));
      skillsOf(granted.filter(({ record }) => !record || record.standing === 'released')).forEach(add);
    }
    const locked = (found: Skill): LockedVersion => ({ ...versionIdOf(found), refs: [...add(found)] });
    const skills = [...reached.values()].map((item) => item.skill);
    return { lock: [locked(skill), ...skills.slice(1).map(locked)], skills };
  }

  #bothSides(ref: string): Skill[] {
    const choice = this.#scope.forSkill(ref);
    return [choice?.entry.skill, choice?.canary?.entry.skill].filter((skill) => !!skill);
  }
}

function stepsOf({ implementation }: Skill): readonly string[] {
  return implementation.kind === 'workflow' ? implementation.workflow.refs : [];
}

function skillsOf(entries: readonly VersionEntry[]): Skill[] {
  return entries.map(({ skill }) => skill).filter((skill) => !!skill);
}

function hasOwnEffects({ permissions: { write, network } }: Skill): boolean {
  if (write.length > 0 || network === true) return true;
  return network.some(({ methods }) => methods.some((method) => !READ_METHODS.includes(method)));
}

export interface Linked {
  skill?: Skill;
  problems: Problem[];
}

/** Links workflows, and gives the very same result for as long as the skills that they use are the same. */
export class Linker {
  readonly #results = new WeakMap<Skill, { used: [string, Skill | undefined][]; linked: Linked }[]>();

  link(workflow: Skill, resolve: (ref: string) => Skill | undefined): Linked {
    const results = this.#results.get(workflow) ?? [];
    const known = results.find(({ used }) => used.every(([ref, skill]) => resolve(ref) === skill));
    if (known) return known.linked;
    const used = new Map<string, Skill | undefined>();
    const linked = linkWorkflow(workflow, (ref) => used.set(ref, resolve(ref)).get(ref));
    this.#results.set(workflow, [{ used: [...used], linked }, ...results].slice(0, LINKS_PER_WORKFLOW));
    return linked;
  }
}
