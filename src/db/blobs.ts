import type { Kysely } from 'kysely';
import { Failure } from '../core/errors.ts';
import type { CallFile } from '../core/outcome.ts';
import { STORE_LIMITS } from './limits.ts';
import type { FileTables } from './migrate.ts';

type Db = Kysely<FileTables>;
type Direction = FileTables['file_parts']['direction'];

export interface StoredFile {
  call_id: string;
  path: string;
  size: number;
}

export async function writeBlobs(
  db: Db,
  call_id: string,
  direction: Direction,
  files: readonly CallFile[],
): Promise<void> {
  for (const { path, content: whole } of files)
    for (let part = 0, at = 0; at < whole.length; part++) {
      const content = whole.subarray(at, (at += STORE_LIMITS.filePartBytes));
      await db.insertInto('file_parts').values({ call_id, direction, path, part, content }).execute();
    }
}

export async function* streamBlob(db: Db, direction: Direction, file: StoredFile): AsyncGenerator<Buffer> {
  for (let part = 0, at = 0; at < file.size; part++) {
    const { content } = await db
      .selectFrom('file_parts')
      .select('content')
      .where((where) => where.and({ call_id: file.call_id, direction, path: file.path, part }))
      .executeTakeFirstOrThrow(() => new Failure('NOT_FOUND', `The file ${file.path} is no longer kept.`));
    at += content.length;
    yield content;
  }
}

export async function readBlobs(db: Db, direction: Direction, stored: StoredFile[]): Promise<CallFile[]> {
  const files: CallFile[] = [];
  for (const file of stored) {
    const parts: Buffer[] = [];
    for await (const part of streamBlob(db, direction, file)) parts.push(part);
    files.push({ path: file.path, content: Buffer.concat(parts) });
  }
  return files;
}

export async function deleteBlobs(db: Db, direction: Direction, callIds: string[]): Promise<void> {
  await db
    .deleteFrom('file_parts')
    .where('call_id', 'in', callIds)
    .where('direction', '=', direction)
    .execute();
}
