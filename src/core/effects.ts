import { type Effect, type EffectOutcome, type EffectTarget, Failure } from './errors.ts';

export const EFFECT_LIMITS = {
  /** After this many entries, an effect that equals an earlier one only raises its `count`. */
  separateEntries: 100,
  /** Further entries are left out of the list. They still prevent a repeat. */
  entries: 200,
} as const;

/** Awaited before each effect of a call, or of a call below it. If it rejects, the effect does not begin. */
export type EffectGuard = (effect: { idempotent: boolean }) => Promise<void>;

/** Resolves when the effect may begin. From then on it counts as `unknown`, until it is settled. */
export type BeginEffect = (target: EffectTarget) => Promise<SettleEffect>;

/** `undefined` withdraws an effect that certainly never started, such as a request that found no server. */
export type SettleEffect = (outcome: EffectOutcome | undefined) => void;

/** A finished call's effects, as data that can be stored. */
export interface EffectRecord {
  skill: string;
  entries: Effect[];
  isUnsafeToRepeat: boolean;
}

interface DeclaredSkill {
  readonly id: string;
  readonly idempotent: boolean;
  readonly readOnly: boolean;
  readonly retry?: object;
}

interface GuardedCall {
  readonly effectGuards: readonly EffectGuard[];
  readonly cancelled: Failure | undefined;
}

/**
 * The effects that one call, and every call below it, has started, and the rule that follows from them. Retries,
 * fallbacks, reruns and the error all depend on `isUnsafeToRepeat`.
 */
export class EffectLog {
  readonly #skill: DeclaredSkill;
  readonly #call: GuardedCall;
  readonly #entries: Effect[] = [];
  /** The unsettled effects of the current attempt. Each attempt has a set of its own. */
  #open = new Set<{ target: EffectTarget }>();
  /** An effect of this attempt ended with an unknown outcome, and the handler may yet give its verdict. */
  #awaitsVerdict = false;
  /** `possible`: only the skill's own effects are in doubt. `assumed`: an effect must be taken to have happened. */
  #change: 'none' | 'possible' | 'assumed' = 'none';

  constructor(skill: DeclaredSkill, call: GuardedCall) {
    this.#skill = skill;
    this.#call = call;
  }

  get entries(): readonly Effect[] {
    return this.#entries;
  }

  /** Whether a non-idempotent effect has succeeded, or may have. Valid between attempts and after the last one. */
  get isUnsafeToRepeat(): boolean {
    return this.#change !== 'none';
  }

  get record(): EffectRecord {
    return { skill: this.#skill.id, entries: this.#entries, isUnsafeToRepeat: this.isUnsafeToRepeat };
  }

  /** The manifest can allow another attempt: `idempotent` always, and `retry` unless an effect has succeeded. */
  get mayRetry(): boolean {
    const { idempotent, retry } = this.#skill;
    return !this.isUnsafeToRepeat || idempotent || (retry !== undefined && this.#change === 'possible');
  }

  /** Adds the effects to a failure. `outcome_unknown` is what stops a workflow's fallback, and a model's retry. */
  annotate(failure: Failure): Failure {
    if (this.#entries.length === 0) return failure;
    const unknown = this.isUnsafeToRepeat && ({ outcome_unknown: true, action: 'tell_user' } as const);
    return failure.with({ ...unknown, effects: this.#entries });
  }

  /**
   * Returns the function that records the skill's own effects, or undefined if it is `read_only`. The function
   * rejects once the current attempt has ended, so a request that a handler left queued is never sent.
   */
  recorder(): BeginEffect | undefined {
    const { readOnly, idempotent } = this.#skill;
    if (readOnly) return undefined;
    const open = this.#open;
    return async (target) => {
      for (const guard of this.#call.effectGuards) await guard({ idempotent });
      if (this.#call.cancelled) throw this.#call.cancelled;
      if (open !== this.#open) throw new Failure('CANCELLED', 'The call has ended.');
      const effect = { target };
      open.add(effect);
      return (outcome) => {
        if (!open.delete(effect) || !outcome) return;
        if (outcome === 'succeeded') this.#raise('assumed');
        this.#awaitsVerdict ||= outcome === 'unknown';
        this.#add({ ...target, outcome });
      };
    };
  }

  /** With a verdict, the handler has said that its effects with an unknown outcome did not happen. */
  endAttempt({ verdict }: { verdict: boolean }): void {
    // The handler never saw how these ended, so its verdict does not cover them.
    for (const { target } of this.#open) {
      this.#raise('assumed');
      this.#add({ ...target, outcome: 'unknown' });
    }
    if (this.#awaitsVerdict && !verdict) this.#raise('possible');
    this.#open = new Set();
    this.#awaitsVerdict = false;
  }

  /** Adds the effects of a finished sub-call. Nothing that this skill declares or throws can dismiss them. */
  include({ skill, entries, isUnsafeToRepeat }: EffectRecord, succeeded: boolean): void {
    if (entries.length === 0) return;
    if (isUnsafeToRepeat) this.#change = 'assumed';
    const wasRefused = entries.every(({ outcome }) => outcome === 'refused');
    this.#add({ skill, outcome: wasRefused ? 'refused' : succeeded ? 'succeeded' : 'unknown' });
    // The entry above already stands for the start of the child's handler.
    for (const entry of entries) if (!('skill' in entry && entry.skill === skill)) this.#add({ ...entry });
  }

  #raise(change: 'possible' | 'assumed'): void {
    if (!this.#skill.idempotent && this.#change !== 'assumed') this.#change = change;
  }

  #add(effect: Effect): void {
    const entries = this.#entries;
    const same =
      entries.length < EFFECT_LIMITS.separateEntries
        ? undefined
        : entries.findLast((entry) => keyOf(entry) === keyOf(effect));
    if (same) same.count = (same.count ?? 1) + (effect.count ?? 1);
    else if (entries.length < EFFECT_LIMITS.entries) entries.push(effect);
  }
}

function keyOf(effect: Effect): string {
  return `${effect.outcome} ${'skill' in effect ? effect.skill : `${effect.method} ${effect.host}`}`;
}
