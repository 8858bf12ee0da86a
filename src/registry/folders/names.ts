import { relative } from 'node:path';
import type { Skill } from '../../skill/definition.ts';
import { GUIDE_FILES } from '../../skill/folder/layout.ts';
import { splitVersion, withSuffix } from '../../skill/identity.ts';
import type { Ledger } from './ledger.ts';

export interface Claim {
  root: string;
  skill: Skill;
}

/**
 * The id for each of the skills that ask for `name`. SKILL.md names collide in real collections. A name with several
 * new claimants goes to none of them: each gets a suffix from its own path. An id once given stays.
 */
export function assignIds(name: string, claims: readonly Claim[], ledger: Ledger): string[] {
  if (claims.every(hasManifest)) return claims.map(() => name);
  const heldBy = (rival: Claim[]): string | undefined =>
    rival.some(hasManifest)
      ? name
      : rival.map(({ skill }) => ledger.recall(skill.source.folder)).find((known) => known?.claimed === name)
          ?.id;
  const rank = (rival: Claim[]): number => (rival.some(hasManifest) ? 0 : heldBy(rival) ? 1 : 2);
  const rivals = groupRivals(claims).sort((a, b) => rank(a) - rank(b));
  const ids = new Map<Claim, string>();
  const taken = new Set<string>();
  for (const rival of rivals) {
    const wanted = heldBy(rival) ?? (rivals.length === 1 ? name : undefined);
    const id = wanted && !taken.has(wanted) ? wanted : suffixed(name, rival[0] as Claim, claims, taken);
    taken.add(id);
    for (const claim of rival) ids.set(claim, id);
  }
  return claims.map((claim) => ids.get(claim) ?? name);
}

/** By the path below the root; by the whole path only where that does not tell it apart. */
function suffixed(name: string, claim: Claim, claims: readonly Claim[], taken: ReadonlySet<string>): string {
  const pathOf = ({ root, skill }: Claim): string => relative(root, skill.source.folder);
  const id = withSuffix(name, pathOf(claim));
  const isAmbiguous = claims.some((other) => other.root !== claim.root && pathOf(other) === pathOf(claim));
  return isAmbiguous || taken.has(id) ? withSuffix(name, claim.skill.source.folder) : id;
}

function hasManifest({ skill }: Claim): boolean {
  return !GUIDE_FILES.includes(skill.source.manifest);
}

/** Claims that are one skill go together: all with a manifest, copies of the same bytes, and `x_v1` with `x_v2`. */
function groupRivals(claims: readonly Claim[]): Claim[][] {
  if (claims.length === 1) return [[...claims]];
  const stems = new Map(claims.map((claim) => [claim, splitVersion(claim.skill.source.folder).stem]));
  const manifests = claims.filter(hasManifest);
  const groups = manifests.length > 0 ? [manifests] : [];
  const others = claims.filter((claim) => !hasManifest(claim));
  for (const claim of others.sort((a, b) => (a.skill.source.folder < b.skill.source.folder ? -1 : 1))) {
    const { digest, version } = claim.skill;
    const group =
      groups.find((members) => members.some(({ skill }) => skill.digest === digest)) ??
      groups.find(
        (members) =>
          members.some((member) => stems.get(member) === stems.get(claim)) &&
          members.every(({ skill }) => skill.version !== version),
      );
    if (group) group.push(claim);
    else groups.push([claim]);
  }
  return groups;
}
