import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { basename, dirname, join, posix, relative, win32 } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { create, Parser, type ReadEntry } from 'tar';
import yauzl from 'yauzl';
import { Failure, messageOf } from '../core/errors.ts';
import { ARCHIVE_LIMITS } from '../releases/limits.ts';
import { isIgnoredName } from '../skill/folder.ts';
import { writeContents } from './version-store.ts';

/** Unpacks a `.tar.gz` or `.zip` into a new folder. Nothing is written unless every entry is acceptable. */
export async function unpack(archive: Buffer, folder: string): Promise<void> {
  const contents = new ArchiveContents();
  try {
    await (archive.toString('latin1', 0, 2) === 'PK' ? readZip : readTar)(archive, contents);
  } catch (thrown) {
    if (thrown instanceof Failure) throw thrown;
    if ((thrown as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw tooLarge();
    throw new Failure(
      'INVALID_PARAMS',
      `The body is not a whole .tar.gz or .zip archive: ${messageOf(thrown)}`,
    );
  }
  await contents.writeTo(folder);
}

/** A `.tar.gz` of a folder under its own name, which may be a skill's id, less what tools and editors left in it. */
export function packFolder(folder: string): Promise<Buffer> {
  const top = basename(folder);
  const isEnvironment = (path: string): boolean => existsSync(join(folder, '..', path, 'pyvenv.cfg'));
  return pack(
    dirname(folder),
    [top],
    (path) => path === `./${top}` || !(isIgnoredName(basename(path)) || isEnvironment(path)),
  );
}

/** A `.tar.gz` of some paths below `cwd`. */
export function pack(
  cwd: string,
  paths: readonly string[],
  filter?: (path: string) => boolean,
): Promise<Buffer> {
  // A cache that forgets keeps hard links files, and `./` keeps a name that starts with @ from meaning an archive.
  const linkCache = Object.assign(new Map(), { get: () => undefined });
  const options = { cwd, filter, linkCache, gzip: true, portable: true, strict: true };
  return create(
    options,
    paths.map((path) => `./${path}`),
  ).concat();
}

/** A header, padding and a long name for each entry. */
const TAR_OVERHEAD_BYTES = ARCHIVE_LIMITS.files * 4096;
const TAR_KINDS: Partial<Record<ReadEntry['type'], 'file' | 'folder'>> = {
  File: 'file',
  OldFile: 'file',
  Directory: 'folder',
};

async function readTar(archive: Buffer, contents: ArchiveContents): Promise<void> {
  const tar = await promisify(gunzip)(archive, {
    maxOutputLength: ARCHIVE_LIMITS.unpackedBytes + TAR_OVERHEAD_BYTES,
  });
  // The parser would inflate a second layer by itself, and without a bound.
  if (tar.toString('latin1', 257, 262) !== 'ustar') throw new Error('it holds no tar file');
  const reads: Promise<void>[] = [];
  const read = (entry: ReadEntry): void => {
    const { path, size, type } = entry;
    const keep = contents.admit({ path, size, kind: TAR_KINDS[type] ?? 'other' });
    if (keep) reads.push(entry.concat().then(keep));
    else entry.resume();
  };
  await new Promise((resolve, reject) => {
    new Parser({ strict: true, onReadEntry: read })
      .on('ignoredEntry', read)
      .on('error', reject)
      .on('end', resolve)
      .end(tar);
  });
  await Promise.all(reads);
}

const [TYPE_MASK, REGULAR, DIRECTORY] = [0o170000, 0o100000, 0o040000];

async function readZip(archive: Buffer, contents: ArchiveContents): Promise<void> {
  // Names are read as UTF-8, which macOS and `zip` write without setting the flag that says so.
  const zip = await yauzl.fromBufferPromise(archive, { decodeStrings: false });
  for await (const entry of zip.eachEntry()) {
    const path = entry.fileNameRaw.toString().replaceAll('\\', '/');
    const mode = entry.externalFileAttributes >>> 16;
    const isPlain = [0, REGULAR, DIRECTORY].includes(mode & TYPE_MASK);
    const kind = !isPlain ? 'other' : path.endsWith('/') ? 'folder' : 'file';
    const keep = contents.admit({ path, size: entry.uncompressedSize, kind });
    if (keep) keep(await buffer(await zip.openReadStreamPromise(entry)));
  }
}

export interface ArchiveEntry {
  path: string;
  kind: 'file' | 'folder' | 'other';
  size: number;
}

/** What macOS adds to an archive beside each file. */
const RESOURCE_FORK = /(^|\/)(__MACOSX\/|\._[^/]*$)/;
const NAME_FAULTS = ['EEXIST', 'ENOTDIR', 'EISDIR', 'ENAMETOOLONG'];

/** The rules for an archive's entries, whatever its format. */
export class ArchiveContents {
  readonly #files = new Map<string, Buffer>();
  readonly #counts = { file: 0, folder: 0, other: 0 };
  #bytes = 0;

  /** Throws if the entry is not acceptable. For a file to keep, returns what takes its bytes. */
  admit({ path, kind, size }: ArchiveEntry): ((content: Buffer) => void) | undefined {
    if (++this.#counts[kind] > ARCHIVE_LIMITS.files)
      throw new Failure(
        'TOO_LARGE',
        `An archive holds at most ${ARCHIVE_LIMITS.files} files, and as many folders.`,
      );
    if ((this.#bytes += size) > ARCHIVE_LIMITS.unpackedBytes) throw tooLarge();
    if (kind === 'other') throw refusal(path, 'is a link or a special file');
    if (win32.parse(path).root !== '' || path.split(/[\\/]/).includes('..'))
      throw refusal(path, 'lies outside it');
    if (path.includes('\0')) throw refusal(path, 'is not a usable name');
    if (kind === 'folder' || RESOURCE_FORK.test(path)) return undefined;
    const name = posix.normalize(path);
    if (this.#files.has(name)) throw refusal(path, 'is there twice');
    this.#files.set(name, Buffer.alloc(0));
    return (content) => void this.#files.set(name, content);
  }

  async writeTo(folder: string): Promise<void> {
    await mkdir(folder, { recursive: true });
    await writeContents(folder, this.#files).catch((error: NodeJS.ErrnoException) => {
      if (!NAME_FAULTS.includes(error.code ?? '')) throw error;
      throw refusal(
        relative(folder, error.path ?? folder),
        'clashes with another entry, or has too long a name',
      );
    });
  }
}

export function tooLarge(): Failure {
  return new Failure(
    'TOO_LARGE',
    `A skill or pack holds at most ${ARCHIVE_LIMITS.unpackedBytes} bytes unpacked.`,
  );
}

function refusal(path: string, fault: string): Failure {
  return new Failure(
    'INVALID_PARAMS',
    `The archive was refused: ${JSON.stringify(path.slice(0, 200))} ${fault}.`,
  );
}
