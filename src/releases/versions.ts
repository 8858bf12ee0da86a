import { type VersionId, versionIdOf, versionsOf, type VersionStatus } from '../catalog/release-state.ts';
import { Failure } from '../core/errors.ts';
import { agentsUsing } from './agents.ts';
import { type Draft, findEntry, pinnedVersions, versionName } from './records.ts';
import { workflowsBrokenBy } from './rollout.ts';

export interface VersionStatusResult extends VersionId {
  status: VersionStatus;
  reason?: string;
  agents: string[];
}

/** Deprecates, revokes or reinstates a version, including one that exists only in an agent's pin. */
export function setStatus(
  draft: Draft,
  id: string,
  requested: string,
  status: VersionStatus,
  reason?: string,
): VersionStatusResult {
  const { catalog, records } = draft;
  const stored = [...records.versions.values(), ...pinnedVersions(records.agents)].find(
    (other) => other.id === id && other.version === requested,
  );
  const target = stored ?? findEntry(catalog, id, requested).skill;
  if (!target)
    throw new Failure('CONFLICT', `${id}@${requested} does not load; see /v1/problems for the cause.`);
  draft.upsertVersion(target, { status, reason: status === 'active' ? null : (reason ?? null) });
  return { ...versionIdOf(target), status, reason, agents: agentsUsing(records, id, target.version) };
}

export function removeVersion(draft: Draft, id: string, requested: string): { removed: VersionId[] } {
  const { version, record } = findEntry(draft.catalog, id, requested);
  const name = versionName({ id, version });
  assertNotPinned(draft, [{ id, version }]);
  if (
    !record ||
    (record.origin === 'folder' && draft.catalog.folders.skills.some((skill) => versionName(skill) === name))
  )
    throw new Failure(
      'CONFLICT',
      `${name} comes from a skills folder. Delete the folder, or revoke the version.`,
    );
  const pack = [...draft.records.packs].find(([, { skills }]) =>
    skills.some((skill) => versionName(skill) === name),
  );
  if (pack)
    throw new Failure('CONFLICT', `${name} is part of the pack ${pack[0]}. Remove the whole pack instead.`);
  return remove(draft, [record]);
}

/** `name` removes all versions of a pack, and `name@version` removes one. Skills that are also in another pack stay. */
export function removePack(draft: Draft, name: string): { removed: VersionId[] } {
  const { packs } = draft.records;
  const matches = [...packs].filter(([key, pack]) => key === name || pack.name === name);
  if (matches.length === 0) throw new Failure('NOT_FOUND', `There is no pack named ${name}.`);
  for (const [key] of matches) packs.delete(key);
  const inOtherPacks = new Set([...packs.values()].flatMap(({ skills }) => skills.map(versionName)));
  const members = new Map(
    matches.flatMap(([, { skills }]) => skills.map((skill) => [versionName(skill), skill] as const)),
  );
  const toRemove = [...members.values()].filter((skill) => !inOtherPacks.has(versionName(skill)));
  assertNotPinned(draft, toRemove);
  return remove(draft, toRemove);
}

function assertNotPinned({ records }: Draft, versions: readonly Pick<VersionId, 'id' | 'version'>[]): void {
  const pinned = versions.flatMap((version) => {
    const agents = agentsUsing(records, version.id, version.version);
    return agents.length > 0 ? [`${versionName(version)} is pinned by ${agents.join(', ')}`] : [];
  });
  if (pinned.length > 0)
    throw new Failure(
      'CONFLICT',
      `${pinned.join('; ')}. Change those pins first, or revoke the version instead.`,
    );
}

function remove(draft: Draft, toRemove: readonly VersionId[]): { removed: VersionId[] } {
  const { catalog, records } = draft;
  const names = new Set(toRemove.map(versionName));
  for (const name of names) records.versions.delete(name);
  for (const id of new Set(toRemove.map((version) => version.id))) {
    const release = records.releases.get(id);
    if (!release) continue;
    const isRemoved = (version: string | undefined): boolean =>
      version !== undefined && names.has(versionName({ id, version }));
    const inRelease = versionsOf(release).find(isRemoved);
    if (catalog.entries(id).every(({ version }) => isRemoved(version))) records.releases.delete(id);
    else if (inRelease)
      throw new Failure(
        'CONFLICT',
        `${id}@${inRelease} is part of the release. Roll back or release another version first.`,
      );
    else if (release.previous.some(isRemoved))
      records.releases.set(id, {
        ...release,
        previous: release.previous.filter((version) => !isRemoved(version)),
      });
  }
  const dependents = workflowsBrokenBy(draft);
  if (dependents.length > 0)
    throw new Failure('CONFLICT', `These workflows need it: ${dependents.join(', ')}.`);
  return { removed: toRemove.map(versionIdOf) };
}
