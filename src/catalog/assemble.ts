import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, relative } from 'node:path';
import type { Problem } from '../core/errors.ts';
import { replaceFile } from '../core/files.ts';
import type { Yielder } from '../core/time-slice.ts';
import { SKILL_MD_FILES } from '../skill/folder.ts';
import { splitVersion, withHashSuffix } from '../skill/identity.ts';
import { skillProblem, type Skill } from '../skill/skill.ts';
import { servedBy, type FolderEntry, type Root } from './root.ts';

/** The contents of all skills roots at one point in time. */
export interface FolderSkills {
  /** One for each id and version. */
  readonly skills: readonly Skill[];
  /** Versions that exist but cannot be served. A request for one must not fall back to an older version. */
  readonly broken: readonly { id: string; version?: string }[];
  readonly problems: readonly Problem[];
}

/** Applies the operator's policy. The result has the skill with any restrictions, or no skill if it is rejected. */
export type Admit = (skill: Skill) => AdmitResult;

export interface AdmitResult {
  skill?: Skill;
  problems: readonly Problem[];
}

/**
 * Combines the folders of all roots: assigns ids, applies the policy and detects duplicates. An unchanged folder
 * yields the same `Skill` object each time.
 */
export class Assembler {
  readonly #idHistory: IdHistory;
  readonly #admit: Admit;
  #admitted = new WeakMap<Skill, AdmitResult & { id: string }>();

  constructor(idHistory: IdHistory, admit: Admit) {
    this.#idHistory = idHistory;
    this.#admit = admit;
  }

  /** Makes the next `assemble` apply the policy to every skill again. */
  forgetAdmitted(): void {
    this.#admitted = new WeakMap();
  }

  async assemble(roots: readonly Root[], yieldIfDue: Yielder): Promise<FolderSkills> {
    const skills: Skill[] = [];
    const broken: { id: string; version?: string }[] = [];
    const problems = roots.flatMap((root) => root.problems);
    const candidatesByName = new Map<string, Candidate[]>();
    const failed: FolderEntry[] = [];
    for (const entry of roots.flatMap((root) => [...root.entries.values()])) {
      await yieldIfDue();
      const skill = servedBy(entry);
      if (!entry.loaded.skill) failed.push(entry);
      if (skill?.members) {
        this.#idHistory.record(skill, skill.id);
        problems.push(...skill.warnings);
      }
      for (const served of skill ? (skill.members ?? [skill]) : [])
        append(candidatesByName, served.id, { root: entry.root, skill: served });
    }

    for (const [name, candidates] of candidatesByName) {
      await yieldIfDue();
      const ids = assignIds(name, candidates, this.#idHistory);
      const copiesByVersion = new Map<string, Skill[]>();
      for (const [index, { skill }] of candidates.entries()) {
        const admitted = this.#admitAs(skill, ids[index] ?? name);
        if (!skill.groupId) this.#idHistory.record(skill, admitted.id);
        problems.push(...admitted.problems);
        if (admitted.skill) append(copiesByVersion, `${admitted.id}@${skill.version}`, admitted.skill);
        else broken.push({ id: admitted.id, version: skill.version });
      }
      for (const copies of copiesByVersion.values()) {
        const skill = copies[0] as Skill;
        if (copies.every(({ digest }) => digest === skill.digest)) skills.push(skill);
        else {
          broken.push({ id: skill.id, version: skill.version });
          problems.push(...copies.map((copy) => duplicateError(copy, copies)));
        }
      }
    }

    for (const { folder, loaded, lastGood, isNew } of failed) {
      problems.push(...loaded.problems);
      if (lastGood) {
        const message = `version ${lastGood.version} is still served from its last successful load`;
        problems.push(skillProblem(lastGood, 'warning', message));
      } else if (!loaded.skill) {
        const { id, version } = this.#idHistory.get(folder) ?? loaded;
        const others = candidatesByName.get(id) ?? [];
        // A new folder has had no callers, so keeping the current version does not downgrade anyone.
        const isServedElsewhere = isNew
          ? others.length > 0
          : others.some(({ skill }) => skill.version === version);
        if (!isServedElsewhere) broken.push({ id, version });
        const members = isNew ? [] : skills.filter((skill) => skill.groupId === id);
        if (members.every((member) => member.version !== version))
          broken.push(...members.map((member) => ({ id: member.id, version })));
      }
    }
    return { skills, broken, problems };
  }

  #admitAs(loaded: Skill, id: string): AdmitResult & { id: string } {
    const cached = this.#admitted.get(loaded);
    if (cached?.id === id) return cached;
    const named = id === loaded.id ? loaded : withId(loaded, id);
    const { skill, problems } = this.#admit(named);
    const admitted = { id, skill, problems: [...named.warnings, ...problems] };
    this.#admitted.set(loaded, admitted);
    return admitted;
  }
}

function withId(skill: Skill, id: string): Skill {
  const notice = skillProblem(
    skill,
    'warning',
    `the name ${skill.id} is not unique, so this skill's id is ${id}`,
  );
  return {
    ...skill,
    id,
    warnings: [...skill.warnings, notice].map((warning) => ({ ...warning, skill: id })),
  };
}

