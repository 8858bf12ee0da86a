import { lstatSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Problem } from '../../core/problem.ts';
import { DEFINING_FILES, holdsNoSkills, isSkillFolder } from '../../skill/folder/layout.ts';
import {
  entriesOf,
  faultCode,
  isGone,
  listSkillFolder,
  type Listing,
  type Walk,
} from '../../skill/folder/listing.ts';
import { FOLDER_LIMITS } from './limits.ts';
import { isWithin } from '../../core/paths.ts';

/** One look at a part of a root, by names and sizes only. */
export interface Survey {
  listings: Listing[];
  /** About what lies between the skills. */
  problems: Problem[];
}

/** Finds the skills at and below `scopes`, which lie in `root`. No link but the root itself is followed. */
export async function survey(root: string, scopes: Iterable<string>, walk: Walk): Promise<Survey> {
  const found: Survey = { listings: [], problems: [] };
  const warn = (file: string, message: string): void =>
    void found.problems.push({ severity: 'warning', file, message });

  const visit = async (folder: string, depth: number): Promise<void> => {
    await walk.pace();
    if (depth > FOLDER_LIMITS.depth)
      return warn(folder, `folders more than ${FOLDER_LIMITS.depth} deep are not searched`);
    if (walk.enter?.(folder) === false) return;
    try {
      const entries = entriesOf(folder);
      if (folder !== root && holdsNoSkills(entries)) return;
      if (isSkillFolder(entries)) {
        const listing = await listSkillFolder(folder, walk, entries);
        found.listings.push(listing);
        for (const nested of listing.nested) await visit(nested, depth + 1);
        return;
      }
      for (const entry of entries) {
        if (entry.isDirectory()) await visit(join(folder, entry.name), depth + 1);
        else if (entry.isSymbolicLink()) visitLink(join(folder, entry.name));
      }
    } catch (thrown) {
      if (!isGone(thrown)) warn(folder, `cannot be read (${faultCode(thrown)})`);
      else if (folder === root) warn(folder, 'there is no such folder');
    }
  };
  const visitLink = (link: string): void => {
    if (hidesSkills(link, root))
      warn(link, 'links are not followed; give the folder that it leads to as a skills root');
  };

  for (const scope of scopes) {
    const kind = scope === root ? 'folder' : kindOf(scope);
    if (kind === 'folder') await visit(scope, 0);
    else if (kind === 'link') visitLink(scope);
  }
  return found;
}

function kindOf(path: string): 'folder' | 'link' | undefined {
  try {
    const stats = lstatSync(path);
    return stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : undefined;
  } catch {
    return undefined;
  }
}

/** A link that dangles, or leads to a place that is scanned anyway, costs nobody a skill. */
function hidesSkills(link: string, root: string): boolean {
  try {
    if (isWithin(realpathSync(link), realpathSync(root))) return false;
    return DEFINING_FILES.some((name) => link.endsWith(`/${name}`)) || statSync(link).isDirectory();
  } catch {
    return false;
  }
}
