import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import type { Problem } from '../core/errors.ts';
import { replaceFile } from '../core/files.ts';
import type { Yielder } from '../core/time-slice.ts';
import { SKILL_MD_FILES } from '../skill/folder.ts';
import { splitVersion, withHashSuffix } from '../skill/identity.ts';
import type { Skill } from '../skill/skill.ts';
import type { FolderEntry, Root } from './root.ts';

/** What the skills roots held at one moment. */
export interface FolderSkills {
  /** One for each id and version. */
  readonly skills: readonly Skill[];
  /** Versions that are there but cannot be served. A caller who means one must not get an older one instead. */
  readonly broken: readonly { id: string; version?: string }[];
  readonly problems: readonly Problem[];
}

/** The operator's policy: gives the skill as it may run, or refuses it. */
export type Admit = (skill: Skill) => { skill?: Skill; problems: readonly Problem[] };

/** Puts the folders of all roots together. An unchanged folder gives the same `Skill` object each time. */
export class Assembler {
  readonly #ledger: IdHistory;
  readonly #admit: Admit;
  readonly #verdicts = new WeakMap<Skill, ReturnType<Admit> & { id: string }>();

  constructor(ledger: IdHistory, admit: Admit) {
    this.#ledger = ledger;
    this.#admit = admit;
  }

  async assemble(roots: readonly Root[], pace: Yielder): Promise<FolderSkills> {
    const skills: Skill[] = [];
    const broken: { id: string; version?: string }[] = [];
    const problems = roots.flatMap((root) => root.problems);
    const claims = new Map<string, Claim[]>();
    const unloaded: FolderEntry[] = [];
    for (const entry of roots.flatMap((root) => [...root.entries.values()])) {
      await pace();
      const skill = entry.loaded.skill ?? entry.lastGood;
      if (!entry.loaded.skill) unloaded.push(entry);
      if (skill) append(claims, skill.id, { root: entry.root, skill });
    }

    for (const [name, claimants] of claims) {
      await pace();
      const ids = assignIds(name, claimants, this.#ledger);
      const copiesByVersion = new Map<string, Skill[]>();
      for (const [index, { skill }] of claimants.entries()) {
        const verdict = this.#verdict(skill, ids[index] ?? name);
        this.#ledger.note(skill, verdict.id);
        problems.push(...verdict.problems);
        if (verdict.skill) append(copiesByVersion, `${verdict.id}@${skill.version}`, verdict.skill);
        else broken.push({ id: verdict.id, version: skill.version });
      }
      for (const copies of copiesByVersion.values()) {
        const skill = copies[0] as Skill;
        if (copies.every(({ digest }) => digest === skill.digest)) skills.push(skill);
        else {
          broken.push({ id: skill.id, version: skill.version });
          problems.push(...copies.map((copy) => conflict(copy, copies)));
        }
      }
    }

    for (const { folder, loaded, lastGood, isNewcomer } of unloaded) {
      problems.push(...loaded.problems);
      if (lastGood)
        problems.push(
          problemOf(lastGood, 'warning', `version ${lastGood.version} is served as it last loaded`),
        );
      else if (!loaded.skill) {
        const { id, version } = this.#ledger.recall(folder) ?? loaded;
        const others = claims.get(id) ?? [];
        // A newcomer has had no callers, so nobody slides by staying with what serves now.
        const isCovered = isNewcomer
          ? others.length > 0
          : others.some(({ skill }) => skill.version === version);
        if (!isCovered) broken.push({ id, version });
      }
    }
    return { skills, broken, problems };
  }

  #verdict(loaded: Skill, id: string): ReturnType<Admit> & { id: string } {
    const known = this.#verdicts.get(loaded);
    if (known?.id === id) return known;
    const named = id === loaded.id ? loaded : renamed(loaded, id);
    const { skill, problems } = this.#admit(named);
    const verdict = { id, skill, problems: [...named.warnings, ...problems] };
    this.#verdicts.set(loaded, verdict);
    return verdict;
  }
}

function renamed(skill: Skill, id: string): Skill {
  const notice = problemOf(
    skill,
    'warning',
    `the name ${skill.id} is not this skill's alone, so its id is ${id}`,
  );
  return {
    ...skill,
    id,
    warnings: [...skill.warnings, notice].map((warning) => ({ ...warning, skill: id })),
  };
}

function conflict(skill: Skill, copies: readonly Skill[]): Problem {
  const other = copies.find(({ digest }) => digest !== skill.digest)?.source.folder;
  const message = `duplicate: ${skill.id}@${skill.version} is also in ${other}, with other files; give one of them another version or id`;
  return problemOf(skill, 'error', message);
}

function problemOf({ id, version, source }: Skill, severity: Problem['severity'], message: string): Problem {
  return { severity, file: join(source.folder, source.manifest), line: 1, message, skill: id, version };
}

function append<T>(groups: Map<string, T[]>, key: string, item: T): void {
  if (!groups.get(key)?.push(item)) groups.set(key, [item]);
}

export interface Claim {
  root: string;
  skill: Skill;
}

/**
 * The id for each of the skills that ask for `name`. SKILL.md names collide in real collections. A name with several
 * new claimants goes to none of them: each gets a suffix from its own path. An id once given stays.
 */
export function assignIds(name: string, claims: readonly Claim[], ledger: IdHistory): string[] {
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
  const id = withHashSuffix(name, pathOf(claim));
  const isAmbiguous = claims.some((other) => other.root !== claim.root && pathOf(other) === pathOf(claim));
  return isAmbiguous || taken.has(id) ? withHashSuffix(name, claim.skill.source.folder) : id;
}

function hasManifest({ skill }: Claim): boolean {
  return !SKILL_MD_FILES.includes(skill.source.manifest);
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

interface Served {
  /** The id that the folder's files asked for. */
  claimed: string;
  id: string;
  version: string;
}

/**
 * What each folder last served, kept across restarts: so that an id once given stays, and so that a folder
 * whose manifest has become unreadable is still known as the version that it was.
 */
export class IdHistory {
  #restored = new Map<string, Served>();
  readonly #noted = new Map<string, Served>();
  #isSaved = true;

  recall(folder: string): Served | undefined {
    return this.#noted.get(folder) ?? this.#restored.get(folder);
  }

  note({ id: claimed, version, source }: Skill, id: string): void {
    const known = this.recall(source.folder);
    const isKnown = known?.claimed === claimed && known.id === id && known.version === version;
    this.#noted.set(source.folder, isKnown ? known : { claimed, id, version });
    this.#restored.delete(source.folder);
    this.#isSaved &&= isKnown;
  }

  async restore(file: string): Promise<void> {
    try {
      this.#restored = new Map(JSON.parse(await readFile(file, 'utf8')) as [string, Served][]);
    } catch {
      // With no file, or a damaged one, ids are worked out afresh.
    }
  }

  async save(file: string): Promise<void> {
    if (this.#isSaved) return;
    // Another process may share the data folder and serve other roots.
    const others = [...this.#restored].filter(([folder]) => existsSync(folder));
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await replaceFile(file, JSON.stringify([...others, ...this.#noted]));
    this.#isSaved = true;
  }
}
