import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, relative } from 'node:path';
import type { Skill } from '../../skill/definition.ts';
import { GUIDE_FILES } from '../../skill/folder/layout.ts';
import { splitVersion, withSuffix } from '../../skill/identity.ts';

export interface Claim {
  root: string;
  skill: Skill;
}

/** By folder: the name that its SKILL.md claimed, and the id that it was given. */
type Ledger = Map<string, [claimed: string, given: string]>;

/**
 * Gives ids to SKILL.md skills, whose names collide in real collections. A name with several claimants goes
 * to none of them: each gets a suffix from its own path. An id once given stays, whatever comes or goes later.
 */
export class Names {
  #given: Ledger = new Map();
  #isSaved = true;

  /** `claims` all have one id. Returns the id for each. */
  assign(name: string, claims: readonly Claim[]): string[] {
    const rivals = groupRivals(claims);
    const ids = new Map<Claim, string>();
    const taken = new Set<string>();
    const remembered = (rival: Claim[]): string | undefined =>
      rival.some(hasManifest) ? name : rival.map(({ skill }) => this.#recall(skill)).find(Boolean);
    const rank = (rival: Claim[]): number => (rival.some(hasManifest) ? 0 : remembered(rival) ? 1 : 2);

    for (const rival of rivals.sort((a, b) => rank(a) - rank(b))) {
      const { root, skill } = rival[0] as Claim;
      const { folder } = skill.source;
      const path = relative(root, folder);
      const isAmbiguous = claims.some(
        (other) => other.root !== root && relative(other.root, other.skill.source.folder) === path,
      );
      const choices = [
        remembered(rival),
        rivals.length === 1 ? name : undefined,
        isAmbiguous ? undefined : withSuffix(name, path),
      ];
      const id = choices.find((choice) => choice && !taken.has(choice)) ?? withSuffix(name, folder);
      taken.add(id);
      for (const claim of rival) ids.set(claim, id);
    }
    for (const [claim, id] of ids)
      if (!hasManifest(claim) && this.#recall(claim.skill) !== id) {
        this.#given.set(claim.skill.source.folder, [name, id]);
        this.#isSaved = false;
      }
    return claims.map((claim) => ids.get(claim) ?? name);
  }

  /** With no file, or a damaged one, ids are worked out afresh. */
  async restore(file: string): Promise<void> {
    const parse = (text: string): Ledger => new Map(JSON.parse(text) as Ledger);
    this.#given = await readFile(file, 'utf8')
      .then(parse)
      .catch(() => this.#given);
  }

  async save(file: string): Promise<void> {
    if (this.#isSaved) return;
    const draft = `${file}.${randomUUID()}`;
    await mkdir(dirname(file), { recursive: true });
    await writeFile(draft, JSON.stringify([...this.#given]));
    await rename(draft, file);
    this.#isSaved = true;
  }

  #recall(skill: Skill): string | undefined {
    const [claimed, given] = this.#given.get(skill.source.folder) ?? [];
    return claimed === skill.id ? given : undefined;
  }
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
