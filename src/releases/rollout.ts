import type { Catalog } from '../catalog/catalog.ts';
import {
  type Release,
  type Standing,
  type TrafficShare,
  versionKey,
  type VersionStatus,
} from '../catalog/release-state.ts';
import { isRevoked, resolveReference, type VersionEntry } from '../catalog/resolve.ts';
import { Failure } from '../core/errors.ts';
import type { Skill } from '../skill/skill.ts';
import { agentsUsing } from './agents.ts';
import { RELEASE_LIMITS } from './limits.ts';
import { type Draft, findEntry, knownEntries, versionName } from './records.ts';

export interface ReleaseRequest {
  /** Absent: the current one. */
  stable?: string;
  canary?: TrafficShare | null;
  shadow?: TrafficShare | null;
}

export interface ReleaseResponse extends Release {
  skill: string;
  warnings?: string[];
}

/** Replaces a skill's whole release: a canary or shadow that is not named ends. */
export function release(draft: Draft, id: string, request: ReleaseRequest): ReleaseResponse {
  const { catalog, records: ledger } = draft;
  const current = currentEntry(catalog, id, knownEntries(catalog, id));
  const wanted = request.stable ?? current?.version;
  if (wanted === undefined)
    throw new Failure('INVALID_PARAMS', `${id} has no stable version yet: name one as "stable".`);
  const stable = hold(draft, id, wanted);
  const [canary, shadow] = (['canary', 'shadow'] as const).map((role) => {
    const share = request[role];
    if (!share) return undefined;
    const { version } = hold(draft, id, share.version);
    if (version === stable.version)
      throw new Failure('INVALID_PARAMS', `The ${role} must be another version than the stable one.`);
    return { version, percent: share.percent };
  });

  let previous = ledger.releases.get(id)?.previous ?? [];
  if (current?.version !== undefined && current.version !== stable.version) {
    if (current.skill) keepForRelease(draft, current.skill);
    previous = [...previous, current.version].slice(-RELEASE_LIMITS.previousStables);
  }
  endCanary(draft, id);
  draft.updateVersion(id, stable.version, { standing: 'released' });
  if (canary && ledger.versions.get(versionName({ id, ...canary }))?.standing === 'unreleased')
    draft.updateVersion(id, canary.version, { standing: 'canary' });
  return settle(draft, id, { stable: stable.version, canary, shadow }, previous);
}

/** Ends any canary or shadow; with neither, returns to the latest earlier stable version that can still run. */
export function rollBack(draft: Draft, id: string): ReleaseResponse {
  knownEntries(draft.catalog, id);
  const current = draft.records.releases.get(id);
  if (current?.canary ?? current?.shadow) {
    endCanary(draft, id);
    return settle(draft, id, { stable: current.stable }, current.previous);
  }
  const previous = [...(current?.previous ?? [])];
  for (let stable = previous.pop(); current && stable !== undefined; stable = previous.pop()) {
    // A version whose folder is gone is in the catalog only while a release names it.
    draft.records.releases.set(id, { stable, previous });
    const entry = draft.preview().entry(id, stable);
    if (stable === current.stable || !entry?.skill || isRevoked(entry)) continue;
    draft.updateVersion(id, current.stable, { standing: 'rolled_back' });
    draft.updateVersion(id, stable, { standing: 'released' });
    return settle(draft, id, { stable }, previous);
  }
  throw new Failure('CONFLICT', `${id} has no canary, no shadow and no earlier stable version to return to.`);
}

/** What the bare id means, internal or not. */
export function currentEntry(
  catalog: Catalog,
  id: string,
  entries = catalog.entries(id),
): VersionEntry | undefined {
  return resolveReference({ id, kind: 'bare' }, entries, catalog.state.releases.get(id))?.entry;
}

/** Stores a version's bytes, so that its release outlives its folder and holds on every replica. */
export function keepForRelease(draft: Draft, skill: Skill): void {
  draft.retain(skill);
  draft.upsertVersion(skill, {});
}

/** The workflows that run before the write and would not after it. */
export function workflowsBrokenBy(draft: Draft): string[] {
  const after = draft.preview();
  const { view, workflows } = draft.catalog;
  return workflows
    .filter(
      (skill) =>
        view.link(skill).skill && after.entry(skill.id, skill.version) && !after.view.link(skill).skill,
    )
    .map(versionName);
}

function hold(draft: Draft, id: string, typed: string): Skill {
  const entry = findEntry(draft.catalog, id, typed);
  const name = versionName(entry);
  if (isRevoked(entry)) throw new Failure('CONFLICT', `${name} was revoked, so it cannot be released.`);
  if (!entry.skill || !draft.catalog.view.link(entry.skill).skill)
    throw new Failure('CONFLICT', `${name} does not load, so it cannot be released; /v1/problems says why.`);
  keepForRelease(draft, entry.skill);
  return entry.skill;
}

function endCanary(draft: Draft, id: string): void {
  const version = draft.records.releases.get(id)?.canary?.version;
  if (
    version !== undefined &&
    draft.records.versions.get(versionName({ id, version }))?.standing === 'canary'
  )
    draft.updateVersion(id, version, { standing: 'unreleased' });
}

function settle(draft: Draft, id: string, next: Release, previous: readonly string[]): ReleaseResponse {
  draft.records.releases.set(id, { ...next, previous });
  const warnings = workflowsBrokenBy(draft).map(
    (name) => `The workflow ${name} does not fit this release; /v1/problems says why.`,
  );
  return { skill: id, ...next, ...(warnings.length > 0 && { warnings }) };
}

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

export interface VersionUsage {
  id: string;
  version: string;
  digest: string;
  status: VersionStatus;
  agents: string[];
}

export function releaseOverview({ catalog, records: ledger }: Draft, id: string): ReleaseOverview {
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
export function versionUsage({ records: ledger }: Draft): VersionUsage[] {
  const byKey = new Map<string, VersionUsage>();
  for (const [agent, { pins }] of ledger.agents) {
    for (const { id, version, digest } of pins.flatMap(({ lock }) => lock)) {
      const key = versionKey({ id, version, digest });
      const status = ledger.versions.get(versionName({ id, version }))?.status ?? 'active';
      const used = byKey.get(key) ?? { id, version, digest, status, agents: [] };
      byKey.set(key, used);
      if (used.agents.at(-1) !== agent) used.agents.push(agent);
    }
  }
  return [...byKey.values()].sort((a, b) => versionName(a).localeCompare(versionName(b)));
}
