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

// In each list, the first file that exists is used.
export const MANIFEST_FILES = ['skill.yaml', 'skill.yml'];
export const SKILL_MD_FILES = ['SKILL.md', 'skill.md', 'Skill.md', 'SKILL.MD'];
export const WORKFLOW_FILES = ['workflow.yaml', 'workflow.yml', 'workflow.json'];
export const HANDLER_FILES = ['exec.ts', 'exec.mts', 'exec.js', 'exec.mjs', 'exec.cjs', 'exec.py'];
export const VALIDATOR_FILES = HANDLER_FILES.map((name) => name.replace('exec', 'validator'));
export const DEFINING_FILES = [...MANIFEST_FILES, ...SKILL_MD_FILES, ...WORKFLOW_FILES];

/** Files and folders created by tools and editors. They are not part of a skill and are not searched for skills. */
const IGNORED_NAME =
  /^(?:\.(?:git|hg|svn|venv|skillhost|DS_Store|(?:mypy|pytest|ruff)_cache)|node_modules|__pycache__|__MACOSX|Thumbs\.db|\.[#_].*|#.*#|.*~|\..*\.sw[a-px]|.*___jb_(?:tmp|old)___)$/s;

export function isIgnoredName(name: string): boolean {
  return IGNORED_NAME.test(name);
}

function containsFile(entries: readonly Dirent[], names: readonly string[]): boolean {
  return entries.some((entry) => entry.isFile() && names.includes(entry.name));
}

/** Detects a Python virtual environment or a skillhost data folder, whatever its name. */
export function isExcludedFolder(entries: readonly Dirent[]): boolean {
  return containsFile(entries, ['pyvenv.cfg', 'skillhost.db']);
}

export function isSkillFolder(entries: readonly Dirent[]): boolean {
  return containsFile(entries, DEFINING_FILES);
}

/**
 * Classifies a subfolder of a skill. A `resource` belongs to the outer skill, a `separate` folder is another
 * skill, and a `shared` folder is both, because an Agent Skill can refer to the SKILL.md files below it.
 * A workflow file inside an Agent Skill is only a resource.
 */
function classifySubfolder(
  outer: readonly Dirent[],
  inner: readonly Dirent[],
): 'resource' | 'shared' | 'separate' {
  if (containsFile(inner, MANIFEST_FILES)) return 'separate';
  const isInAgentSkill = containsFile(outer, SKILL_MD_FILES);
  if (containsFile(inner, SKILL_MD_FILES))
    return isInAgentSkill && !containsFile(inner, HANDLER_FILES) ? 'shared' : 'separate';
  return !isInAgentSkill && containsFile(inner, WORKFLOW_FILES) && containsFile(outer, WORKFLOW_FILES)
    ? 'separate'
    : 'resource';
}

/** The names and sizes of the files in a skill's folder. Paths are relative, with forward slashes. */
export interface Listing {
  folder: string;
  files: { path: string; size: number }[];
  /** Symbolic links, which are never followed. `target` is the link's text, resolved relative to the folder. */
  links: { path: string; target: string }[];
  unreadable: { path: string; reason: string }[];
  /** The folders of skills that are nested in this one. */
  nested: string[];
  /** Changes whenever a file changes. */
  fingerprint: string;
  changedAtMs: number;
}

export interface WalkOptions {
  yieldIfDue: Yielder;
  /** Called before a folder is read, so that a watcher misses no change. Return false to skip the folder. */
  enter?(folder: string): boolean;
}

export async function listSkillFolder(
  folder: string,
  walk: WalkOptions,
  rootEntries = readFolderEntries(folder),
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
  const fingerprints: string[] = [];

  const add = async (path: string, entry: Dirent, inNested: boolean): Promise<void> => {
    const full = `${folder}/${path}`;
    if (entry.isFile()) {
      // One file over the limit is enough to reject the skill. The walk continues, to find nested skills.
      if (listing.files.length > SKILL_LIMITS.files) return;
      const { size, ctimeMs, mtimeMs, ino } = lstatSync(full);
      listing.files.push({ path, size });
      listing.changedAtMs = Math.max(listing.changedAtMs, ctimeMs);
      fingerprints.push(path, `${size} ${ctimeMs} ${mtimeMs} ${ino}`);
    } else if (entry.isSymbolicLink()) {
      const target = posix.relative(folder, posix.resolve(posix.dirname(full), readlinkSync(full)));
      listing.links.push({ path, target });
      fingerprints.push(path, target);
    } else if (entry.isDirectory() && walk.enter?.(full) !== false) {
      const entries = readFolderEntries(full);
      const kind = classifySubfolder(rootEntries, entries);
      if (kind !== 'resource' && !inNested) listing.nested.push(full);
      if (kind !== 'separate' && !isExcludedFolder(entries))
        await addAll(`${path}/`, entries, inNested || kind === 'shared');
    }
  };
  const addAll = async (prefix: string, entries: readonly Dirent[], inNested: boolean): Promise<void> => {
    for (const entry of entries) {
      await walk.yieldIfDue();
      const path = prefix + entry.name;
      try {
        await add(path, entry, inNested);
      } catch (thrown) {
        if (isNotFoundError(thrown)) continue;
        listing.unreadable.push({ path, reason: errnoCode(thrown) });
        fingerprints.push(path);
      }
    }
  };
  await addAll('', rootEntries, false);
  listing.fingerprint = fingerprints.join('\0');
  return listing;
}

export function readFolderEntries(folder: string): Dirent[] {
  return readdirSync(folder, { withFileTypes: true }).filter((entry) => !isIgnoredName(entry.name));
}

/** Returns the error code of a failed system call, such as `EACCES`. Rethrows any other error. */
export function errnoCode(thrown: unknown): string {
  const { code, syscall } = thrown as NodeJS.ErrnoException;
  if (!code || !syscall) throw thrown;
  return code;
}

export function isNotFoundError(thrown: unknown): boolean {
  return ['ENOENT', 'ENOTDIR'].includes(errnoCode(thrown));
}

/** The contents of a skill's files at one point in time, sorted by path. */
export type FileContents = ReadonlyMap<string, Buffer>;

/** If a file is replaced after it was listed, these flags avoid following a symlink or blocking on a FIFO. */
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
/** The most that is read or hashed without yielding to the event loop. */
const BLOCKING_BYTES = 512 * KB;

export async function readContents(
  listing: Listing,
  report: Report,
  yieldIfDue: Yielder,
): Promise<FileContents> {
  const { folder, unreadable } = listing;
  const files = [
    ...listing.files.map((file) => ({ ...file, from: file.path })),
    ...linkedFiles(listing, report),
  ];
  const contents = new Map<string, Buffer>();
  const reportError = (path: string, message: string): void =>
    report.add('error', join(folder, path), message);
  for (const { path, reason } of unreadable) reportError(path, `cannot be read (${reason})`);

  const excess = exceededLimit(files.map(({ size }) => size));
  if (excess) reportError('', excess);
  else
    for (const { path, from, size } of files.sort((a, b) => (a.path < b.path ? -1 : 1))) {
      await yieldIfDue();
      const file = `${folder}/${from}`;
      try {
        contents.set(
          path,
          size > BLOCKING_BYTES ? await readFile(file, { flag: OPEN_FLAGS }) : readSmallFile(file),
        );
      } catch (thrown) {
        reportError(
          path,
          isNotFoundError(thrown)
            ? 'was deleted while it was being read'
            : `cannot be read (${errnoCode(thrown)})`,
        );
      }
    }
  return contents;
}

/** Describes the limit that a skill with files of these sizes exceeds. */
export function exceededLimit(sizes: readonly number[]): string | undefined {
  if (sizes.length > SKILL_LIMITS.files) return `the folder contains more than ${SKILL_LIMITS.files} files`;
  if (sizes.reduce((sum, size) => sum + size, 0) <= SKILL_LIMITS.folderBytes) return undefined;
  return `the total size of the folder's files is larger than ${megabytes(SKILL_LIMITS.folderBytes)}`;
}

/** Hashes only paths and contents, so that a folder, its archive and its snapshot have the same digest. */
export async function digestOf(contents: FileContents, yieldIfDue: Yielder): Promise<string> {
  const hash = createHash('sha256');
  for (const [path, content] of contents) {
    hash.update(`${path}\0${content.length}\0`);
    for (let at = 0; at < content.length; at += BLOCKING_BYTES) {
      hash.update(content.subarray(at, at + BLOCKING_BYTES));
      await yieldIfDue();
    }
  }
  return hash.digest('hex');
}

/** A synchronous read costs a fifth as much as an asynchronous one. */
export function readSmallFile(file: string): Buffer {
  const descriptor = openSync(file, OPEN_FLAGS);
  try {
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** A symlink to files of the same skill is treated as a copy of them. Any other symlink is ignored. */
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
        'this link is ignored because it does not point to a file of the skill',
      );
    for (const { path, size } of targets)
      yield { path: link.path + path.slice(link.target.length), from: path, size };
    if ((count += targets.length) > SKILL_LIMITS.files) return;
  }
}

/** Parses a skill's files by format, and reports those that cannot be parsed. */
export class SkillFiles {
  readonly folder: string;
  readonly contents: FileContents;
  readonly report: Report;
  readonly parseYaml: (text: string) => Document;

  constructor(
    folder: string,
    contents: FileContents,
    report: Report,
    parseYaml: SkillFiles['parseYaml'] = parseYamlDocument,
  ) {
    this.folder = folder;
    this.contents = contents;
    this.report = report;
    this.parseYaml = parseYaml;
  }

  first(names: readonly string[]): string | undefined {
    return names.find((name) => this.contents.has(name));
  }

  /** Like `first`, but warns about each of the other files that exists. */
  only(names: readonly string[]): string | undefined {
    const [first, ...others] = names.filter((name) => this.contents.has(name));
    for (const other of others) this.problem('warning', other, `is ignored, because there is ${first}`);
    return first;
  }

  text(path: string, content = this.contents.get(path)): string | undefined {
    const asDocument = (value: string): Document => ({ value, lineOf: () => 1, spellingOf: () => undefined });
    return this.#read(path, content, asDocument, 'error')?.text;
  }

  /** Parses a file as JSON or YAML, depending on its extension. */
  data(path: string, severity: Problem['severity'] = 'error'): Value | undefined {
    return this.#read(
      path,
      this.contents.get(path),
      path.endsWith('.json') ? parseJsonDocument : this.parseYaml,
      severity,
    )?.reportWarnings();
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
