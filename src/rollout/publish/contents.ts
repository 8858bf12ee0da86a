import { mkdir } from 'node:fs/promises';
import { posix, relative, win32 } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { writeContents } from '../../registry/folders/snapshots.ts';
import { ARCHIVE_LIMITS } from '../limits.ts';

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
