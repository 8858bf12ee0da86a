import type { Problem } from '../core/errors.ts';
import type { Skill } from '../skill/skill.ts';

/** Files alone do not name a version: its id and number may come from a folder's name. */
export interface VersionId {
  readonly id: string;
  readonly version: string;
  readonly digest: string;
}

/** What operators have decided, as the catalog needs it. */
export interface ReleaseState {
  readonly versions: readonly VersionRecord[];
  readonly releases: ReadonlyMap<string, Release>;
  readonly agents: ReadonlyMap<string, readonly Pin[]>;
  /** The definition of a version whose bytes are stored, unless this process could not load it. */
  readonly stored: (version: VersionId) => Skill | undefined;
  /** Why it could not. */
  readonly problems: readonly Problem[];
}

export const EMPTY_RELEASE_STATE: ReleaseState = {
  versions: [],
  releases: new Map(),
  agents: new Map(),
  stored: () => undefined,
  problems: [],
};

export interface VersionRecord extends VersionId {
  /** A published version outranks a folder. A folder's record stands in only while a release names it. */
  readonly origin: 'published' | 'folder';
  readonly standing: Standing;
  readonly status: VersionStatus;
  readonly reason: string | null;
}

/** Ranges skip `unreleased` versions, and take `canary` and `rolled_back` ones only if nothing else fits. */
export type Standing = 'unreleased' | 'canary' | 'released' | 'rolled_back';

export type VersionStatus = 'active' | 'deprecated' | 'revoked';

export interface Release {
  readonly stable: string;
  readonly canary?: TrafficShare;
  readonly shadow?: TrafficShare;
}

export interface TrafficShare {
  readonly version: string;
  readonly percent: number;
}

/** Everything that a skill can reach, fixed to digests. The skill itself comes first. */
export type Lock = readonly [LockedVersion, ...LockedVersion[]];

export interface LockedVersion extends VersionId {
  /** The references that meant this version when the lock was made. */
  readonly refs: readonly string[];
}

export interface Pin {
  /** As the operator wrote it. */
  readonly range: string;
  readonly lock: Lock;
}

export function versionIdOf({ id, version, digest }: VersionId): VersionId {
  return { id, version, digest };
}

export function versionKey({ id, version, digest }: VersionId): string {
  return `${id}@${version}#${digest}`;
}

export function versionsOf({ stable, canary, shadow }: Release): string[] {
  return [stable, canary?.version, shadow?.version].filter((version) => version !== undefined);
}
