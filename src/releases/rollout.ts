import type { Catalog } from '../catalog/catalog.ts';
import {
  type Release,
  type Standing,
  type TrafficShare,
  versionKey,
  versionsOf,
  type VersionStatus,
} from '../catalog/release-state.ts';
import { isRevoked, resolveReference, type VersionEntry } from '../catalog/resolve.ts';
import { Failure } from '../core/errors.ts';
import type { Skill } from '../skill/skill.ts';
import { agentsUsing } from './agents.ts';
import { RELEASE_LIMITS } from './limits.ts';
import { type Draft, findEntry, knownEntries, versionName } from './records.ts';

interface Precondition {
  /** The write fails with `CONFLICT` unless the release still has this revision. */
  if_revision?: number;
}

interface ReleaseRequest extends Precondition {
  /** Default: the current stable version. */
  stable?: string;
  canary?: TrafficShare | null;
  shadow?: TrafficShare | null;
}

export interface ReleaseResponse extends Release {
  skill: string;
  revision: number;
  warnings?: string[];
  /** After a rollback: the version that no longer gets calls, and the unfinished jobs that are still locked to it. */
  withdrawn?: { version: string; jobs?: number };
}

/** Replaces a skill's whole release. An existing canary or shadow ends unless the request includes it. */
export function release(draft: Draft, id: string, request: ReleaseRequest): ReleaseResponse {
  const { catalog, records } = draft;
  const current = currentEntry(catalog, id, knownEntries(catalog, id));
  const revision = nextRevision(draft, id, request);
  const requested = request.stable ?? current?.version;
  if (requested === undefined)
    throw new Failure('INVALID_PARAMS', `${id} has no stable version yet. Specify one in "stable".`);
  const stable = retainReleasable(draft, id, requested);
  const [canary, shadow] = (['canary', 'shadow'] as const).map((role) => {
    const share = request[role];
    if (!share) return undefined;
    const { version } = retainReleasable(draft, id, share.version);
    if (version === stable.version)
      throw new Failure('INVALID_PARAMS', `The ${role} version must differ from the stable version.`);
    return { version, percent: share.percent };
  });

  let previous = records.releases.get(id)?.previous ?? [];
  if (current?.version !== undefined && current.version !== stable.version) {
    if (current.skill) retainForRelease(draft, current.skill);
    previous = [...previous, current.version].slice(-RELEASE_LIMITS.previousStables);
  }
  endCanary(draft, id);
  draft.updateVersion(id, stable.version, { standing: 'released' });
  if (canary && records.versions.get(versionName({ id, ...canary }))?.standing === 'unreleased')
    draft.updateVersion(id, canary.version, { standing: 'canary' });
  return setRelease(draft, id, { stable: stable.version, canary, shadow, revision }, previous);
}

/**
 * Ends the canary and shadow. If there is neither, restores the most recent stable version that can still run.
 * The versions that it withdraws stop being rollback targets, so a further rollback cannot bring them back.
 */
export function rollBack(draft: Draft, id: string, request: Precondition = {}): ReleaseResponse {
  knownEntries(draft.catalog, id);
  const revision = nextRevision(draft, id, request);
  const current = draft.records.releases.get(id);
  const previous = current?.previous.filter((version) => !versionsOf(current).includes(version)) ?? [];
  if (current?.canary ?? current?.shadow) {
    endCanary(draft, id);
    const withdrawn = current.canary && { version: current.canary.version };
    return { ...setRelease(draft, id, { stable: current.stable, revision }, previous), withdrawn };
  }
  for (let stable = previous.pop(); current && stable !== undefined; stable = previous.pop()) {
    // Set the release first: a version whose folder was deleted is in the catalog only while a release references it.
    draft.records.releases.set(id, { stable, previous });
    const entry = draft.preview().entry(id, stable);
    if (!entry?.skill || isRevoked(entry)) continue;
    draft.updateVersion(id, current.stable, { standing: 'rolled_back' });
    draft.updateVersion(id, stable, { standing: 'released' });
    return {
      ...setRelease(draft, id, { stable, revision }, previous),
      withdrawn: { version: current.stable },
    };
  }
  throw new Failure(
    'CONFLICT',
    `${id} has no canary, no shadow and no earlier stable version to roll back to.`,
  );
}

