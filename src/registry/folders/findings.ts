import { join } from 'node:path';
import type { Pace } from '../../core/pace.ts';
import type { Problem } from '../../core/problem.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Entry } from './entry.ts';
import type { Ledger } from './ledger.ts';
import { assignIds, type Claim } from './names.ts';
import type { Root } from './root.ts';

/** What the skills roots held at one moment. */
export interface Findings {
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
  readonly #ledger: Ledger;
  readonly #admit: Admit;
  readonly #verdicts = new WeakMap<Skill, ReturnType<Admit> & { id: string }>();

  constructor(ledger: Ledger, admit: Admit) {
    this.#ledger = ledger;
    this.#admit = admit;
  }

  async assemble(roots: readonly Root[], pace: Pace): Promise<Findings> {
    const skills: Skill[] = [];
    const broken: { id: string; version?: string }[] = [];
    const problems = roots.flatMap((root) => root.problems);
    const claims = new Map<string, Claim[]>();
    const unloaded: Entry[] = [];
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
