import { posix } from 'node:path';
import type { Kysely } from 'kysely';
import { Failure } from '../core/errors.ts';
import { megabytes } from '../core/units.ts';
import { type ContentTables, ContentWriter, deleteContent, streamContent } from '../db/content-store.ts';
import { inGroups } from '../db/group-commit.ts';
import { notNull } from '../db/migrate.ts';
import type { ReplicaTables } from '../db/replica.ts';
import type { Store } from '../db/store.ts';
import { quote } from '../schema/values.ts';
import { WORKSPACE_LIMITS } from './limits.ts';

export interface WorkspaceRow {
  id: string;
  owner: string;
  /** A JSON list of references. */
  skills: string;
  /** The context and the secrets of its runs, as JSON. Encrypted if it holds a credential. */
  call: string;
  size: number;
  /** Increases with each change to its files. */
  revision: number;
  /** How many processes it has had. */
  starts: number;
  /** The replica that has its process. `wanted` is 1 when another replica is waiting for it. */
  holder: string | null;
  wanted: 0 | 1;
  /** 1 once it has expired and its files are gone. */
  cleared: 0 | 1;
  created_at: number;
  expires_at: number;
}

/** A file, folder or symbolic link in a workspace. */
export interface Entry {
  path: string;
  type: 'file' | 'executable' | 'folder' | 'link';
  size: number;
  sha256: string;
  /** For a file, the hashes of its chunks, separated by spaces. For a link, its target. */
  content: string;
  modified_at: number;
}

export interface Quota {
  sizeBytes: number;
  callerBytes: number;
}

export interface Changes {
  put?: Entry[];
  remove?: string[];
  /** The writer that the contents of `put` were added to. */
  writer?: ContentWriter;
  /** If set, the changes are refused unless this replica still has the workspace's process. */
  holder?: string;
}

interface Tables extends ContentTables, ReplicaTables {
  workspaces: WorkspaceRow;
  workspace_files: Entry & { workspace: string };
}

const ENTRY_COLUMNS = ['path', 'type', 'size', 'sha256', 'content', 'modified_at'] as const;

/** Workspaces and their files in the database. This is the only lasting copy; a folder on disk is a working copy. */
export class WorkspaceStore {
  readonly #db: Kysely<Tables>;

  constructor(store: Store) {
    this.#db = store.tables();
  }