/** Returns the version that the id resolves to without a range, including for an internal skill. */
export function currentEntry(
  catalog: Catalog,
  id: string,
  entries = catalog.entries(id),
): VersionEntry | undefined {
  return resolveReference({ id, kind: 'bare' }, entries, catalog.state.releases.get(id))?.entry;
}

/** Stores a version's files, so that the release works on every replica and after the folder is deleted. */
export function retainForRelease(draft: Draft, skill: Skill): void {
  draft.retain(skill);
  draft.upsertVersion(skill, {});
}

/** Lists the workflows that link before the write but would not link after it. */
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

function retainReleasable(draft: Draft, id: string, requested: string): Skill {
  const entry = findEntry(draft.catalog, id, requested);
  const name = versionName(entry);
  if (isRevoked(entry)) throw new Failure('CONFLICT', `${name} was revoked, so it cannot be released.`);
  if (!entry.skill || !draft.catalog.view.link(entry.skill).skill)
    throw new Failure('CONFLICT', `${name} fails to load, so it cannot be released. See /v1/problems.`);
  retainForRelease(draft, entry.skill);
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

/** 0 for a skill that has never been released. */
function revisionOf({ records }: Pick<Draft, 'records'>, id: string): number {
  const current = records.releases.get(id);
  return current ? (current.revision ?? 1) : 0;
}

function nextRevision(draft: Draft, id: string, { if_revision }: Precondition): number {
  const revision = revisionOf(draft, id);
  if (if_revision === undefined || if_revision === revision) return revision + 1;
  throw new Failure(
    'CONFLICT',
    `The release of ${id} is at revision ${revision}, not ${if_revision}. Nothing was changed.`,
  );
}

function setRelease(
  draft: Draft,
  id: string,
  next: Release & { revision: number },
  previous: readonly string[],
): ReleaseResponse {
  draft.records.releases.set(id, { ...next, previous });
  const warnings = workflowsBrokenBy(draft).map(
    (name) => `The workflow ${name} is incompatible with this release. See /v1/problems.`,
  );
  return { skill: id, ...next, ...(warnings.length > 0 && { warnings }) };
}

export interface ReleaseOverview extends Partial<Release> {
  skill: string;
  revision: number;
  /** The rollback targets, most recent first. */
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

interface VersionUsage {
  id: string;
  version: string;
  digest: string;
  status: VersionStatus;
  agents: string[];
}

export function releaseOverview({ catalog, records }: Draft, id: string): ReleaseOverview {
  const { canary, shadow, previous = [] } = records.releases.get(id) ?? {};
  const versions = knownEntries(catalog, id).map(({ version, skill, record }) => ({
    version,
    digest: skill?.digest ?? record?.digest,
    origin: record?.origin ?? 'folder',
    standing: record?.standing ?? 'released',
    status: record?.status ?? 'active',
    reason: record?.reason ?? undefined,
    agents: agentsUsing(records, id, version),
  }));
  return {
    skill: id,
    revision: revisionOf({ records }, id),
    stable: currentEntry(catalog, id)?.version,
    canary,
    shadow,
    previous: previous.toReversed(),
    versions,
  };
}

/** The skills that have a release or a published version, by id. */
export function listReleases({
  catalog,
  records,
}: Draft): (Partial<Release> & { skill: string; unreleased: string[] })[] {
  const ids = new Set([...records.releases.keys(), ...[...records.versions.values()].map(({ id }) => id)]);
  return [...ids].sort().map((id) => {
    const { canary, shadow } = records.releases.get(id) ?? {};
    const unreleased = catalog
      .entries(id)
      .flatMap(({ record }) => (record?.standing === 'unreleased' ? [record.version] : []));
    return { skill: id, stable: currentEntry(catalog, id)?.version, canary, shadow, unreleased };
  });
}

/** Lists each pinned version with the agents that can call it, including versions whose folder was deleted. */
export function versionUsage({ records }: Draft): VersionUsage[] {
  const byKey = new Map<string, VersionUsage>();
  for (const [agent, { pins }] of records.agents) {
    for (const { id, version, digest } of pins.flatMap(({ lock }) => lock)) {
      const key = versionKey({ id, version, digest });
      const status = records.versions.get(versionName({ id, version }))?.status ?? 'active';
      const usage = byKey.get(key) ?? { id, version, digest, status, agents: [] };
      byKey.set(key, usage);
      if (usage.agents.at(-1) !== agent) usage.agents.push(agent);
    }
  }
  return [...byKey.values()].sort((a, b) => versionName(a).localeCompare(versionName(b)));
}
