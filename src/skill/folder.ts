import { createHash } from 'node:crypto';
import {
  closeSync,
  constants,
  type Dirent,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
} from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import type { Problem } from '../core/errors.ts';
import type { Yielder } from '../core/time-slice.ts';
import { KB, megabytes } from '../core/units.ts';
import { decodeText, type Document, parseJsonDocument, type Report, Value } from './document.ts';
import { SKILL_LIMITS } from './limits.ts';
import { parseYamlDocument } from './yaml.ts';

// In each list, the first that exists counts.
export const MANIFEST_FILES = ['skill.yaml', 'skill.yml'];
export const SKILL_MD_FILES = ['SKILL.md', 'skill.md', 'Skill.md', 'SKILL.MD'];
export const WORKFLOW_FILES = ['workflow.yaml', 'workflow.yml', 'workflow.json'];
export const HANDLER_FILES = ['exec.ts', 'exec.mts', 'exec.js', 'exec.mjs', 'exec.cjs', 'exec.py'];
export const VALIDATOR_FILES = HANDLER_FILES.map((name) => name.replace('exec', 'validator'));
export const DEFINING_FILES = [...MANIFEST_FILES, ...SKILL_MD_FILES, ...WORKFLOW_FILES];

/** What tools and editors leave in a folder. It is no part of a skill, and holds no skills. */
const LITTER =
  /^(?:\.(?:git|hg|svn|venv|skillhost|DS_Store|(?:mypy|pytest|ruff)_cache)|node_modules|__pycache__|__MACOSX|Thumbs\.db|\.[#_].*|#.*#|.*~|\..*\.sw[a-px]|.*___jb_(?:tmp|old)___)$/s;

export function isIgnoredName(name: string): boolean {
  return LITTER.test(name);
}

function holdsFile(entries: readonly Dirent[], names: readonly string[]): boolean {
  return entries.some((entry) => entry.isFile() && names.includes(entry.name));
}

/** A Python environment under any name, or the data folder of any service. */
export function isExcludedFolder(entries: readonly Dirent[]): boolean {
  return holdsFile(entries, ['pyvenv.cfg', 'skillhost.db']);
}

export function isSkillFolder(entries: readonly Dirent[]): boolean {
  return holdsFile(entries, DEFINING_FILES);
}

/**
 * Whether a folder inside a skill is listed as a skill too, and whether its files stay the outer skill's.
 * An Agent Skill may point at the SKILL.md files below it, and a workflow file down there is only a resource.
 */
export function nesting(
  outer: readonly Dirent[],
  inner: readonly Dirent[],
): 'resource' | 'shared' | 'separate' {
  if (holdsFile(inner, MANIFEST_FILES)) return 'separate';
  const isInGuide = holdsFile(outer, SKILL_MD_FILES);
  if (holdsFile(inner, SKILL_MD_FILES))
    return isInGuide && !holdsFile(inner, HANDLER_FILES) ? 'shared' : 'separate';
  return !isInGuide && holdsFile(inner, WORKFLOW_FILES) && holdsFile(outer, WORKFLOW_FILES)
    ? 'separate'
    : 'resource';
}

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
  fingerprint: string;
  changedAtMs: number;
}

export interface WalkOptions {
  pace: Yielder;
  /** Called before a folder is read, so that a watch misses nothing. False leaves the folder out. */
  enter?(folder: string): boolean;
}

export async function listSkillFolder(
  folder: string,
  walk: WalkOptions,
  top = readFolderEntries(folder),
): Promise<Listing> {
  const listing: Listing = {
    folder,
    files: [],
    links: [],
    unreadable: [],
    nested: [],
    fingerprint: '',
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
      const entries = readFolderEntries(full);
      const kind = nesting(top, entries);
      if (kind !== 'resource' && !inNested) listing.nested.push(full);
      if (kind !== 'separate' && !isExcludedFolder(entries))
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
        if (isNotFoundError(thrown)) continue;
        listing.unreadable.push({ path, reason: errnoCode(thrown) });
        stamps.push(path);
      }
    }
  };
  await addAll('', top, false);
  listing.fingerprint = stamps.join('\0');
  return listing;
}

export function readFolderEntries(folder: string): Dirent[] {
  return readdirSync(folder, { withFileTypes: true }).filter((entry) => !isIgnoredName(entry.name));
}

/** The code of a failed system call, such as `EACCES`. Anything else is thrown on. */
export function errnoCode(thrown: unknown): string {
  const { code, syscall } = thrown as NodeJS.ErrnoException;
  if (!code || !syscall) throw thrown;
  return code;
}

export function isNotFoundError(thrown: unknown): boolean {
  return ['ENOENT', 'ENOTDIR'].includes(errnoCode(thrown));
}

/** A skill's files as they were at one moment, in the order of their paths. */
export type FileContents = ReadonlyMap<string, Buffer>;

/** What took a file's place after the listing is neither followed, if a link, nor waited for, if a pipe. */
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
/** How much is read or hashed without a turn of the event loop. */
const BLOCKING_BYTES = 512 * KB;

export async function readContents(listing: Listing, report: Report, pace: Yielder): Promise<FileContents> {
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
          isNotFoundError(thrown) ? 'was removed while it was read' : `cannot be read (${errnoCode(thrown)})`,
        );
      }
    }
  return contents;
}

/** Covers paths and bytes only, so that a folder, its archive and its snapshot agree. */
export async function digestOf(contents: FileContents, pace: Yielder): Promise<string> {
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

/** Reads a skill's files by their formats, and reports those that cannot be read. */
export class SkillFiles {
  readonly folder: string;
  readonly contents: FileContents;
  readonly report: Report;

  constructor(folder: string, contents: FileContents, report: Report) {
    this.folder = folder;
    this.contents = contents;
    this.report = report;
  }

  first(names: readonly string[]): string | undefined {
    return names.find((name) => this.contents.has(name));
  }

  /** The same, with a warning for each that is passed over. */
  only(names: readonly string[]): string | undefined {
    const [first, ...others] = names.filter((name) => this.contents.has(name));
    for (const other of others) this.problem('warning', other, `is ignored, because there is ${first}`);
    return first;
  }

  text(path: string, content = this.contents.get(path)): string | undefined {
    const asDocument = (value: string): Document => ({ value, lineOf: () => 1, spellingOf: () => undefined });
    return this.#read(path, content, asDocument, 'error')?.text;
  }

  /** JSON or YAML, by the file's name. */
  data(path: string, severity: Problem['severity'] = 'error'): Value | undefined {
    return this.#read(
      path,
      this.contents.get(path),
      path.endsWith('.json') ? parseJsonDocument : parseYamlDocument,
      severity,
    );
  }

  problem(severity: Problem['severity'], path: string, message: string, line = 1): undefined {
    this.report.add(severity, join(this.folder, path), message, () => line);
  }

  #read(
    path: string,
    content: Buffer | undefined,
    parse: (text: string) => Document,
    severity: Problem['severity'],
  ): Value | undefined {
    return (
      content && Value.read(join(this.folder, path), this.report, () => parse(decodeText(content)), severity)
    );
  }
}
