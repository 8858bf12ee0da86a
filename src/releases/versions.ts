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

/** Deprecates, revokes or reinstates a version: also one that only an agent's pin still holds. */
export function setStatus(
  draft: Draft,
  id: string,
  typed: string,
  status: VersionStatus,
  reason?: string,
): VersionStatusResult {
  const { catalog, records: ledger } = draft;
  const held = [...ledger.versions.values(), ...pinnedVersions(ledger.agents)].find(
    (other) => other.id === id && other.version === typed,
  );
  const target = held ?? findEntry(catalog, id, typed).skill;
  if (!target) throw new Failure('CONFLICT', `${id}@${typed} does not load; /v1/problems says why.`);
  draft.upsertVersion(target, { status, reason: status === 'active' ? null : (reason ?? null) });
  return { ...versionIdOf(target), status, reason, agents: agentsUsing(ledger, id, target.version) };
}

export function removeVersion(draft: Draft, id: string, typed: string): { removed: VersionId[] } {
  const { version, record } = findEntry(draft.catalog, id, typed);
  const name = versionName({ id, version });
  refuseIfPinned(draft, [{ id, version }]);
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
  if (pack) throw new Failure('CONFLICT', `${name} is part of the pack ${pack[0]}, which is removed as one.`);
  return remove(draft, [record]);
}

/** `name` is all of a pack's versions, `name@version` one of them. What another pack holds too stays. */
export function removePack(draft: Draft, name: string): { removed: VersionId[] } {
  const { packs } = draft.records;
  const named = [...packs].filter(([key, pack]) => key === name || pack.name === name);
  if (named.length === 0) throw new Failure('NOT_FOUND', `There is no pack named ${name}.`);
  for (const [key] of named) packs.delete(key);
  const staying = new Set([...packs.values()].flatMap(({ skills }) => skills.map(versionName)));
  const members = new Map(
    named.flatMap(([, { skills }]) => skills.map((skill) => [versionName(skill), skill] as const)),
  );
  const going = [...members.values()].filter((skill) => !staying.has(versionName(skill)));
  refuseIfPinned(draft, going);
  return remove(draft, going);
}

function refuseIfPinned(
  { records: ledger }: Draft,
  versions: readonly Pick<VersionId, 'id' | 'version'>[],
): void {
  const pinned = versions.flatMap((version) => {
    const agents = agentsUsing(ledger, version.id, version.version);
    return agents.length > 0 ? [`${versionName(version)} is pinned by ${agents.join(', ')}`] : [];
  });
  if (pinned.length > 0)
    throw new Failure('CONFLICT', `${pinned.join('; ')}. Change those pins first, or revoke.`);
}

function remove(draft: Draft, going: readonly VersionId[]): { removed: VersionId[] } {
  const { catalog, records: ledger } = draft;
  const names = new Set(going.map(versionName));
  for (const name of names) ledger.versions.delete(name);
  for (const id of new Set(going.map((version) => version.id))) {
    const release = ledger.releases.get(id);
    if (!release) continue;
    const goes = (version: string | undefined): boolean =>
      version !== undefined && names.has(versionName({ id, version }));
    const serving = versionsOf(release).find(goes);
    if (catalog.entries(id).every(({ version }) => goes(version))) ledger.releases.delete(id);
    else if (serving)
      throw new Failure(
        'CONFLICT',
        `${id}@${serving} is part of the release. Roll back or release another first.`,
      );
    else if (release.previous.some(goes))
      ledger.releases.set(id, { ...release, previous: release.previous.filter((version) => !goes(version)) });
  }
  const needing = workflowsBrokenBy(draft);
  if (needing.length > 0) throw new Failure('CONFLICT', `These workflows need it: ${needing.join(', ')}.`);
  return { removed: going.map(versionIdOf) };
}
