import type { Problem } from '../core/problem.ts';
import {
  versionsOf,
  type Pin,
  type Release,
  type RolloutState,
  type VersionId,
  type VersionRecord,
} from '../registry/rollout-state.ts';
import type { RecordRow, RecordsWrite } from '../store/rollout/records.ts';

/** Every decision of the operators. A record is replaced, never changed, so identity tells what a write touched. */
export interface Ledger {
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
] as const satisfies (keyof Ledger)[];

export function nameOf({ id, version }: Pick<VersionId, 'id' | 'version'>): string {
  return `${id}@${version}`;
}

export function ledgerFrom(rows: readonly RecordRow[]): Ledger {
  return build((kind) =>
    rows.filter((row) => row.kind === kind).map(({ name, record }) => [name, JSON.parse(record)]),
  );
}

export function copyOf(ledger: Ledger): Ledger {
  return build((kind) => ledger[kind]);
}

export function changesBetween(before: Ledger, after: Ledger): Pick<RecordsWrite, 'put' | 'remove'> {
  const changes: Pick<RecordsWrite, 'put' | 'remove'> = { put: [], remove: [] };
  for (const kind of KINDS) {
    const [was, is]: [Map<string, unknown>, Map<string, unknown>] = [before[kind], after[kind]];
    for (const [name, record] of is)
      if (was.get(name) !== record) changes.put.push({ kind, name, record: JSON.stringify(record) });
    for (const name of was.keys()) if (!is.has(name)) changes.remove.push({ kind, name });
  }
  return changes;
}

/** The versions whose bytes must be kept. */
export function namedVersions({ versions, releases, agents }: Ledger): VersionId[] {
  const isNeeded = ({ id, version, origin }: VersionRecord): boolean => {
    const release = releases.get(id);
    return (
      origin === 'published' || (!!release && [...versionsOf(release), ...release.previous].includes(version))
    );
  };
  return [...[...versions.values()].filter(isNeeded), ...pinnedVersions(agents)];
}

export function pinnedVersions(agents: Ledger['agents']): VersionId[] {
  return [...agents.values()].flatMap(({ pins }) => pins.flatMap(({ lock }) => lock));
}

export function stateOf(
  ledger: Ledger,
  stored: RolloutState['stored'],
  problems: readonly Problem[] = [],
): RolloutState {
  const agents = new Map([...ledger.agents].map(([name, { pins }]) => [name, pins]));
  return {
    versions: [...ledger.versions.values()],
    releases: new Map(ledger.releases),
    agents,
    stored,
    problems,
  };
}

function build(recordsOf: (kind: keyof Ledger) => Iterable<[string, unknown]>): Ledger {
  return Object.fromEntries(KINDS.map((kind) => [kind, new Map(recordsOf(kind))])) as unknown as Ledger;
}
