import type { Problem } from '../core/errors.ts';
import type { Skill } from '../skill/skill.ts';

/** The releases, pins and version records that operators have set, in the form that the catalog needs. */
export interface ReleaseState {
  readonly versions: readonly VersionRecord[];
  /** By skill id. */
  readonly releases: ReadonlyMap<string, Release>;
  /** By agent name. */
  readonly agents: ReadonlyMap<string, readonly Pin[]>;
  /** Returns a stored version, or undefined if this process could not load it. */
  readonly stored: (version: VersionId) => Skill | undefined;
  /** The problems found while loading stored versions. */
  readonly problems: readonly Problem[];
}

export const EMPTY_RELEASE_STATE: ReleaseState = {
  versions: [],
  releases: new Map(),
  agents: new Map(),
  stored: () => undefined,
  problems: [],
};

/** The digest alone does not identify a version, because its id and number may come from outside its files. */
export interface VersionId {
  readonly id: string;
  readonly version: string;
  readonly digest: string;
}

export interface VersionRecord extends VersionId {
  /**
   * A published version takes precedence over a folder. The stored copy of a folder's version is used only if the
   * folder is gone and a release still refers to it.
   */
  readonly origin: 'published' | 'folder';
  readonly standing: Standing;
  readonly status: VersionStatus;
  readonly reason: string | null;
}

/** Ranges skip `unreleased` versions, and use `canary` and `rolled_back` ones only if nothing else matches. */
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

/** A skill and every skill that it can call, each locked to a digest. The skill itself is first. */
export type Lock = readonly [LockedVersion, ...LockedVersion[]];

export interface LockedVersion extends VersionId {
  /** The references that resolved to this version when the lock was created. */
  readonly refs: readonly string[];
}

export interface Pin {
  /** The range as the operator wrote it. */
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
