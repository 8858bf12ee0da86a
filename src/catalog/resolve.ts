import { hash } from 'node:crypto';
import Range from 'semver/classes/range.js';
import rcompare from 'semver/functions/rcompare.js';
import valid from 'semver/functions/valid.js';
import { idOf } from '../core/ref.ts';
import type { Skill } from '../skill/skill.ts';
import type { FolderSkills } from './assemble.ts';
import { MAX_REFERENCE_LENGTH } from './limits.ts';
import {
  type Lock,
  type LockedVersion,
  type Release,
  type ReleaseState,
  type VersionRecord,
  versionsOf,
} from './release-state.ts';

export type Reference = { id: string } & (
  | { kind: 'bare' }
  | { kind: 'exact'; version: string }
  | { kind: 'range'; range: Range }
  | { kind: 'malformed' }
);

/** Reads `id`, `id@1.2.0` or `id@RANGE`. As in npm, `id@latest` is the bare id. */
export function parseReference(ref: string): Reference {
  if (!ref.includes('@')) return { id: ref, kind: 'bare' };
  const id = idOf(ref);
  if (ref.length > MAX_REFERENCE_LENGTH) return { id, kind: 'malformed' };
  const wanted = ref.slice(id.length + 1).trim();
  if (wanted === '' || wanted === 'latest') return { id, kind: 'bare' };
  const version = valid(wanted);
  if (version) return { id, kind: 'exact', version };
  try {
    return { id, kind: 'range', range: new Range(wanted) };
  } catch {
    return { id, kind: 'malformed' };
  }
}

export function accepts(reference: Reference, version: string): boolean {
  if (reference.kind === 'exact') return version === reference.version;
  return reference.kind === 'range' ? reference.range.test(version) : reference.kind === 'bare';
}

/** A version that exists, whether or not it can run. */
export interface VersionEntry {
  readonly id: string;
  /** Absent when its manifest is too broken to tell. */
  readonly version: string | undefined;
  /** Absent when it does not load. */
  readonly skill: Skill | undefined;
  readonly record: VersionRecord | undefined;
}

/** What a reference means. */
export interface Resolution {
  readonly entry: VersionEntry;
  readonly canary?: { entry: VersionEntry; percent: number };
}

