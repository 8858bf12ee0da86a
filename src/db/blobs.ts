import type { Kysely, Transaction } from 'kysely';
import { Failure } from '../core/errors.ts';
import type { CallFile } from '../core/outcome.ts';
import { inGroups } from './group-commit.ts';
import { STORE_LIMITS } from './limits.ts';
import { notNull } from './migrate.ts';

/** The contents of a call's input (`in`) or output (`out`) files, in chunks. */
export interface BlobTables {
  file_parts: { call_id: string; direction: Direction; path: string; part: number; content: Buffer };
}

type Direction = 'in' | 'out';
type Connection<Tables> = Kysely<Tables> | Transaction<Tables>;

/** Identifies a blob. The feature that wrote the blob stores this in its own table. */
export interface StoredFile {
  call_id: string;
  path: string;
  size: number;
}

export type NewBlob = CallFile & { call_id: string };

export async function writeBlobs<Tables>(
  db: Connection<Tables>,
  direction: Direction,
  blobs: readonly NewBlob[],
): Promise<void> {
  const chunks: BlobTables['file_parts'][] = [];
  for (const { call_id, path, content: whole } of blobs)
    for (let part = 0, offset = 0; offset < whole.length; part++) {
      const content = whole.subarray(offset, (offset += STORE_LIMITS.blobChunkBytes));
      chunks.push({ call_id, direction, path, part, content });
    }
  for (const group of inGroups(chunks, ({ content }) => content.length))
    await blobTables(db).insertInto('file_parts').values(group).execute();
}

export async function* streamBlob<Tables>(
  db: Connection<Tables>,
  direction: Direction,
  file: StoredFile,
): AsyncGenerator<Buffer> {
  for (let part = 0, offset = 0; offset < file.size; part++) {
    const { content } = await blobTables(db)
      .selectFrom('file_parts')
      .select('content')
      .where((where) => where.and({ call_id: file.call_id, direction, path: file.path, part }))
      .executeTakeFirstOrThrow(() => new Failure('NOT_FOUND', `The file ${file.path} is no longer stored.`));
    offset += content.length;
    yield content;
  }
}

export async function readBlobs<Tables>(
  db: Connection<Tables>,
  direction: Direction,
  stored: StoredFile[],
): Promise<CallFile[]> {
  const files: CallFile[] = [];
  for (const file of stored) {
    const chunks: Buffer[] = [];
    for await (const chunk of streamBlob(db, direction, file)) chunks.push(chunk);
    files.push({ path: file.path, content: Buffer.concat(chunks) });
  }
  return files;
}

export async function deleteBlobs<Tables>(
  db: Connection<Tables>,
  direction: Direction,
  callIds: string[],
): Promise<void> {
  await blobTables(db)
    .deleteFrom('file_parts')
    .where('call_id', 'in', callIds)
    .where('direction', '=', direction)
    .execute();
}

export async function createBlobTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('file_parts')
    .addColumn('call_id', 'text', notNull)
    .addColumn('direction', 'text', notNull)
    .addColumn('path', 'text', notNull)
    .addColumn('part', 'integer', notNull)
    .addColumn('content', 'bytea', notNull)
    .addPrimaryKeyConstraint('file_parts_key', ['call_id', 'direction', 'path', 'part'])
    .execute();
}

/** Lets a feature pass its own connection or transaction, which is typed for its own tables. */
function blobTables<Tables>(db: Connection<Tables>): Kysely<BlobTables> {
  return db as unknown as Kysely<BlobTables>;
}
