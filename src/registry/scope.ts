import rcompare from 'semver/functions/rcompare.js';
import { idOf } from '../core/ref.ts';
import { choose, matching, type Choice, type Entry } from './choice.ts';
import type { Entries } from './entries.ts';
import { accepts, parseReference } from './reference.ts';
import type { Lock, LockedVersion, Release } from './rollout-state.ts';

/** The versions within a caller's reach. */
export interface Scope {
  /** The ids that the caller may name, sorted. */
  readonly ids: readonly string[];
  /** The versions of one of `ids` that the caller may name, highest first. */
  entries(id: string): readonly Entry[];
  forCaller(ref: string): Choice | undefined;
  forSkill(ref: string): Choice | undefined;
  /** Every version that code could reach through an entry of its `permissions.skills`. */
  granted(grant: string): readonly Entry[];
}

/** Every version, under the current releases. */
export function openScope({ ids, of: entries }: Entries, releases: ReadonlyMap<string, Release>): Scope {
  const find = (ref: string): Choice | undefined => {
    const reference = parseReference(ref);
    return choose(reference, entries(reference.id), releases.get(reference.id));
  };
  const granted = (grant: string): Entry[] => matching(parseReference(grant), entries(idOf(grant)));
  return { ids, entries, forCaller: find, forSkill: find, granted };
}

/** Only what the locks name. Callers see the skill at the head of each; the rest is for those skills to call. */
export function lockedScope(locks: readonly Lock[], entryOf: (version: LockedVersion) => Entry): Scope {
  const heads = new Map(locks.map(([head]) => [head.id, head]));
  const versions = locks.flat().sort((a, b) => rcompare(a.version, b.version));
  const byRef = new Map(versions.flatMap((version) => version.refs.map((ref) => [ref, version] as const)));
  const among = (ref: string, candidates: readonly LockedVersion[]): LockedVersion[] => {
    const reference = parseReference(ref);
    return candidates.filter(({ id, version }) => id === reference.id && accepts(reference, version));
  };
  const headsOf = (id: string): LockedVersion[] => [heads.get(id) ?? []].flat();
  const choice = (version: LockedVersion | undefined): Choice | undefined =>
    version && { entry: entryOf(version) };
  return {
    ids: [...heads.keys()].sort(),
    entries: (id) => headsOf(id).map(entryOf),
    forCaller: (ref) => choice(among(ref, headsOf(idOf(ref)))[0]),
    forSkill: (ref) => choice(byRef.get(ref) ?? among(ref, versions)[0]),
    granted: (grant) => among(grant, versions).map(entryOf),
  };
}
