import { hash } from 'node:crypto';
import Range from 'semver/classes/range.js';
import rcompare from 'semver/functions/rcompare.js';
import valid from 'semver/functions/valid.js';
import { idOf } from '../core/ref.ts';
import type { Skill } from '../skill/skill.ts';
import type { FolderSkills } from './assemble.ts';
import {
  versionsOf,
  type Lock,
  type LockedVersion,
  type Release,
  type ReleaseState,
  type VersionRecord,
} from './release-state.ts';

/** A version that exists, whether or not it can run. */
export interface VersionEntry {
  readonly id: string;
  /** Undefined if the manifest is too broken to read it from. */
  readonly version: string | undefined;
  /** Undefined if the version does not load. */
  readonly skill: Skill | undefined;
  readonly record: VersionRecord | undefined;
}

/** The version that a reference resolves to, and the canary that takes a share of its calls. */
export interface Resolution {
  readonly entry: VersionEntry;
  readonly canary?: { entry: VersionEntry; percent: number };
}

/** Resolves a reference among the versions of one id, which are in the order of `VersionIndex`. */
export function resolveReference(
  reference: Reference,
  entries: readonly VersionEntry[],
  release?: Release,
): Resolution | undefined {
  if (reference.kind === 'malformed') return undefined;
  if (reference.kind === 'exact') {
    const entry = matchingEntries(reference, entries).at(-1);
    return entry && { entry };
  }
  const entry =
    reference.kind === 'bare'
      ? defaultVersion(reference.id, entries, release)
      : bestMatch(matchingEntries(reference, entries));
  if (!entry) return undefined;
  const share = release?.canary;
  if (!share || entry.version !== release.stable || !accepts(reference, share.version)) return { entry };
  const canary = entries.find(({ version }) => version === share.version);
  return canary?.skill && !isRevoked(canary)
    ? { entry, canary: { entry: canary, percent: share.percent } }
    : { entry };
}

/**
 * Picks the stable version or the canary for one call. A session always gets the same draw for a given canary, on
 * every replica, so raising the share only moves sessions toward the canary.
 */
export function pickVersion({ entry, canary }: Resolution, sessionId: string | undefined): VersionEntry {
  if (!canary) return entry;
  const { id, version } = canary.entry;
  const draw = sessionId
    ? parseInt(hash('sha1', `${id}@${version} ${sessionId}`).slice(0, 8), 16) / 2 ** 32
    : Math.random();
  return draw * 100 < canary.percent ? canary.entry : entry;
}

export function isRevoked(entry: VersionEntry): boolean {
  return entry.record?.status === 'revoked';
}

/** A version from a folder has no record, and counts as released. */
export function isReleased({ record }: VersionEntry): boolean {
  return !record || record.standing === 'released';
}

/** A broken version with an unknown number could be the requested one, so it matches every reference. */
function matchingEntries(reference: Reference, entries: readonly VersionEntry[]): VersionEntry[] {
  return entries.filter(({ version }) => version === undefined || accepts(reference, version));
}

/** The version that a bare id resolves to. */
function defaultVersion(
  id: string,
  entries: readonly VersionEntry[],
  release: Release | undefined,
): VersionEntry | undefined {
  if (release) {
    const missing = { id, version: release.stable, skill: undefined, record: undefined };
    return entries.find(({ version }) => version === release.stable) ?? missing;
  }
  return (
    entries.find((entry) => isEligible(entry) && !entry.version?.includes('-')) ??
    // In the Agent Skills format the version is only a label, so "1.0.0-beta" must not hide the skill.
    entries.find((entry) => isEligible(entry) && entry.skill?.source.manifest === 'SKILL.md')
  );
}

function bestMatch(matches: readonly VersionEntry[]): VersionEntry | undefined {
  const eligible = matches.filter(isEligible);
  const notRevoked = eligible.filter((entry) => !isRevoked(entry));
  return notRevoked.find(isReleased) ?? notRevoked[0] ?? eligible[0];
}

/** An unreleased version can be called only by its exact number. */
function isEligible({ record }: VersionEntry): boolean {
  return record?.standing !== 'unreleased';
}

export type Reference = { id: string } & (
  | { kind: 'bare' }
  | { kind: 'exact'; version: string }
  | { kind: 'range'; range: Range }
  | { kind: 'malformed' }
);

/** Parsing a range takes more than linear time, and no real reference is nearly this long. */
const MAX_REFERENCE_LENGTH = 320;

/** Parses `id`, `id@1.2.0` or `id@RANGE`. As in npm, `id@latest` is the same as the bare id. */
export function parseReference(ref: string): Reference {
  if (!ref.includes('@')) return { id: ref, kind: 'bare' };
  const id = idOf(ref);
  if (ref.length > MAX_REFERENCE_LENGTH) return { id, kind: 'malformed' };
  const requested = ref.slice(id.length + 1).trim();
  if (requested === '' || requested === 'latest') return { id, kind: 'bare' };
  const version = valid(requested);
  if (version) return { id, kind: 'exact', version };
  try {
    return { id, kind: 'range', range: new Range(requested) };
  } catch {
    return { id, kind: 'malformed' };
  }
}

