import { createHash } from 'node:crypto';
import { closeSync, constants, openSync, readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Pace } from '../../core/pace.ts';
import { KB, megabytes } from '../../core/units.ts';
import { SKILL_LIMITS } from '../limits.ts';
import type { Report } from '../text/report.ts';
import { faultCode, isGone, type Listing } from './listing.ts';

/** A skill's files as they were at one moment, in the order of their paths. */
export type Contents = ReadonlyMap<string, Buffer>;

/** What took a file's place after the listing is neither followed, if a link, nor waited for, if a pipe. */
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
/** How much is read or hashed without a turn of the event loop. */
const BLOCKING_BYTES = 512 * KB;

export async function readContents(listing: Listing, report: Report, pace: Pace): Promise<Contents> {
  const { folder, unreadable } = listing;
  const files = [
    ...listing.files.map((file) => ({ ...file, from: file.path })),
    ...linkedFiles(listing, report),
  ];
  const contents = new Map<string, Buffer>();
  const refuse = (path: string, message: string): void => report.add('error', join(folder, path), message);
  for (const { path, reason } of unreadable) refuse(path, `cannot be read (${reason})`);

  if (files.length > SKILL_LIMITS.files) refuse('', `the folder holds more than ${SKILL_LIMITS.files} files`);
  else if (files.reduce((sum, file) => sum + file.size, 0) > SKILL_LIMITS.folderBytes)
    refuse('', `the folder's files are larger than ${megabytes(SKILL_LIMITS.folderBytes)} in all`);
  else
    for (const { path, from, size } of files.sort((a, b) => (a.path < b.path ? -1 : 1))) {
      await pace();
      const file = `${folder}/${from}`;
      try {
        contents.set(
          path,
          size > BLOCKING_BYTES ? await readFile(file, { flag: OPEN_FLAGS }) : readSmall(file),
        );
      } catch (thrown) {
        refuse(
          path,
          isGone(thrown) ? 'was removed while it was read' : `cannot be read (${faultCode(thrown)})`,
        );
      }
    }
  return contents;
}

/** Covers paths and bytes only, so that a folder, its archive and its snapshot agree. */
export async function digestOf(contents: Contents, pace: Pace): Promise<string> {
  const hash = createHash('sha256');
  for (const [path, content] of contents) {
    hash.update(`${path}\0${content.length}\0`);
    for (let at = 0; at < content.length; at += BLOCKING_BYTES) {
      hash.update(content.subarray(at, at + BLOCKING_BYTES));
      await pace();
    }
  }
  return hash.digest('hex');
}

/** A blocking read costs a fifth of the other kind. */
function readSmall(file: string): Buffer {
  const descriptor = openSync(file, OPEN_FLAGS);
  try {
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** A link that names files of the same skill stands for copies of them. Any other link is left out. */
function* linkedFiles(
  listing: Listing,
  report: Report,
): Generator<{ path: string; from: string; size: number }> {
  let count = listing.files.length;
  for (const [index, link] of listing.links.entries()) {
    const targets =
      index < SKILL_LIMITS.links
        ? listing.files.filter(({ path }) => `${path}/`.startsWith(`${link.target}/`))
        : [];
    if (targets.length === 0)
      report.add(
        'warning',
        join(listing.folder, link.path),
        'this link is left out: it leads to no file of the skill',
      );
    for (const { path, size } of targets)
      yield { path: link.path + path.slice(link.target.length), from: path, size };
    if ((count += targets.length) > SKILL_LIMITS.files) return;
  }
}
