import { subtle } from 'node:crypto';
import { sql, type Kysely } from 'kysely';
import { mayRead, type Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { CallFile, OutputFile } from '../core/outcome.ts';
import { DAY_MS, MB } from '../core/units.ts';
import { deleteBlobs, readBlobs, streamBlob, writeBlobs } from '../db/blobs.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';

const OUTPUT_FILE_LIMITS = {
  /** After this time, an output file is `NOT_FOUND`. */
  retentionMs: 7 * DAY_MS,
  /** Total size for all callers. Above it, the oldest files are deleted first. */
  maxBytes: 2048 * MB,
  /** What `files_from` may load into memory at once. A workflow's steps can store far more. */
  loadBytes: 256 * MB,
} as const;

export type FileMetadata = Omit<OutputFile, 'url'>;

interface Retention {
  retentionMs: number;
  maxBytes: number;
}

interface OutputFileRow {
  call_id: string;
  root_id: string;
  owner: string;
  path: string;
  size: number;
  sha256: string;
  created_at: number;
}

interface Tables {
  kept_files: OutputFileRow;
}

/** Stores the files that handlers pass to `ctx.keep`. A file is visible only to its owner and the admin. */
export class OutputFiles {
  readonly #db: Kysely<Tables>;
  readonly #retention: Retention;
  /** Starts at infinity, so that a process that saves only once still sweeps. */
  #bytesSinceSweep = Infinity;

  constructor(store: Store, retention: Partial<Retention> = {}) {
    const { retentionMs = OUTPUT_FILE_LIMITS.retentionMs, maxBytes = OUTPUT_FILE_LIMITS.maxBytes } =
      retention;
    this.#db = store.tables();
    this.#retention = { retentionMs, maxBytes };
  }

  async save(
    call: { id: string; rootId: string; owner: string },
    files: readonly CallFile[],
  ): Promise<FileMetadata[]> {
    const distinct = [...new Map(files.map((file) => [file.path, file])).values()];
    const metadata = await Promise.all(distinct.map(metadataOf));
    const bytes = metadata.reduce((sum, { size }) => sum + size + STORE_LIMITS.rowOverheadBytes, 0);
    const { maxBytes } = this.#retention;
    if (bytes > maxBytes)
      throw new Failure('RESOURCE_EXCEEDED', `The output files exceed the limit of ${maxBytes} bytes.`);
    if ((this.#bytesSinceSweep += bytes) > maxBytes / 100) await this.sweep(bytes);

    const common = { call_id: call.id, root_id: call.rootId, owner: call.owner, created_at: Date.now() };
    await this.#db.transaction().execute(async (trx) => {
      // A job that runs again has the same id, so replace the files of its earlier run.
      await deleteFiles(trx, [call.id]);
      for (const file of metadata)
        await trx
          .insertInto('kept_files')
          .values({ ...common, ...file })
          .execute();
      await writeBlobs(trx, call.id, 'out', distinct);
    });
    return metadata;
  }

  /** Loads the files of a call and of its child calls. */
  async load(id: string, caller: Caller): Promise<CallFile[]> {
    const rows = await this.#find(id, caller);
    if (rows.length === 0)
      throw new Failure('NOT_FOUND', `No output files are stored for the call ${id.slice(0, 64)}.`);
    const { loadBytes } = OUTPUT_FILE_LIMITS;
    if (rows.reduce((sum, { size }) => sum + size, 0) > loadBytes)
      throw new Failure(
        'TOO_LARGE',
        `That call's output files exceed the ${loadBytes} bytes that a call can load.`,
      );
    return readBlobs(this.#db, 'out', rows);
  }

  /** Opens one file for streaming. */
  async open(
    id: string,
    path: string,
    caller: Caller,
  ): Promise<FileMetadata & { parts: AsyncIterable<Buffer> }> {
    const row = (await this.#find(id, caller)).find((file) => file.path === path);
    if (!row) throw new Failure('NOT_FOUND', 'This call has no such output file.');
    return { path, size: row.size, sha256: row.sha256, parts: streamBlob(this.#db, 'out', row) };
  }

  /** Deletes expired files, and then the oldest files until `neededBytes` are free. */
  async sweep(neededBytes = 0): Promise<void> {
    this.#bytesSinceSweep = 0;
    const { retentionMs, maxBytes } = this.#retention;
    const totalBytes = sql<number>`coalesce(sum(size + ${sql.lit(STORE_LIMITS.rowOverheadBytes)}), 0)`;
    const files = this.#db.selectFrom('kept_files');
    let excess =
      (await files.select(totalBytes.as('bytes')).executeTakeFirstOrThrow()).bytes + neededBytes - maxBytes;
    for (;;) {
      const oldest = await files
        .select(['call_id', 'size', 'created_at'])
        .orderBy('created_at')
        .limit(100)
        .execute();
      const callIds: string[] = [];
      for (const { call_id, size, created_at } of oldest) {
        if (excess > 0 || created_at <= Date.now() - retentionMs) callIds.push(call_id);
        excess -= size + STORE_LIMITS.rowOverheadBytes;
      }
      if (callIds.length === 0) return;
      await this.#db.transaction().execute((trx) => deleteFiles(trx, callIds));
    }
  }

  /** If several calls stored the same path, the requested call's own file wins, and otherwise the newest. */
  async #find(id: string, caller: Caller): Promise<OutputFileRow[]> {
    const rows = await this.#db
      .selectFrom('kept_files')
      .selectAll()
      .where((where) => where.or({ call_id: id, root_id: id }))
      .where('created_at', '>', Date.now() - this.#retention.retentionMs)
      .orderBy((row) => row('call_id', '=', id))
      .orderBy('created_at')
      .orderBy('path')
      .execute();
    const readable = rows.filter((row) => mayRead(caller, row.owner));
    return [...new Map(readable.map((row) => [row.path, row])).values()];
  }
}

export async function createOutputFileTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('kept_files')
    .addColumn('call_id', 'text', notNull)
    .addColumn('root_id', 'text', notNull)
    .addColumn('owner', 'text', notNull)
    .addColumn('path', 'text', notNull)
    .addColumn('size', 'bigint', notNull)
    .addColumn('sha256', 'text', notNull)
    .addColumn('created_at', 'bigint', notNull)
    .addPrimaryKeyConstraint('kept_files_key', ['call_id', 'path'])
    .execute();
  await schema.createIndex('kept_files_by_root').on('kept_files').column('root_id').execute();
  await schema.createIndex('kept_files_by_age').on('kept_files').columns(['created_at', 'size']).execute();
}

async function metadataOf({ path, content }: CallFile): Promise<FileMetadata> {
  // Unlike createHash, this does not block the event loop.
  const sha256 = Buffer.from(await subtle.digest('SHA-256', content)).toString('hex');
  return { path, size: content.length, sha256 };
}

async function deleteFiles(db: Kysely<Tables>, callIds: string[]): Promise<void> {
  await db.deleteFrom('kept_files').where('call_id', 'in', callIds).execute();
  await deleteBlobs(db, 'out', callIds);
}
