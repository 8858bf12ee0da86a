import { hash, subtle } from 'node:crypto';
import { sql, type Kysely } from 'kysely';
import { mayRead, type Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { evictFairly } from '../core/fair-share.ts';
import type { CallFile, OutputFile } from '../core/outcome.ts';
import { DAY_MS, KB, MB } from '../core/units.ts';
import { type NewBlob, deleteBlobs, readBlobs, streamBlob, writeBlobs } from '../db/blobs.ts';
import { groupCommit, inGroups } from '../db/group-commit.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';
import { headOf } from '../schema/values.ts';

const OUTPUT_FILE_LIMITS = {
  /** After this time, an output file is `NOT_FOUND`. */
  retentionMs: 7 * DAY_MS,
  /** Total size for all callers. Above it, the oldest files of the callers that hold the most are deleted. */
  maxBytes: 2048 * MB,
  /** What `files_from` may load into memory at once. A workflow's steps can store far more. */
  loadBytes: 256 * MB,
  /** A larger file is hashed off the event loop. */
  inlineHashBytes: 64 * KB,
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

interface PendingSave {
  rows: OutputFileRow[];
  blobs: NewBlob[];
  bytes: number;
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
    if ((this.#bytesSinceSweep += bytes) > maxBytes / 100) await this.sweep({ owner: call.owner, bytes });

    const common = { call_id: call.id, root_id: call.rootId, owner: call.owner, created_at: Date.now() };
    await this.#write({
      rows: metadata.map((file) => ({ ...common, ...file })),
      blobs: distinct.map((file) => ({ call_id: call.id, ...file })),
      bytes,
    });
    return metadata;
  }

  readonly #write = groupCommit(
    (saves: PendingSave[]) =>
      this.#db.transaction().execute(async (trx) => {
        const rows = saves.flatMap((save) => save.rows);
        // A job that runs again has the same id, so replace the files of its earlier run.
        await deleteFiles(trx, [...new Set(rows.map(({ call_id }) => call_id))]);
        for (const group of inGroups(rows)) await trx.insertInto('kept_files').values(group).execute();
        await writeBlobs(
          trx,
          'out',
          saves.flatMap(({ blobs }) => blobs),
        );
      }),
    ({ bytes }) => bytes,
  );

  /** Loads the files of a call and of its child calls. */
  async load(id: string, caller: Caller): Promise<CallFile[]> {
    const rows = await this.#find(id, caller);
    if (rows.length === 0)
      throw new Failure('NOT_FOUND', `No output files are stored for the call ${headOf(id, 64)}.`);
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

  /** Deletes expired files, then the oldest of the callers that hold the most, until the rest and `incoming` fit. */
  async sweep(incoming?: { owner: string; bytes: number }): Promise<void> {
    this.#bytesSinceSweep = 0;
    const { retentionMs, maxBytes } = this.#retention;
    const files = this.#db.selectFrom('kept_files');
    const bytes = sql<number>`sum(size + ${sql.lit(STORE_LIMITS.rowOverheadBytes)})`.as('size');
    // A call's files are deleted together.
    const calls = files
      .select(['call_id', bytes])
      .groupBy(['created_at', 'call_id'])
      .orderBy('created_at')
      .limit(100);
    const evict = (batch: { call_id: string; size: number }[]): Promise<void> =>
      this.#db.transaction().execute((trx) =>
        deleteFiles(
          trx,
          batch.map(({ call_id }) => call_id),
        ),
      );

    const expired = calls.where('created_at', '<=', Date.now() - retentionMs);
    for (let batch; (batch = await expired.execute()).length > 0;) await evict(batch);

    const owners = await files.select(['owner', bytes]).groupBy('owner').execute();
    const usage = new Map(owners.map(({ owner, size }) => [owner, size]));
    if (incoming) usage.set(incoming.owner, (usage.get(incoming.owner) ?? 0) + incoming.bytes);
    await evictFairly(usage, maxBytes, {
      oldest: (owner) => calls.where('owner', '=', owner).execute(),
      evict,
    });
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

/** The new index covers the sweep's queries. */
export async function indexOutputFileOwners({ schema }: Kysely<unknown>): Promise<void> {
  const name = 'kept_files_by_age';
  await schema.dropIndex(name).execute();
  await schema
    .createIndex(name)
    .on('kept_files')
    .columns(['created_at', 'call_id', 'size', 'owner'])
    .execute();
}

async function metadataOf({ path, content }: CallFile): Promise<FileMetadata> {
  const sha256 =
    content.length <= OUTPUT_FILE_LIMITS.inlineHashBytes
      ? hash('sha256', content)
      : Buffer.from(await subtle.digest('SHA-256', content)).toString('hex');
  return { path, size: content.length, sha256 };
}

async function deleteFiles(db: Kysely<Tables>, callIds: string[]): Promise<void> {
  await db.deleteFrom('kept_files').where('call_id', 'in', callIds).execute();
  await deleteBlobs(db, 'out', callIds);
}
