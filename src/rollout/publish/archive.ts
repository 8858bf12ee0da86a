import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { create, Parser, type ReadEntry } from 'tar';
import yauzl from 'yauzl';
import { Failure, messageOf } from '../../core/errors.ts';
import { isLitter } from '../../skill/folder/layout.ts';
import { ARCHIVE_LIMITS } from '../limits.ts';
import { ArchiveContents, tooLarge } from './contents.ts';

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
    (path) => path === `./${top}` || !(isLitter(basename(path)) || isEnvironment(path)),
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
