import type { Skill } from '../skill/definition.ts';
import { accepts, type Reference } from './reference.ts';
import type { Release, VersionRecord } from './rollout-state.ts';

/** A version that exists, whether or not it can run. */
export interface Entry {
  readonly id: string;
  /** Absent when its manifest is too broken to tell. */
  readonly version: string | undefined;
  /** Absent when it does not load. */
  readonly skill: Skill | undefined;
  readonly record: VersionRecord | undefined;
}

/** What a reference means. */
export interface Choice {
  readonly entry: Entry;
  readonly canary?: { entry: Entry; percent: number };
}

/** Which version a reference means among those of one id, given highest first with unknown versions on top. */
export function choose(
  reference: Reference,
  entries: readonly Entry[],
  release?: Release,
): Choice | undefined {
  if (reference.kind === 'malformed') return undefined;
  if (reference.kind === 'exact') {
    const entry = matching(reference, entries).at(-1);
    return entry && { entry };
  }
  const entry =
    reference.kind === 'bare' ? current(reference.id, entries, release) : best(matching(reference, entries));
  if (!entry) return undefined;
  const share = release?.canary;
  if (!share || entry.version !== release.stable || !accepts(reference, share.version)) return { entry };
  const canary = entries.find(({ version }) => version === share.version);
  return canary?.skill && !isRevoked(canary)
    ? { entry, canary: { entry: canary, percent: share.percent } }
    : { entry };
}

export function isRevoked(entry: Entry): boolean {
  return entry.record?.status === 'revoked';
}

/** A broken version of unknown number may be the one that is meant, so it matches everything. */
export function matching(reference: Reference, entries: readonly Entry[]): Entry[] {
  return entries.filter(({ version }) => version === undefined || accepts(reference, version));
}

function current(id: string, entries: readonly Entry[], release: Release | undefined): Entry | undefined {
  if (release) {
    const missing = { id, version: release.stable, skill: undefined, record: undefined };
    return entries.find(({ version }) => version === release.stable) ?? missing;
  }
  return (
    entries.find((entry) => isOffered(entry) && !entry.version?.includes('-')) ??
    // In the Agent Skills format a version is a mere label, and "1.0.0-beta" is no reason to hide the skill.
    entries.find((entry) => isOffered(entry) && entry.skill?.source.manifest === 'SKILL.md')
  );
}

function isOffered({ record }: Entry): boolean {
  return record?.standing !== 'unreleased';
}

function best(matches: readonly Entry[]): Entry | undefined {
  const offered = matches.filter(isOffered);
  const running = offered.filter((entry) => !isRevoked(entry));
  return running.find(({ record }) => !record || record.standing === 'released') ?? running[0] ?? offered[0];
}