/** Which version a reference means among those of one id, given highest first with unknown versions on top. */
export function resolveReference(
  reference: Reference,
  entries: readonly VersionEntry[],
  release?: Release,
): Resolution | undefined {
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

export function isRevoked(entry: VersionEntry): boolean {
  return entry.record?.status === 'revoked';
}

/** A broken version of unknown number may be the one that is meant, so it matches everything. */
export function matching(reference: Reference, entries: readonly VersionEntry[]): VersionEntry[] {
  return entries.filter(({ version }) => version === undefined || accepts(reference, version));
}

function current(
  id: string,
  entries: readonly VersionEntry[],
  release: Release | undefined,
): VersionEntry | undefined {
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

function isOffered({ record }: VersionEntry): boolean {
  return record?.standing !== 'unreleased';
}

function best(matches: readonly VersionEntry[]): VersionEntry | undefined {
  const offered = matches.filter(isOffered);
  const running = offered.filter((entry) => !isRevoked(entry));
  return running.find(({ record }) => !record || record.standing === 'released') ?? running[0] ?? offered[0];
}

/**
 * The side of a canary that a call takes. A session's draw is fixed for one candidate, on every replica, so
 * raising the share only ever moves sessions toward the candidate.
 */
export function sideOf({ entry, canary }: Resolution, sessionId: string | undefined): VersionEntry {
  if (!canary) return entry;
  const { id, version } = canary.entry;
  const draw = sessionId
    ? parseInt(hash('sha1', `${id}@${version} ${sessionId}`).slice(0, 8), 16) / 2 ** 32
    : Math.random();
  return draw * 100 < canary.percent ? canary.entry : entry;
}

/** Versions by id: those of unknown number first, then from the highest. */
export interface VersionIndex {
  /** Sorted. */
  readonly ids: readonly string[];
  readonly of: (id: string) => readonly VersionEntry[];
}

export function folderEntries({ skills, broken }: FolderSkills): VersionIndex {
  const byId = new Map<string, VersionEntry[]>();
  const add = (id: string, version: string | undefined, skill?: Skill): void =>
    void byId.set(id, including(byId.get(id), { id, version, skill, record: undefined }));
  for (const { id, version } of broken) add(id, version);
  for (const skill of skills) add(skill.id, skill.version, skill);
  return { ids: [...byId.keys()].sort(), of: (id) => byId.get(id) ?? [] };
}

/** Lays the stored versions over the folders', without copying what they leave alone. */
export function withStored(
  folders: VersionIndex,
  { versions, releases, stored }: ReleaseState,
): VersionIndex {
  const changed = new Map<string, VersionEntry[]>();
  const of = (id: string): readonly VersionEntry[] => changed.get(id) ?? folders.of(id);
  for (const record of versions) {
    const { id, version, origin } = record;
    const inFolder = folders.of(id).find((entry) => entry.version === version);
    const release = releases.get(id);
    const isKept = origin === 'published' || (release && versionsOf(release).includes(version));
    const skill =
      (origin === 'folder' ? inFolder?.skill : undefined) ?? (isKept ? stored(record) : undefined);
    if (inFolder || isKept) changed.set(id, including(of(id), { id, version, record, skill }));
  }
  const added = [...changed.keys()].filter((id) => folders.of(id).length === 0);
  return { ids: added.length > 0 ? [...folders.ids, ...added].sort() : folders.ids, of };
}

function including(entries: readonly VersionEntry[] | undefined, entry: VersionEntry): VersionEntry[] {
  if (!entries) return [entry];
  const place = entries.findIndex((other) => !precedes(other, entry));
  if (place === -1) return [...entries, entry];
  return entries.toSpliced(place, entries[place]?.version === entry.version ? 1 : 0, entry);
}

function precedes({ version: a }: VersionEntry, { version: b }: VersionEntry): boolean {
  if (a === undefined || b === undefined) return b !== undefined;
  return rcompare(a, b) < 0;
}

/** The versions within a caller's reach. */
export interface Scope {
  /** The ids that the caller may name, sorted. */
  readonly ids: readonly string[];
  /** The versions of one of `ids` that the caller may name, highest first. */
  entries(id: string): readonly VersionEntry[];
  forCaller(ref: string): Resolution | undefined;
  forSkill(ref: string): Resolution | undefined;
  /** Every version that code could reach through an entry of its `permissions.skills`. */
  granted(grant: string): readonly VersionEntry[];
}

/** Every version, under the current releases. */
export function openScope({ ids, of: entries }: VersionIndex, releases: ReadonlyMap<string, Release>): Scope {
  const find = (ref: string): Resolution | undefined => {
    const reference = parseReference(ref);
    return resolveReference(reference, entries(reference.id), releases.get(reference.id));
  };
  const granted = (grant: string): VersionEntry[] => matching(parseReference(grant), entries(idOf(grant)));
  return { ids, entries, forCaller: find, forSkill: find, granted };
}

/** Only what the locks name. Callers see the skill at the head of each; the rest is for those skills to call. */
export function lockedScope(
  locks: readonly Lock[],
  entryOf: (version: LockedVersion) => VersionEntry,
): Scope {
  const heads = new Map(locks.map(([head]) => [head.id, head]));
  const versions = locks.flat().sort((a, b) => rcompare(a.version, b.version));
  const byRef = new Map(versions.flatMap((version) => version.refs.map((ref) => [ref, version] as const)));
  const among = (ref: string, candidates: readonly LockedVersion[]): LockedVersion[] => {
    const reference = parseReference(ref);
    return candidates.filter(({ id, version }) => id === reference.id && accepts(reference, version));
  };
  const headsOf = (id: string): LockedVersion[] => [heads.get(id) ?? []].flat();
  const choice = (version: LockedVersion | undefined): Resolution | undefined =>
    version && { entry: entryOf(version) };
  return {
    ids: [...heads.keys()].sort(),
    entries: (id) => headsOf(id).map(entryOf),
    forCaller: (ref) => choice(among(ref, headsOf(idOf(ref)))[0]),
    forSkill: (ref) => choice(byRef.get(ref) ?? among(ref, versions)[0]),
    granted: (grant) => among(grant, versions).map(entryOf),
  };
}
