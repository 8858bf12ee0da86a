import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join, posix, relative, win32 } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { create, Parser, type ReadEntry } from 'tar';
import yauzl from 'yauzl';
import { Failure, messageOf } from '../core/errors.ts';
import { headOf } from '../schema/values.ts';
import { isIgnoredName, type FileContents } from '../skill/folder.ts';
import { ARCHIVE_LIMITS } from './limits.ts';
import { writeContents } from './version-store.ts';

/** Unpacks a `.tar.gz` or `.zip` into a new folder. Nothing is written unless every entry is valid. */
export async function unpack(archive: Buffer, folder: string): Promise<void> {
  const contents = new ArchiveContents();
  try {
    await (archive.toString('latin1', 0, 2) === 'PK' ? readZip : readTar)(archive, contents);
  } catch (thrown) {
    if (thrown instanceof Failure) throw thrown;
    if ((thrown as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw tooLarge();
    throw new Failure(
      'INVALID_PARAMS',
      `The body is not a complete .tar.gz or .zip archive: ${messageOf(thrown)}`,
    );
  }
  await contents.writeTo(folder);
}

/**
 * Packs a folder as `.tar.gz`, without tool and editor files. It keeps its name, which may supply the skill's id.
 * `extraFiles` are added to it.
 */
export async function packFolder(folder: string, extraFiles: FileContents = new Map()): Promise<Buffer> {
  const top = basename(folder);
  const isWanted = (path: string): boolean =>
    path === folder || !(isIgnoredName(basename(path)) || existsSync(join(path, 'pyvenv.cfg')));
  const parent = dirname(folder);
  if (extraFiles.size === 0) return pack(parent, [top], (path) => isWanted(join(parent, path)));
  const staging = await mkdtemp(join(tmpdir(), 'skillhost-pack-'));
  try {
    await writeContents(join(staging, top), extraFiles);
    await cp(folder, join(staging, top), { recursive: true, filter: isWanted, verbatimSymlinks: true });
    return await pack(staging, [top]);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** Packs the given paths below `cwd` as `.tar.gz`. */
export function pack(
  cwd: string,
  paths: readonly string[],
  filter?: (path: string) => boolean,
): Promise<Buffer> {
  // With a link cache that never hits, hard links are stored as regular files.
  const linkCache = Object.assign(new Map(), { get: () => undefined });
  const options = { cwd, filter, linkCache, gzip: true, portable: true, strict: true };
  // The `./` prefix stops tar from reading a name that starts with @ as another archive.
  return create(
    options,
    paths.map((path) => `./${path}`),
  ).concat();
}

/** Allows for a header, padding and a long name for each entry. */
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
  // Without this check, the parser would decompress a second gzip layer with no size limit.
  if (tar.toString('latin1', 257, 262) !== 'ustar') throw new Error('it contains no tar file');
  const reads: Promise<void>[] = [];
  const read = (entry: ReadEntry): void => {
    const { path, size, type } = entry;
    const setContent = contents.add({ path, size, kind: TAR_KINDS[type] ?? 'other' });
    if (setContent) reads.push(entry.concat().then(setContent));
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
  // Names are read as UTF-8, because macOS and `zip` write UTF-8 without setting the UTF-8 flag.
  const zip = await yauzl.fromBufferPromise(archive, { decodeStrings: false });
  for await (const entry of zip.eachEntry()) {
    const path = entry.fileNameRaw.toString().replaceAll('\\', '/');
    const mode = entry.externalFileAttributes >>> 16;
    const isPlain = [0, REGULAR, DIRECTORY].includes(mode & TYPE_MASK);
    const kind = !isPlain ? 'other' : path.endsWith('/') ? 'folder' : 'file';
    const setContent = contents.add({ path, size: entry.uncompressedSize, kind });
    if (setContent) setContent(await buffer(await zip.openReadStreamPromise(entry)));
  }
}

interface ArchiveEntry {
  path: string;
  kind: 'file' | 'folder' | 'other';
  size: number;
}

/** The metadata that macOS adds to an archive for each file. */
const RESOURCE_FORK = /(^|\/)(__MACOSX\/|\._[^/]*$)/;
const BAD_NAME_CODES = ['EEXIST', 'ENOTDIR', 'EISDIR', 'ENAMETOOLONG'];

/** Validates and collects the entries of an archive in either format. */
class ArchiveContents {
  readonly #files = new Map<string, Buffer>();
  readonly #counts = { file: 0, folder: 0, other: 0 };
  #bytes = 0;

  /** Throws if the entry is invalid. For a file to extract, returns a function that receives its content. */
  add({ path, kind, size }: ArchiveEntry): ((content: Buffer) => void) | undefined {
    if (++this.#counts[kind] > ARCHIVE_LIMITS.files)
      throw new Failure(
        'TOO_LARGE',
        `An archive can contain at most ${ARCHIVE_LIMITS.files} files and ${ARCHIVE_LIMITS.files} folders.`,
      );
    if ((this.#bytes += size) > ARCHIVE_LIMITS.unpackedBytes) throw tooLarge();
    if (kind === 'other') throw invalidEntry(path, 'is a link or a special file');
    if (win32.parse(path).root !== '' || path.split(/[\\/]/).includes('..'))
      throw invalidEntry(path, 'points outside the archive');
    if (path.includes('\0')) throw invalidEntry(path, 'is not a valid name');
    if (kind === 'folder' || RESOURCE_FORK.test(path)) return undefined;
    const name = posix.normalize(path);
    if (this.#files.has(name)) throw invalidEntry(path, 'appears twice');
    this.#files.set(name, Buffer.alloc(0));
    return (content) => void this.#files.set(name, content);
  }

  async writeTo(folder: string): Promise<void> {
    await mkdir(folder, { recursive: true });
    await writeContents(folder, this.#files).catch((error: NodeJS.ErrnoException) => {
      if (!BAD_NAME_CODES.includes(error.code ?? '')) throw error;
      throw invalidEntry(
        relative(folder, error.path ?? folder),
        'conflicts with another entry, or its name is too long',
      );
    });
  }
}

function tooLarge(): Failure {
  return new Failure(
    'TOO_LARGE',
    `A skill or pack can be at most ${ARCHIVE_LIMITS.unpackedBytes} bytes when unpacked.`,
  );
}

function invalidEntry(path: string, reason: string): Failure {
  return new Failure(
    'INVALID_PARAMS',
    `The archive was rejected: ${JSON.stringify(headOf(path, 200))} ${reason}.`,
  );
}
