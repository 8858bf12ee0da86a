import { resolve } from 'node:path';
import { messageOf } from '../core/errors.ts';
import { createPace, type Pace } from '../core/pace.ts';
import type { Problem } from '../core/problem.ts';
import { defineSkill } from './define.ts';
import type { Skill } from './definition.ts';
import { digestOf, readContents, type Contents } from './folder/contents.ts';
import { DEFINING_FILES } from './folder/layout.ts';
import { listSkillFolder, type Listing } from './folder/listing.ts';
import { SkillFiles } from './folder/skill-files.ts';
import { guessIdentity, type Identity, type Listed } from './identity.ts';
import { Report } from './text/report.ts';

export interface LoadOptions {
  /** For a copy of a skill, whose folder's name no longer says what it is. */
  identity?: Identity;
  listed?: Listed;
  /** Takes the bytes that were read, and gives the skill its `snapshot`. Absent: the folder itself never changes. */
  keep?: (digest: string, contents: Contents, folder: string) => Promise<() => Promise<string>>;
}

/** `problems` are the skill's warnings; or, with no skill, its errors too, beside a guess at which it was. */
export type Loaded =
  | { skill: Skill; problems: readonly Problem[] }
  | { skill?: undefined; problems: readonly Problem[]; id: string; version?: string };

export async function loadSkill(folder: string, options: LoadOptions = {}): Promise<Loaded> {
  const pace = createPace();
  return loadListing(await listSkillFolder(resolve(folder), { pace }), pace, options);
}

/** The definition, the digest and the snapshot all come from one reading of the files, so they cannot disagree. */
export async function loadListing(listing: Listing, pace: Pace, options: LoadOptions): Promise<Loaded> {
  const { folder } = listing;
  const report = new Report();
  const contents = await readContents(listing, report, pace);
  const files = new SkillFiles(folder, contents, report);
  const draft = report.failed ? undefined : defineAlone(files, options.listed);
  if (!draft || report.failed) {
    const { id, version } = options.identity ?? guessIdentity(files, options.listed);
    return { id, version, problems: report.problems.map((problem) => ({ ...problem, skill: id, version })) };
  }
  const { id, version } = options.identity ?? draft;
  const warnings = report.problems.map((problem) => ({ ...problem, skill: id, version }));
  const digest = await digestOf(contents, pace);
  const snapshot = options.keep ? await options.keep(digest, contents, folder) : unchanging(folder);
  const source = { ...draft.source, folder, files: [...contents.keys()], snapshot };
  return { skill: { ...draft, id, version, digest, source, warnings }, problems: warnings };
}

/** Whatever one skill's files set off, the others must load. */
function defineAlone(files: SkillFiles, listed: Listed | undefined): ReturnType<typeof defineSkill> {
  try {
    return defineSkill(files, listed);
  } catch (thrown) {
    return files.problem(
      'error',
      files.first(DEFINING_FILES) ?? '',
      `cannot be loaded: ${messageOf(thrown)}`,
    );
  }
}

function unchanging(folder: string): () => Promise<string> {
  return () => Promise.resolve(folder);
}