  /** Returns false if the owner already has `limit` workspaces. */
  insert(row: WorkspaceRow, limit: number): Promise<boolean> {
    return this.#db.transaction().execute(async (trx) => {
      const { count } = await trx
        .selectFrom('workspaces')
        .select(({ fn }) => fn.countAll<number>().as('count'))
        .where('owner', '=', row.owner)
        .where('expires_at', '>', row.created_at)
        .executeTakeFirstOrThrow();
      if (count >= limit) return false;
      await trx.insertInto('workspaces').values(row).execute();
      return true;
    });
  }

  find(id: string): Promise<WorkspaceRow | undefined> {
    return this.#db.selectFrom('workspaces').selectAll().where('id', '=', id).executeTakeFirst();
  }

  /** The workspaces that have not expired, in the order of their ids. */
  list(owner: string | undefined, afterId: string, limit: number): Promise<WorkspaceRow[]> {
    const all = this.#db.selectFrom('workspaces').selectAll().where('expires_at', '>', Date.now());
    const owned = owner === undefined ? all : all.where('owner', '=', owner);
    return owned.where('id', '>', afterId).orderBy('id').limit(limit).execute();
  }

  async update(id: string, changes: Partial<Pick<WorkspaceRow, 'skills' | 'expires_at'>>): Promise<void> {
    await this.#db.updateTable('workspaces').set(changes).where('id', '=', id).execute();
  }

  /** Makes `replica` the holder, unless another live replica is. That one is then asked to give it up. */
  async claim(id: string, replica: string): Promise<WorkspaceRow | undefined> {
    const workspace = this.#db.updateTable('workspaces').where('id', '=', id);
    const claimed = await workspace
      .set((row) => ({ holder: replica, wanted: 0, starts: row('starts', '+', 1) }))
      .where((row) =>
        row.or([
          row('holder', 'is', null),
          row('holder', 'not in', this.#replicas().where('id', '!=', replica)),
        ]),
      )
      .returningAll()
      .executeTakeFirst();
    if (!claimed) await workspace.set({ wanted: 1 }).where('wanted', '=', 0).execute();
    return claimed;
  }

  async release(id: string, holder: string): Promise<void> {
    await this.#db
      .updateTable('workspaces')
      .set({ holder: null, wanted: 0 })
      .where((where) => where.and({ id, holder }))
      .execute();
  }

  heldBy(replica: string): Promise<Pick<WorkspaceRow, 'id' | 'wanted'>[]> {
    return this.#db.selectFrom('workspaces').select(['id', 'wanted']).where('holder', '=', replica).execute();
  }

  entries(id: string, db = this.#db): Promise<Entry[]> {
    return db.selectFrom('workspace_files').select(ENTRY_COLUMNS).where('workspace', '=', id).execute();
  }

  entry(workspace: string, path: string): Promise<Entry | undefined> {
    return this.#db
      .selectFrom('workspace_files')
      .select(ENTRY_COLUMNS)
      .where((where) => where.and({ workspace, path }))
      .executeTakeFirst();
  }

  read(id: string, entry: Entry): AsyncIterable<Buffer> {
    return streamContent(contentOf(this.#db), id, chunksOf(entry));
  }

  /** The contents of the files that have one chunk, by `Entry.content`. One query is far faster than one for each. */
  async readSmall(id: string, entries: readonly Entry[]): Promise<Map<string, Buffer>> {
    const hashes = entries.map(chunksOf).flatMap((chunks) => (chunks.length === 1 ? chunks : []));
    if (hashes.length === 0) return new Map();
    const rows = await this.#db
      .selectFrom('content_chunks')
      .select(['sha256', 'content'])
      .where('scope', '=', id)
      .where('sha256', 'in', hashes)
      .execute();
    return new Map(rows.map(({ sha256, content }) => [sha256, content]));
  }

  /** `stored`: entries whose contents need not be written again. */
  writer(id: string, stored: readonly Entry[] = []): ContentWriter {
    return new ContentWriter(contentOf(this.#db), id, stored.flatMap(chunksOf));
  }

  /** Applies all of the changes or none, and returns the new revision. Throws `TOO_LARGE` over a quota. */
  async commit(id: string, changes: Changes, quota: Quota): Promise<number> {
    try {
      return await this.#db.transaction().execute((trx) => this.#commit(trx, id, changes, quota));
    } catch (error) {
      // Large contents were written ahead of the transaction, and must not stay outside the quota.
      await this.#db
        .transaction()
        .execute((trx) => this.#commit(trx, id, {}, quota))
        .catch(() => this.#deleteOrphanedContent(id))
        .catch(() => {});
      throw error;
    }
  }

  async delete(id: string): Promise<void> {
    await this.#db.transaction().execute(async (trx) => {
      await trx.deleteFrom('workspaces').where('id', '=', id).execute();
      await deleteFiles(trx, id);
    });
  }

  /** Deletes the files of expired workspaces. Their rows stay for a while, so that an error can name the cause. */
  async sweep(): Promise<void> {
    const now = Date.now();
    const expired = await this.#db
      .selectFrom('workspaces')
      .select('id')
      .where('cleared', '=', 0)
      .where('expires_at', '<=', now)
      .where((row) => row.or([row('holder', 'is', null), row('holder', 'not in', this.#replicas())]))
      .execute();
    for (const { id } of expired)
      await this.#db.transaction().execute(async (trx) => {
        const { numUpdatedRows } = await trx
          .updateTable('workspaces')
          .set({ cleared: 1, call: '{}', size: 0 })
          .where('id', '=', id)
          .where('expires_at', '<=', now)
          .executeTakeFirst();
        if (numUpdatedRows > 0) await deleteFiles(trx, id);
      });
    await this.#db
      .deleteFrom('workspaces')
      .where('cleared', '=', 1)
      .where('expires_at', '<', now - WORKSPACE_LIMITS.expiredNoticeMs)
      .execute();
  }

  async #commit(trx: Kysely<Tables>, id: string, changes: Changes, quota: Quota): Promise<number> {
    const { put = [], remove = [], writer = this.writer(id), holder } = changes;
    const workspace = trx.updateTable('workspaces').where('id', '=', id).where('cleared', '=', 0);
    // Updating the row first makes concurrent commits wait for each other.
    const row = await workspace
      .set((row) => ({ revision: row('revision', '+', 1) }))
      .returningAll()
      .executeTakeFirstOrThrow(() => new Failure('NOT_FOUND', 'The workspace was deleted.'));
    if (holder !== undefined && row.holder !== holder)
      throw new Failure('CONFLICT', 'Another replica took over the workspace, so this run was not saved.');

    for (const paths of inGroups([...remove, ...put.map(({ path }) => path)]))
      await trx
        .deleteFrom('workspace_files')
        .where('workspace', '=', id)
        .where('path', 'in', paths)
        .execute();
    for (const group of inGroups(put.map((entry) => ({ ...entry, workspace: id }))))
      await trx.insertInto('workspace_files').values(group).execute();
    const entries = await this.entries(id, trx);
    if (holder === undefined) checkNesting(entries, put);
    const size = entries.reduce((sum, entry) => sum + entry.size, 0);
    if (entries.length > WORKSPACE_LIMITS.entries || (size > row.size && size > quota.sizeBytes))
      throw new Failure('TOO_LARGE', sizeLimitMessage(quota));
    if (size !== row.size) await workspace.set({ size }).execute();
    if (size > row.size) await checkCallerBytes(trx, row.owner, quota);
    await writer.commit(contentOf(trx), new Set(entries.flatMap(chunksOf)));
    return row.revision;
  }

  async #deleteOrphanedContent(id: string): Promise<void> {
    const row = await this.find(id);
    if (!row || row.cleared) await deleteContent(contentOf(this.#db), id);
  }

  #replicas() {
    return this.#db.selectFrom('replicas').select('id');
  }
}

export function isFile({ type }: Pick<Entry, 'type'>): boolean {
  return type === 'file' || type === 'executable';
}

export function sizeLimitMessage({ sizeBytes }: Quota): string {
  return `A workspace holds at most ${megabytes(sizeBytes)} and ${WORKSPACE_LIMITS.entries} files.`;
}

function chunksOf(entry: Entry): string[] {
  return isFile(entry) && entry.content !== '' ? entry.content.split(' ') : [];
}

function contentOf(db: Kysely<Tables>): Kysely<ContentTables> {
  return db as unknown as Kysely<ContentTables>;
}

/** An uploaded file can neither replace a folder that has files, nor lie below a file. */
function checkNesting(entries: readonly Entry[], uploaded: readonly Entry[]): void {
  const notFolders = new Set(entries.filter(({ type }) => type !== 'folder').map(({ path }) => path));
  const paths = new Set(uploaded.map(({ path }) => path));
  for (const { path } of entries)
    for (let parent = posix.dirname(path); parent !== '.'; parent = posix.dirname(parent))
      if (notFolders.has(parent) && (paths.has(path) || paths.has(parent)))
        throw new Failure('INVALID_PARAMS', `${quote(parent)} cannot be both a file and a folder.`);
}

async function checkCallerBytes(db: Kysely<Tables>, owner: string, { callerBytes }: Quota): Promise<void> {
  const { total } = await db
    .selectFrom('workspaces')
    .select(({ fn }) => fn.sum('size').as('total'))
    .where('owner', '=', owner)
    .where('expires_at', '>', Date.now())
    .executeTakeFirstOrThrow();
  if (Number(total) > callerBytes)
    throw new Failure('TOO_LARGE', `A caller's workspaces hold at most ${megabytes(callerBytes)} together.`);
}

async function deleteFiles(db: Kysely<Tables>, id: string): Promise<void> {
  await db.deleteFrom('workspace_files').where('workspace', '=', id).execute();
  await deleteContent(contentOf(db), id);
}

export async function createWorkspaceTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('workspaces')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('owner', 'text', notNull)
    .addColumn('skills', 'text', notNull)
    .addColumn('call', 'text', notNull)
    .addColumn('size', 'bigint', notNull)
    .addColumn('revision', 'bigint', notNull)
    .addColumn('starts', 'bigint', notNull)
    .addColumn('holder', 'text')
    .addColumn('wanted', 'integer', notNull)
    .addColumn('cleared', 'integer', notNull)
    .addColumn('created_at', 'bigint', notNull)
    .addColumn('expires_at', 'bigint', notNull)
    .execute();
  await schema.createIndex('workspaces_by_owner').on('workspaces').columns(['owner', 'expires_at']).execute();
  await schema.createIndex('workspaces_by_holder').on('workspaces').column('holder').execute();
  await schema
    .createTable('workspace_files')
    .addColumn('workspace', 'text', notNull)
    .addColumn('path', 'text', notNull)
    .addColumn('type', 'text', notNull)
    .addColumn('size', 'bigint', notNull)
    .addColumn('sha256', 'text', notNull)
    .addColumn('content', 'text', notNull)
    .addColumn('modified_at', 'bigint', notNull)
    .addPrimaryKeyConstraint('workspace_files_key', ['workspace', 'path'])
    .execute();
}
