/** The manifest's `include`: folders from the same root that become part of a skill, under their own names. */
import { lstatSync } from 'node:fs';
import { basename, join, posix, relative, resolve, sep, win32 } from 'node:path';
import { isWithin } from '../core/files.ts';
import type { Yielder } from '../core/time-slice.ts';
import type { Report, Value } from './document.ts';
import {
  DEFINING_FILES,
  errnoCode,
  exceededLimit,
  isExcludedFolder,
  isIgnoredName,
  isNotFoundError,
  listSkillFolder,
  readContents,
  readFolderEntries,
  type FileContents,
  type Listing,
  type SkillFiles,
  type WalkOptions,
} from './folder.ts';
import { SKILL_LIMITS } from './limits.ts';
import type { SkillSource } from './skill.ts';

/** A folder's files, or the reason why it cannot be included. */
export type Includable = Listing | string;

export type ListIncludable = (folder: string) => Promise<Includable>;

/** Lists the folders that a skill includes. Problems go to `files.report`. */
export async function listIncludes(
  include: Value,
  files: SkillFiles,
  list: ListIncludable,
): Promise<Listing[]> {
  const listings: Listing[] = [];
  const names = new Set<string>();
  if (include.items.length > SKILL_LIMITS.includes)
    return include.report('error', `a skill can include at most ${SKILL_LIMITS.includes} folders`) ?? [];
  for (const item of include.items) {
    const path = pathOf(item);
    if (path === undefined) {
      item.mustBe('a folder outside the skill, such as ../_shared');
      continue;
    }
    const refuse = (reason: string): void =>
      item.report('error', `${path.slice(0, 200)} cannot be included: ${reason}`);
    const [folder, name] = [resolve(files.folder, path), posix.basename(path)];
    const listing = await list(folder);
    const hasOwnCopy = [...files.contents.keys()].some((file) => `${file}/`.startsWith(`${name}/`));
    if (names.has(name)) refuse(`another included folder is also named ${name}`);
    else if (typeof listing !== 'string') {
      if (hasOwnCopy) refuse(`the skill has its own ${name}; rename one of them`);
      else listings.push(listing);
    }
    // A packed skill has the copy, and not the original.
    else if (!hasOwnCopy) refuse(listing);
    names.add(name);
  }
  return listings;
}

/** The valid paths in `include`, normalized. */
export function includePaths(include: Value | undefined): string[] {
  return include?.items.flatMap((item) => pathOf(item) ?? []) ?? [];
}

function pathOf({ text = '' }: Value): string | undefined {
  const path = posix.normalize(text.replaceAll('\\', '/')).replace(/\/$/, '');
  const isValid = path.startsWith('../') && !path.endsWith('/..') && !path.includes('\0');
  return isValid && !win32.isAbsolute(text) ? path : undefined;
}

/** Like a scan, it follows no symbolic link and enters no folder that `walk` excludes. */
export async function listIncludable(root: string, folder: string, walk: WalkOptions): Promise<Includable> {
  if (folder === root || !isWithin(folder, root)) return 'it is outside the skills root';
  try {
    let current = root;
    for (const name of relative(root, folder).split(sep)) {
      current = join(current, name);
      const stats = lstatSync(current);
      if (stats.isSymbolicLink()) return 'links are not followed';
      if (!stats.isDirectory()) return 'it is not a folder';
      const isExcluded =
        isIgnoredName(name) ||
        walk.enter?.(current) === false ||
        isExcludedFolder(readFolderEntries(current));
      if (isExcluded) return `${name} is not part of the skills root`;
    }
    if (basename(folder).startsWith('.')) return 'it is a hidden folder';
    const listing = await listSkillFolder(folder, walk);
    const hasSkill =
      listing.nested.length > 0 ||
      listing.files.some(({ path }) => DEFINING_FILES.includes(posix.basename(path)));
    return hasSkill ? 'it is or contains a skill' : listing;
  } catch (thrown) {
    return isNotFoundError(thrown) ? 'there is no such folder' : `it cannot be read (${errnoCode(thrown)})`;
  }
}

/** Adds the included files to a skill's own, in the order in which a copy of them all would be read. */
export async function withIncluded(
  own: FileContents,
  included: readonly Listing[],
  report: Report,
  yieldIfDue: Yielder,
): Promise<FileContents> {
  const files = [...own];
  for (const listing of included) {
    for (const [path, content] of await readContents(listing, report, yieldIfDue))
      files.push([`${basename(listing.folder)}/${path}`, content]);
    const excess = exceededLimit(files.map(([, content]) => content.length));
    if (!excess) continue;
    report.add('error', listing.folder, `with this included folder, ${excess}`);
    return own;
  }
  return new Map(files.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** The files in `contents` that are copies from the given included folders. */
export function copiesFrom(contents: FileContents, folders: readonly string[]): FileContents {
  const prefixes = folders.map((folder) => `${basename(folder)}/`);
  return new Map([...contents].filter(([path]) => prefixes.some((prefix) => path.startsWith(prefix))));
}

/** Maps a path as it is on disk, `../_shared/a.ts`, to the skill's copy, `_shared/a.ts`. Other paths do not change. */
export function toIncludedPath({ includes }: Pick<SkillSource, 'includes'>, path: string): string {
  const include = includes.find((each) => `${path}/`.startsWith(`${each}/`));
  return include === undefined ? path : posix.basename(include) + path.slice(include.length);
}

/** The absolute path at which the author edits one of the skill's files. */
export function originalPath({ folder, includes }: SkillSource, file: string): string {
  const include = includes.find((each) => file.startsWith(`${posix.basename(each)}/`));
  return join(folder, include === undefined ? '' : posix.dirname(include), file);
}
