import { createHash, hash } from 'node:crypto';
import type { Kysely } from 'kysely';
import { Failure } from '../core/errors.ts';
import { inGroups } from './group-commit.ts';
import { STORE_LIMITS } from './limits.ts';
import { notNull } from './migrate.ts';

export interface ContentTables {
  content_chunks: { scope: string; sha256: string; content: Buffer };
}

/** Stored bytes, identified by their hashes. */
export interface Content {
  size: number;
  sha256: string;
  /** The SHA-256 of each chunk, in order. */
  chunks: string[];
}

type Db = Kysely<ContentTables>;

/**
 * Writes to the content-addressed store. A chunk is stored once in its scope, so a copied file, or the unchanged
 * part of a file, costs nothing. Scopes share nothing, so one caller cannot learn what another has stored.
 */
export class ContentWriter {
  readonly #db: Db;
  readonly #scope: string;
  readonly #known: Set<string>;
  readonly #pending: ContentTables['content_chunks'][] = [];
  #pendingBytes = 0;

  /** `stored`: the chunks that the scope is known to have. */
  constructor(db: Db, scope: string, stored: Iterable<string> = []) {
    this.#db = db;
    this.#scope = scope;
    this.#known = new Set(stored);
  }

  /** `read` returns the bytes at an offset. Large contents are written as they are read, and the rest by `commit`. */
  async add(
    size: number,
    read: (offset: number, length: number) => Buffer | Promise<Buffer>,
  ): Promise<Content> {
    const whole = createHash('sha256');
    const chunks: string[] = [];
    let offset = 0;
    while (offset < size) {
      const content = await read(offset, Math.min(STORE_LIMITS.blobChunkBytes, size - offset));
      if (content.length === 0) break;
      const sha256 = hash('sha256', content);
      whole.update(content);
      chunks.push(sha256);
      offset += content.length;
      if (this.#known.has(sha256)) continue;
      this.#known.add(sha256);
      this.#pending.push({ scope: this.#scope, sha256, content });
      if ((this.#pendingBytes += content.length) >= STORE_LIMITS.groupBytes) await this.#flush(this.#db);
    }
    return { size: offset, sha256: whole.digest('hex'), chunks };
  }

  /** Makes `referenced` the scope's only chunks. The transaction must exclude other commits to the scope. */
  async commit(trx: Db, referenced: ReadonlySet<string>): Promise<void> {
    await this.#flush(trx);
    const scope = this.#scope;
    const stored = await trx
      .selectFrom('content_chunks')
      .select('sha256')
      .where('scope', '=', scope)
      .execute();
    const unused = stored.map(({ sha256 }) => sha256).filter((sha256) => !referenced.has(sha256));
    if (stored.length - unused.length < referenced.size)
      throw new Failure('CONFLICT', 'Another request changed the files at the same time.', {
        action: 'retry_later',
      });
    for (const group of inGroups(unused))
      await trx
        .deleteFrom('content_chunks')
        .where('scope', '=', scope)
        .where('sha256', 'in', group)
        .execute();
  }

  async #flush(db: Db): Promise<void> {
    this.#pendingBytes = 0;
    for (const group of inGroups(this.#pending))
      await db
        .insertInto('content_chunks')
        .values(group)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
  }
}

export async function* streamContent(
  db: Db,
  scope: string,
  chunks: readonly string[],
): AsyncGenerator<Buffer> {
  for (const sha256 of chunks) {
    const { content } = await db
      .selectFrom('content_chunks')
      .select('content')
      .where((where) => where.and({ scope, sha256 }))
      .executeTakeFirstOrThrow(
        () => new Failure('CONFLICT', 'The file was changed while it was being read.'),
      );
    yield content;
  }
}

export async function deleteContent(db: Db, scope: string): Promise<void> {
  await db.deleteFrom('content_chunks').where('scope', '=', scope).execute();
}

export async function createContentTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('content_chunks')
    .addColumn('scope', 'text', notNull)
    .addColumn('sha256', 'text', notNull)
    .addColumn('content', 'bytea', notNull)
    .addPrimaryKeyConstraint('content_chunks_key', ['scope', 'sha256'])
    .execute();
}