function accepts(reference: Reference, version: string): boolean {
  if (reference.kind === 'exact') return version === reference.version;
  return reference.kind === 'range' ? reference.range.test(version) : reference.kind === 'bare';
}

export interface VersionIndex {
  /** Sorted. */
  readonly ids: readonly string[];
  /** The versions of an id: one with an unknown number first, then from highest to lowest. */
  readonly entries: (id: string) => readonly VersionEntry[];
}

export function indexFolders({ skills, broken }: FolderSkills): VersionIndex {
  const byId = new Map<string, VersionEntry[]>();
  const add = (id: string, version: string | undefined, skill?: Skill): void =>
    void byId.set(id, withEntry(byId.get(id), { id, version, skill, record: undefined }));
  for (const { id, version } of broken) add(id, version);
  for (const skill of skills) add(skill.id, skill.version, skill);
  return { ids: [...byId.keys()].sort(), entries: (id) => byId.get(id) ?? [] };
}

/** Overlays the stored versions on the folders' index, without copying the ids that they do not affect. */
export function overlayStored(
  folders: VersionIndex,
  { versions, releases, stored }: ReleaseState,
): VersionIndex {
  const changed = new Map<string, VersionEntry[]>();
  const entries = (id: string): readonly VersionEntry[] => changed.get(id) ?? folders.entries(id);
  for (const record of versions) {
    const { id, version, origin } = record;
    const inFolder = folders.entries(id).find((entry) => entry.version === version);
    const release = releases.get(id);
    const isStored = origin === 'published' || (release && versionsOf(release).includes(version));
    const skill =
      (origin === 'folder' ? inFolder?.skill : undefined) ?? (isStored ? stored(record) : undefined);
    if (inFolder || isStored) changed.set(id, withEntry(entries(id), { id, version, record, skill }));
  }
  const added = [...changed.keys()].filter((id) => folders.entries(id).length === 0);
  return { ids: added.length > 0 ? [...folders.ids, ...added].sort() : folders.ids, entries };
}

/** Inserts the entry in order, replacing any entry with the same version. */
function withEntry(entries: readonly VersionEntry[] | undefined, entry: VersionEntry): VersionEntry[] {
  if (!entries) return [entry];
  const index = entries.findIndex((other) => !precedes(other, entry));
  if (index === -1) return [...entries, entry];
  return entries.toSpliced(index, entries[index]?.version === entry.version ? 1 : 0, entry);
}

function precedes({ version: a }: VersionEntry, { version: b }: VersionEntry): boolean {
  if (a === undefined || b === undefined) return b !== undefined;
  return rcompare(a, b) < 0;
}

/** The versions available to one caller. The index lists those that it may call directly. */
export interface Scope extends VersionIndex {
  resolveForCaller(ref: string): Resolution | undefined;
  resolveForSkill(ref: string): Resolution | undefined;
  /** Every version that a handler could call through one entry of its `permissions.skills`. */
  granted(grant: string): readonly VersionEntry[];
}

/** All versions, under the current releases. */
export function fullScope({ ids, entries }: VersionIndex, releases: ReadonlyMap<string, Release>): Scope {
  const resolve = (ref: string): Resolution | undefined => {
    const reference = parseReference(ref);
    return resolveReference(reference, entries(reference.id), releases.get(reference.id));
  };
  const granted = (grant: string): VersionEntry[] =>
    matchingEntries(parseReference(grant), entries(idOf(grant)));
  return { ids, entries, resolveForCaller: resolve, resolveForSkill: resolve, granted };
}

/** Only the versions in the locks. The caller sees the first skill of each; only skills can call the others. */
export function lockedScope(
  locks: readonly Lock[],
  entryOf: (version: LockedVersion) => VersionEntry,
): Scope {
  const heads = new Map(locks.map(([head]) => [head.id, head]));
  const versions = locks.flat().sort((a, b) => rcompare(a.version, b.version));
  const byRef = new Map(versions.flatMap((version) => version.refs.map((ref) => [ref, version] as const)));
  const matches = (ref: string, candidates: readonly LockedVersion[]): LockedVersion[] => {
    const reference = parseReference(ref);
    return candidates.filter(({ id, version }) => id === reference.id && accepts(reference, version));
  };
  const headsOf = (id: string): LockedVersion[] => [heads.get(id) ?? []].flat();
  const toResolution = (version: LockedVersion | undefined): Resolution | undefined =>
    version && { entry: entryOf(version) };
  return {
    ids: [...heads.keys()].sort(),
    entries: (id) => headsOf(id).map(entryOf),
    resolveForCaller: (ref) => toResolution(matches(ref, headsOf(idOf(ref)))[0]),
    resolveForSkill: (ref) => toResolution(byRef.get(ref) ?? matches(ref, versions)[0]),
    granted: (grant) => matches(grant, versions).map(entryOf),
  };
}
