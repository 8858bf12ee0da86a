import type { Catalog } from '../catalog/catalog.ts';
import {
  type Pin,
  type Release,
  type ReleaseState,
  type VersionId,
  versionIdOf,
  versionKey,
  type VersionRecord,
  versionsOf,
} from '../catalog/release-state.ts';
import type { VersionEntry } from '../catalog/resolve.ts';
import type { OperatorRole } from '../core/call.ts';
import { Failure, type Problem } from '../core/errors.ts';
import { toVersion } from '../skill/identity.ts';
import type { Skill } from '../skill/skill.ts';
import type { RecordChanges, RecordRow } from './tables.ts';

/** All state set through the admin API. Records are immutable, so a write's changes are found by object identity. */
export interface AdminRecords {
  /** By `id@version`. */
  versions: Map<string, VersionRecord & { readonly addedAt: string }>;
  releases: Map<string, ReleaseRecord>;
  agents: Map<string, AgentRecord>;
  /** By name: how many agents with that name have been deleted. */
  deletedAgents: Map<string, number>;
  keys: Map<string, KeyRecord>;
  deletedKeys: Map<string, number>;
  /** By name, or by `name@version` if the pack declares a version. */
  packs: Map<string, PackRecord>;
  /** When an irreversible event first happened. Creating the first agent disables keyless access permanently. */
  firsts: Map<'agent', string>;
}

interface ReleaseRecord extends Release {
  /** Earlier stable versions, oldest first. */
  readonly previous: readonly string[];
  /** Increases with each release and rollback. Absent means 1. */
  readonly revision?: number;
}

export interface AgentRecord {
  /** SHA-256 in hex. */
  readonly keyHash: string;
  readonly pins: readonly Pin[];
  readonly workspaces?: true;
  readonly createdAt: string;
  readonly updatedAt: string;
}

export interface KeyRecord {
  readonly keyHash: string;
  readonly role: OperatorRole;
  readonly createdAt: string;
  readonly createdBy: string;
}

export interface PackRecord {
  readonly name: string;
  readonly version?: string;
  readonly description?: string;
  readonly skills: readonly VersionId[];
  readonly publishedAt: string;
}

/** An uncommitted admin write. None of its changes are visible until all of them are committed. */
export class Draft {
  /** The catalog before the write. */
  readonly catalog: Catalog;
  readonly records: AdminRecords;
  readonly now: string = new Date().toISOString();
  /** The versions whose files are stored as part of the write. */
  readonly retained = new Map<string, Skill>();

  constructor(catalog: Catalog, records: AdminRecords) {
    this.catalog = catalog;
    this.records = copyRecords(records);
  }

  /** Returns the catalog that committing the draft would produce. */
  preview(): Catalog {
    const { stored } = this.catalog.state;
    const state = toReleaseState(
      this.records,
      (version) => stored(version) ?? this.retained.get(versionKey(version)),
    );
    return this.catalog.with({ state });
  }

  retain(skill: Skill): void {
    this.retained.set(versionKey(skill), skill);
  }

  /** Updates a version's record. Creates the record, with the given digest, for a folder version that has none. */
  upsertVersion(skill: VersionId, changes: Partial<Omit<VersionRecord, 'id' | 'version' | 'digest'>>): void {
    const { versions } = this.records;
    const defaults = {
      origin: 'folder',
      standing: 'released',
      status: 'active',
      reason: null,
      addedAt: this.now,
    } as const;
    versions.set(versionName(skill), {
      ...defaults,
      ...versions.get(versionName(skill)),
      ...versionIdOf(skill),
      ...changes,
    });
  }

  /** Updates a version's record if it exists, even if the version fails to load. */
  updateVersion(
    id: string,
    version: string,
    changes: Partial<Pick<VersionRecord, 'standing' | 'status' | 'reason'>>,
  ): void {
    const record = this.records.versions.get(versionName({ id, version }));
    if (record) this.records.versions.set(versionName(record), { ...record, ...changes });
  }
}

/** Stored in the `kind` column, so these names must not change. */
const KINDS = [
  'versions',
  'releases',
  'agents',
  'deletedAgents',
  'keys',
  'deletedKeys',
  'packs',
  'firsts',
] as const satisfies (keyof AdminRecords)[];

export function versionName({ id, version }: Pick<VersionId, 'id' | 'version'>): string {
  return `${id}@${version}`;
}

export function parseRecords(rows: readonly RecordRow[]): AdminRecords {
  return buildRecords((kind) =>
    rows.filter((row) => row.kind === kind).map(({ name, record }) => [name, JSON.parse(record)]),
  );
}

function copyRecords(records: AdminRecords): AdminRecords {
  return buildRecords((kind) => records[kind]);
}

export function diffRecords(before: AdminRecords, after: AdminRecords): RecordChanges {
  const changes: RecordChanges = { put: [], remove: [] };
  for (const kind of KINDS) {
    const [old, current]: [Map<string, unknown>, Map<string, unknown>] = [before[kind], after[kind]];
    for (const [name, record] of current)
      if (old.get(name) !== record) changes.put.push({ kind, name, record: JSON.stringify(record) });
    for (const name of old.keys()) if (!current.has(name)) changes.remove.push({ kind, name });
  }
  return changes;
}

/** Lists the versions whose files must stay in the store. */
export function referencedVersions({ versions, releases, agents }: AdminRecords): VersionId[] {
  const isNeeded = ({ id, version, origin }: VersionRecord): boolean => {
    const release = releases.get(id);
    return (
      origin === 'published' || (!!release && [...versionsOf(release), ...release.previous].includes(version))
    );
  };
  return [...[...versions.values()].filter(isNeeded), ...pinnedVersions(agents)];
}

export function pinnedVersions(agents: AdminRecords['agents']): VersionId[] {
  return [...agents.values()].flatMap(({ pins }) => pins.flatMap(({ lock }) => lock));
}

export function toReleaseState(
  records: AdminRecords,
  stored: ReleaseState['stored'],
  problems: readonly Problem[] = [],
): ReleaseState {
  const agents = new Map([...records.agents].map(([name, { pins }]) => [name, pins]));
  return {
    versions: [...records.versions.values()],
    releases: new Map(records.releases),
    agents,
    stored,
    problems,
  };
}

function buildRecords(recordsOf: (kind: keyof AdminRecords) => Iterable<[string, unknown]>): AdminRecords {
  return Object.fromEntries(KINDS.map((kind) => [kind, new Map(recordsOf(kind))])) as unknown as AdminRecords;
}

/** Finds a version as an operator entered it, including versions of internal skills. Throws if there is none. */
export function findEntry(
  catalog: Catalog,
  id: string,
  requested: string,
): VersionEntry & { version: string } {
  const version = toVersion(requested) ?? requested;
  const entry = catalog.entry(id, version);
  if (entry) return { ...entry, version };
  const known = knownEntries(catalog, id).flatMap((other) => other.version ?? []);
  throw new Failure('SKILL_NOT_FOUND', `${id} has no version ${requested}. Versions: ${known.join(', ')}.`);
}

/** Returns the versions of a skill. Throws if there are none. */
export function knownEntries(catalog: Catalog, id: string): readonly VersionEntry[] {
  const entries = catalog.entries(id);
  if (entries.length > 0) return entries;
  throw new Failure('SKILL_NOT_FOUND', `There is no skill named ${JSON.stringify(id)}.`);
}
