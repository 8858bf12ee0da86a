import { versionKey, type Release, type Standing, type VersionStatus } from '../registry/rollout-state.ts';
import { agentsUsing } from './agents.ts';
import { knownEntries, type Draft } from './draft.ts';
import { nameOf } from './ledger.ts';
import { currentEntry } from './releases.ts';

export interface ReleaseOverview extends Partial<Release> {
  skill: string;
  /** What rollbacks would return to, the next first. */
  previous: string[];
  versions: {
    version?: string;
    digest?: string;
    origin: 'published' | 'folder';
    standing: Standing;
    status: VersionStatus;
    reason?: string;
    agents: string[];
  }[];
}

export interface Usage {
  id: string;
  version: string;
  digest: string;
  status: VersionStatus;
  agents: string[];
}

export function releaseOverview({ catalog, ledger }: Draft, id: string): ReleaseOverview {
  const { canary, shadow, previous = [] } = ledger.releases.get(id) ?? {};
  const versions = knownEntries(catalog, id).map(({ version, skill, record }) => ({
    version,
    digest: skill?.digest ?? record?.digest,
    origin: record?.origin ?? 'folder',
    standing: record?.standing ?? 'released',
    status: record?.status ?? 'active',
    reason: record?.reason ?? undefined,
    agents: agentsUsing(ledger, id, version),
  }));
  return {
    skill: id,
    stable: currentEntry(catalog, id)?.version,
    canary,
    shadow,
    previous: previous.toReversed(),
    versions,
  };
}

/** Each pinned version with the agents that can reach it, also where its folder is gone. */
export function usage({ ledger }: Draft): Usage[] {
  const byKey = new Map<string, Usage>();
  for (const [agent, { pins }] of ledger.agents) {
    for (const { id, version, digest } of pins.flatMap(({ lock }) => lock)) {
      const key = versionKey({ id, version, digest });
      const status = ledger.versions.get(nameOf({ id, version }))?.status ?? 'active';
      const used = byKey.get(key) ?? { id, version, digest, status, agents: [] };
      byKey.set(key, used);
      if (used.agents.at(-1) !== agent) used.agents.push(agent);
    }
  }
  return [...byKey.values()].sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
}
