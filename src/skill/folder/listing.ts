import { lstatSync, readdirSync, readlinkSync, type Dirent } from 'node:fs';
import { posix } from 'node:path';
import type { Pace } from '../../core/pace.ts';
import { SKILL_LIMITS } from '../limits.ts';
import { holdsNoSkills, isLitter, nesting } from './layout.ts';

/** What a skill's folder holds, by names and sizes. Paths are relative, with forward slashes. */
export interface Listing {
  folder: string;
  files: { path: string; size: number }[];
  /** `target` is where the link's text leads, relative to the folder. No link is followed. */
  links: { path: string; target: string }[];
  unreadable: { path: string; reason: string }[];
  /** The folders of the skills inside this one. */
  nested: string[];
  /** Differs after any change to the files. */
  stamp: string;
  changedAtMs: number;
}

export interface Walk {
  pace: Pace;
  /** Called before a folder is read, so that a watch misses nothing. False leaves the folder out. */
  enter?(folder: string): boolean;
}

export async function listSkillFolder(folder: string, walk: Walk, top = entriesOf(folder)): Promise<Listing> {
  const listing: Listing = {
    folder,
    files: [],
    links: [],
    unreadable: [],
    nested: [],
    stamp: '',
    changedAtMs: 0,
  };
  const stamps: string[] = [];

  const add = async (path: string, entry: Dirent, inNested: boolean): Promise<void> => {
    const full = `${folder}/${path}`;
    if (entry.isFile()) {
      // One past the limit is enough to refuse the skill; the walk goes on to find those inside it.
      if (listing.files.length > SKILL_LIMITS.files) return;
      const { size, ctimeMs, mtimeMs, ino } = lstatSync(full);
      listing.files.push({ path, size });
      listing.changedAtMs = Math.max(listing.changedAtMs, ctimeMs);
      stamps.push(path, `${size} ${ctimeMs} ${mtimeMs} ${ino}`);
    } else if (entry.isSymbolicLink()) {
      const target = posix.relative(folder, posix.resolve(posix.dirname(full), readlinkSync(full)));
      listing.links.push({ path, target });
      stamps.push(path, target);
    } else if (entry.isDirectory() && walk.enter?.(full) !== false) {
      const entries = entriesOf(full);
      const kind = nesting(top, entries);
      if (kind !== 'resource' && !inNested) listing.nested.push(full);
      if (kind !== 'separate' && !holdsNoSkills(entries))
        await addAll(`${path}/`, entries, inNested || kind === 'shared');
    }
  };
  const addAll = async (prefix: string, entries: readonly Dirent[], inNested: boolean): Promise<void> => {
    for (const entry of entries) {
      await walk.pace();
      const path = prefix + entry.name;
      try {
        await add(path, entry, inNested);
      } catch (thrown) {
        if (isGone(thrown)) continue;
        listing.unreadable.push({ path, reason: faultCode(thrown) });
        stamps.push(path);
      }
    }
  };
  await addAll('', top, false);
  listing.stamp = stamps.join('\0');
  return listing;
}

export function entriesOf(folder: string): Dirent[] {
  return readdirSync(folder, { withFileTypes: true }).filter((entry) => !isLitter(entry.name));
}

/** The code of a failed system call, such as `EACCES`. Anything else is thrown on. */
export function faultCode(thrown: unknown): string {
  const { code, syscall } = thrown as NodeJS.ErrnoException;
  if (!code || !syscall) throw thrown;
  return code;
}

export function isGone(thrown: unknown): boolean {
  return ['ENOENT', 'ENOTDIR'].includes(faultCode(thrown));
}
