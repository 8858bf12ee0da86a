import { subtle } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import { type Caller, mayRead } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { CallFile, OutputFile } from '../core/outcome.ts';
import { deleteBlobs, readBlobs, streamBlob, writeBlobs } from '../db/blobs.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import type { FileTables } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';

export type FileMetadata = Omit<OutputFile, 'url'>;
type Row = FileTables['kept_files'];

export interface Retention {
  retentionMs: number;
  maxBytes: number;
}

/** What `ctx.keep` named. Only the caller that made a file, and the admin, can tell that it exists. */
export class OutputFiles {
  readonly #db: Kysely<FileTables>;
  readonly #retention: Retention;
  /** Starts full, so that a process that saves only once still clears up. */
  #bytesSinceSweep = Infinity;

  constructor(store: Store, retention: Partial<Retention> = {}) {
    const { retentionMs = STORE_LIMITS.keptFilesMs, maxBytes = STORE_LIMITS.keptFilesBytes } = retention;
    this.#db = store.tables();
    this.#retention = { retentionMs, maxBytes };
  }

  async save(
    call: { id: string; rootId: string; owner: string },
    files: readonly CallFile[],
  ): Promise<FileMetadata[]> {
    const distinct = [...new Map(files.map((file) => [file.path, file])).values()];
    const facts = await Promise.all(distinct.map(factsOf));
    const bytes = facts.reduce((sum, { size }) => sum + size + STORE_LIMITS.rowOverheadBytes, 0);
    const { maxBytes } = this.#retention;
    if (bytes > maxBytes)
      throw new Failure('RESOURCE_EXCEEDED', `The kept files are larger than the ${maxBytes} bytes allowed.`);
    if ((this.#bytesSinceSweep += bytes) > maxBytes / 100) await this.sweep(bytes);

    const common = { call_id: call.id, root_id: call.rootId, owner: call.owner, created_at: Date.now() };
    await this.#db.transaction().execute(async (trx) => {
      // A job that runs again has the same id.
      await remove(trx, [call.id]);
      for (const file of facts)
        await trx
          .insertInto('kept_files')
          .values({ ...common, ...file })
          .execute();
      await writeBlobs(trx, call.id, 'out', distinct);
    });
    return facts;
  }

  /** A call's files, with those of the calls that it made. */
  async load(id: string, caller: Caller): Promise<CallFile[]> {
    const rows = await this.#find(id, caller);
    if (rows.length === 0)
      throw new Failure('NOT_FOUND', `No files are kept for the call ${id.slice(0, 64)}.`);
    const most = STORE_LIMITS.loadedFilesBytes;
    if (rows.reduce((sum, { size }) => sum + size, 0) > most)
      throw new Failure('TOO_LARGE', `That call kept more than the ${most} bytes that one call can take.`);
    return readBlobs(this.#db, 'out', rows);
  }

  /** One file, to be read part by part. */
  async open(
    id: string,
    path: string,
    caller: Caller,
  ): Promise<FileMetadata & { parts: AsyncIterable<Buffer> }> {
    const row = (await this.#find(id, caller)).find((file) => file.path === path);
    if (!row) throw new Failure('NOT_FOUND', 'No such file is kept for this call.');
    return { path, size: row.size, sha256: row.sha256, parts: streamBlob(this.#db, 'out', row) };
  }

  /** Deletes what has expired, and then the oldest until `roomBytes` are free. */
  async sweep(roomBytes = 0): Promise<void> {
    this.#bytesSinceSweep = 0;
    const { retentionMs, maxBytes } = this.#retention;
    const weight = sql<number>`coalesce(sum(size + ${sql.lit(STORE_LIMITS.rowOverheadBytes)}), 0)`;
    const files = this.#db.selectFrom('kept_files');
    let excess =
      (await files.select(weight.as('bytes')).executeTakeFirstOrThrow()).bytes + roomBytes - maxBytes;
    for (;;) {
      const oldest = await files
        .select(['call_id', 'size', 'created_at'])
        .orderBy('created_at')
        .limit(100)
        .execute();
      const doomed = oldest.filter(({ size, created_at }) => {
        const goes = excess > 0 || created_at <= Date.now() - retentionMs;
        excess -= size + STORE_LIMITS.rowOverheadBytes;
        return goes;
      });
      if (doomed.length === 0) return;
      await this.#db.transaction().execute((trx) =>
        remove(
          trx,
          doomed.map(({ call_id }) => call_id),
        ),
      );
    }
  }

  /** Where two calls kept one path, the named call's own file counts, and otherwise the later one. */
  async #find(id: string, caller: Caller): Promise<Row[]> {
    const rows = await this.#db
      .selectFrom('kept_files')
      .selectAll()
      .where((where) => where.or({ call_id: id, root_id: id }))
      .where('created_at', '>', Date.now() - this.#retention.retentionMs)
      .orderBy((row) => row('call_id', '=', id))
      .orderBy('created_at')
      .orderBy('path')
      .execute();
    return [
      ...new Map(rows.filter((row) => mayRead(caller, row.owner)).map((row) => [row.path, row])).values(),
    ];
  }
}

async function factsOf({ path, content }: CallFile): Promise<FileMetadata> {
  // Unlike createHash, this works off the event loop.
  const sha256 = Buffer.from(await subtle.digest('SHA-256', content)).toString('hex');
  return { path, size: content.length, sha256 };
}

async function remove(db: Kysely<FileTables>, callIds: string[]): Promise<void> {
  await db.deleteFrom('kept_files').where('call_id', 'in', callIds).execute();
  await deleteBlobs(db, 'out', callIds);
}
