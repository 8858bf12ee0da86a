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
import { Failure, type Problem } from '../core/errors.ts';
import { toVersion } from '../skill/identity.ts';
import type { Skill } from '../skill/skill.ts';
import type { RecordChanges, RecordRow } from './tables.ts';

/** Every decision of the operators. A record is replaced, never changed, so identity tells what a write touched. */
export interface AdminRecords {
  /** By `id@version`. */
  versions: Map<string, VersionRecord & { readonly addedAt: string }>;
  releases: Map<string, ReleaseRecord>;
  agents: Map<string, AgentRecord>;
  /** By name: how many agents have had it and were deleted. */
  deletedAgents: Map<string, number>;
  /** By name, or `name@version` if the pack states one. */
  packs: Map<string, PackRecord>;
  /** When something that cannot be undone first happened. */
  firsts: Map<'agent', string>;
}

export interface ReleaseRecord extends Release {
  /** The stable versions before this one, the latest last. */
  readonly previous: readonly string[];
}

export interface AgentRecord {
  /** SHA-256 in hex. A key is 256 random bits, so it needs no salt or slow hash. */
  readonly keyHash: string;
  readonly pins: readonly Pin[];
  readonly createdAt: string;
  readonly updatedAt: string;
}

export interface PackRecord {
  readonly name: string;
  readonly version?: string;
  readonly description?: string;
  readonly skills: readonly VersionId[];
  readonly publishedAt: string;
}

const KINDS = [
  'versions',
  'releases',
  'agents',
  'deletedAgents',
  'packs',
  'firsts',
] as const satisfies (keyof AdminRecords)[];

export function versionName({ id, version }: Pick<VersionId, 'id' | 'version'>): string {
  return `${id}@${version}`;
}

export function parseRecords(rows: readonly RecordRow[]): AdminRecords {
  return build((kind) =>
    rows.filter((row) => row.kind === kind).map(({ name, record }) => [name, JSON.parse(record)]),
  );
}

export function copyOf(ledger: AdminRecords): AdminRecords {
  return build((kind) => ledger[kind]);
}

export function diffRecords(before: AdminRecords, after: AdminRecords): RecordChanges {
  const changes: RecordChanges = { put: [], remove: [] };
  for (const kind of KINDS) {
    const [was, is]: [Map<string, unknown>, Map<string, unknown>] = [before[kind], after[kind]];
    for (const [name, record] of is)
      if (was.get(name) !== record) changes.put.push({ kind, name, record: JSON.stringify(record) });
    for (const name of was.keys()) if (!is.has(name)) changes.remove.push({ kind, name });
  }
  return changes;
}

/** The versions whose bytes must be kept. */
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
  ledger: AdminRecords,
  stored: ReleaseState['stored'],
  problems: readonly Problem[] = [],
): ReleaseState {
  const agents = new Map([...ledger.agents].map(([name, { pins }]) => [name, pins]));
  return {
    versions: [...ledger.versions.values()],
    releases: new Map(ledger.releases),
    agents,
    stored,
    problems,
  };
}

function build(recordsOf: (kind: keyof AdminRecords) => Iterable<[string, unknown]>): AdminRecords {
  return Object.fromEntries(KINDS.map((kind) => [kind, new Map(recordsOf(kind))])) as unknown as AdminRecords;
}

/** One admin write in the making. Nothing of it is seen until all of it is stored. */
export class Draft {
  /** As it was before the write. */
  readonly catalog: Catalog;
  readonly records: AdminRecords;
  readonly now: string = new Date().toISOString();
  /** The versions whose bytes go into the store with it. */
  readonly retained = new Map<string, Skill>();

  constructor(catalog: Catalog, ledger: AdminRecords) {
    this.catalog = catalog;
    this.records = copyOf(ledger);
  }

  /** The catalog that would follow. */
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

  /** Changes a version's record. A version from a folder gets one here, with the digest given. */
  upsertVersion(skill: VersionId, changes: Partial<Omit<VersionRecord, 'id' | 'version' | 'digest'>>): void {
    const { versions } = this.records;
    const first = {
      origin: 'folder',
      standing: 'released',
      status: 'active',
      reason: null,
      addedAt: this.now,
    } as const;
    versions.set(versionName(skill), {
      ...first,
      ...versions.get(versionName(skill)),
      ...versionIdOf(skill),
      ...changes,
    });
  }

  /** Changes a record that is there, whether or not its version loads. */
  updateVersion(
    id: string,
    version: string,
    changes: Partial<Pick<VersionRecord, 'standing' | 'status' | 'reason'>>,
  ): void {
    const record = this.records.versions.get(versionName({ id, version }));
    if (record) this.records.versions.set(versionName(record), { ...record, ...changes });
  }
}

/** The version that an operator typed, internal or not. */
export function findEntry(catalog: Catalog, id: string, typed: string): VersionEntry & { version: string } {
  const version = toVersion(typed) ?? typed;
  const entry = catalog.entry(id, version);
  if (entry) return { ...entry, version };
  const known = knownEntries(catalog, id).flatMap((other) => other.version ?? []);
  throw new Failure('SKILL_NOT_FOUND', `${id} has no version ${typed}. Versions: ${known.join(', ')}.`);
}

export function knownEntries(catalog: Catalog, id: string): readonly VersionEntry[] {
  const entries = catalog.entries(id);
  if (entries.length > 0) return entries;
  throw new Failure('SKILL_NOT_FOUND', `There is no skill named ${JSON.stringify(id)}.`);
}
