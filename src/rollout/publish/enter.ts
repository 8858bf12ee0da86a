import compare from 'semver/functions/compare.js';
import { Failure } from '../../core/errors.ts';
import { versionIdOf, type VersionId } from '../../registry/rollout-state.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Draft } from '../draft.ts';
import { namedVersions, nameOf } from '../ledger.ts';
import { currentEntry, keepForRelease } from '../releases.ts';
import type { Upload } from './upload.ts';

export interface Entered {
  skills: (VersionId & {
    /** `unchanged`: these very bytes were published already. */
    status: 'published' | 'unchanged';
    /** The version that the bare id means afterwards. */
    stable: string | null;
  })[];
  pack?: string;
}

/** Enters an upload in the ledger, in such a way that no call that works now changes its version. */
export function enter(draft: Draft, { skills, pack }: Upload): Entered {
  const { catalog, ledger } = draft;
  refuseOtherBytes(draft, skills);
  const fresh = skills.filter((skill) => ledger.versions.get(nameOf(skill))?.origin !== 'published');
  for (const id of new Set(fresh.map((skill) => skill.id))) {
    const arriving = fresh.filter((skill) => skill.id === id && !catalog.entry(id, skill.version));
    const isTaken = arriving.length > 0 && holdCurrent(draft, id);
    for (const skill of fresh.filter((other) => other.id === id)) {
      draft.keep(skill);
      const standing = isTaken ? 'unreleased' : 'released';
      draft.mark(skill, { origin: 'published', ...(arriving.includes(skill) && { standing }) });
    }
  }
  const after = draft.preview();
  for (const { id } of fresh) {
    const stable = currentEntry(after, id)?.version;
    // A new id has no traffic to move, so its first version is its release.
    if (stable && !ledger.releases.has(id) && !currentEntry(catalog, id))
      ledger.releases.set(id, { stable, previous: [] });
  }
  const described = skills
    .toSorted((a, b) => a.id.localeCompare(b.id) || compare(a.version, b.version))
    .map((skill) => ({
      ...versionIdOf(skill),
      status: fresh.includes(skill) ? ('published' as const) : ('unchanged' as const),
      stable: currentEntry(after, skill.id)?.version ?? null,
    }));
  return { skills: described, ...(pack && { pack: enterPack(draft, pack, skills, fresh) }) };
}

function refuseOtherBytes({ catalog, ledger }: Draft, skills: readonly Skill[]): void {
  const named = namedVersions(ledger);
  for (const { id, version, digest } of skills) {
    const entry = catalog.entry(id, version);
    const digests = named
      .filter((other) => other.id === id && other.version === version)
      .map((other) => other.digest);
    if (entry && entry.record?.origin !== 'published') digests.push(entry.skill?.digest ?? 'broken');
    if (digests.some((other) => other !== digest))
      throw new Failure(
        'CONFLICT',
        `${id}@${version} exists already, with other bytes. A version never changes: give this one a new number.`,
      );
  }
}

/** Records what the bare id means now as its release. False if it means nothing yet. */
function holdCurrent(draft: Draft, id: string): boolean {
  const current = currentEntry(draft.catalog, id);
  if (current?.skill && !draft.ledger.releases.has(id)) {
    keepForRelease(draft, current.skill);
    draft.ledger.releases.set(id, { stable: current.skill.version, previous: [] });
  }
  return current !== undefined;
}

function enterPack(
  { ledger, now }: Draft,
  pack: NonNullable<Upload['pack']>,
  skills: readonly Skill[],
  fresh: readonly Skill[],
): string {
  const key = pack.version === undefined ? pack.name : `${pack.name}@${pack.version}`;
  const known = ledger.packs.get(key);
  if (known && pack.version !== undefined && fresh.length > 0)
    throw new Failure(
      'CONFLICT',
      `The pack ${key} exists already, with other skills. Give this one a new version.`,
    );
  // A version that was published on its own does not become the pack's to remove.
  const inPacks = new Set([...ledger.packs.values()].flatMap((other) => other.skills.map(nameOf)));
  const members = [
    ...(known?.skills ?? []),
    ...skills.filter((skill) => fresh.includes(skill) || inPacks.has(nameOf(skill))),
  ];
  const distinct = [...new Map(members.map((member) => [nameOf(member), versionIdOf(member)])).values()];
  if (distinct.length > (known?.skills.length ?? 0))
    ledger.packs.set(key, { ...pack, skills: distinct, publishedAt: now });
  return key;
}