function duplicateError(skill: Skill, copies: readonly Skill[]): Problem {
  const other = copies.find(({ digest }) => digest !== skill.digest)?.source.folder;
  const message = `duplicate: ${skill.id}@${skill.version} is also in ${other}, with different files; change the version or id of one of them`;
  return skillProblem(skill, 'error', message);
}

function append<T>(groups: Map<string, T[]>, key: string, item: T): void {
  if (!groups.get(key)?.push(item)) groups.set(key, [item]);
}

/** A skill that requests a name as its id. */
interface Candidate {
  root: string;
  skill: Skill;
}

/**
 * Returns an id for each candidate. SKILL.md names collide in real collections. If several new skills request the same
 * name, none of them gets it: each gets a suffix derived from its path. An assigned id never changes.
 */
function assignIds(name: string, candidates: readonly Candidate[], history: IdHistory): string[] {
  if (candidates.every(hasManifest)) return candidates.map(() => name);
  const existingId = (group: Candidate[]): string | undefined =>
    group.some(hasManifest)
      ? name
      : group.map(({ skill }) => history.get(skill.source.folder)).find((past) => past?.claimed === name)?.id;
  const priority = (group: Candidate[]): number => (group.some(hasManifest) ? 0 : existingId(group) ? 1 : 2);
  const groups = groupBySkill(candidates).sort((a, b) => priority(a) - priority(b));
  const ids = new Map<Candidate, string>();
  const taken = new Set<string>();
  for (const group of groups) {
    const preferred = existingId(group) ?? (groups.length === 1 ? name : undefined);
    const id =
      preferred && !taken.has(preferred)
        ? preferred
        : suffixedId(name, group[0] as Candidate, candidates, taken);
    taken.add(id);
    for (const candidate of group) ids.set(candidate, id);
  }
  return candidates.map((candidate) => ids.get(candidate) ?? name);
}

/** Derives the suffix from the path relative to the root, or from the full path if that is ambiguous. */
function suffixedId(
  name: string,
  candidate: Candidate,
  all: readonly Candidate[],
  taken: ReadonlySet<string>,
): string {
  const pathOf = ({ root, skill }: Candidate): string => relative(root, skill.source.folder);
  const id = withHashSuffix(name, pathOf(candidate));
  const isAmbiguous = all.some(
    (other) => other.root !== candidate.root && pathOf(other) === pathOf(candidate),
  );
  return isAmbiguous || taken.has(id) ? withHashSuffix(name, candidate.skill.source.folder) : id;
}

function hasManifest({ skill }: Candidate): boolean {
  return !SKILL_MD_FILES.includes(skill.source.manifest);
}

/** Groups candidates that are the same skill: all with a manifest, identical copies, and `x_v1` with `x_v2`. */
function groupBySkill(candidates: readonly Candidate[]): Candidate[][] {
  if (candidates.length === 1) return [[...candidates]];
  const stems = new Map(candidates.map((each) => [each, splitVersion(each.skill.source.folder).stem]));
  const withManifest = candidates.filter(hasManifest);
  const groups = withManifest.length > 0 ? [withManifest] : [];
  const others = candidates.filter((candidate) => !hasManifest(candidate));
  for (const candidate of others.sort((a, b) => (a.skill.source.folder < b.skill.source.folder ? -1 : 1))) {
    const { digest, version } = candidate.skill;
    const group =
      groups.find((members) => members.some(({ skill }) => skill.digest === digest)) ??
      groups.find(
        (members) =>
          members.some((member) => stems.get(member) === stems.get(candidate)) &&
          members.every(({ skill }) => skill.version !== version),
      );
    if (group) group.push(candidate);
    else groups.push([candidate]);
  }
  return groups;
}

/** One folder's entry in `skill-ids.json`. */
interface AssignedId {
  /** The id that the folder's files requested. */
  claimed: string;
  id: string;
  version: string;
}

/**
 * The id and version that each folder last served, saved across restarts. This keeps assigned ids stable, and
 * identifies a folder whose manifest has become unreadable.
 */
export class IdHistory {
  #fromFile = new Map<string, AssignedId>();
  readonly #current = new Map<string, AssignedId>();
  #isSaved = true;

  get(folder: string): AssignedId | undefined {
    return this.#current.get(folder) ?? this.#fromFile.get(folder);
  }

  record({ id: claimed, version, source }: Skill, id: string): void {
    const previous = this.get(source.folder);
    const isUnchanged = previous?.claimed === claimed && previous.id === id && previous.version === version;
    this.#current.set(source.folder, isUnchanged ? previous : { claimed, id, version });
    this.#fromFile.delete(source.folder);
    this.#isSaved &&= isUnchanged;
  }

  async load(file: string): Promise<void> {
    try {
      this.#fromFile = new Map(JSON.parse(await readFile(file, 'utf8')) as [string, AssignedId][]);
    } catch {
      // If the file is missing or damaged, ids are assigned from scratch.
    }
  }

  async save(file: string): Promise<void> {
    if (this.#isSaved) return;
    // Another process may share the data folder and serve other roots.
    const others = [...this.#fromFile].filter(([folder]) => existsSync(folder));
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await replaceFile(file, JSON.stringify([...others, ...this.#current]));
    this.#isSaved = true;
  }
}
