import type { ColumnDefinitionBuilder, Kysely } from 'kysely';

export interface FileTables {
  kept_files: {
    call_id: string;
    root_id: string;
    owner: string;
    path: string;
    size: number;
    sha256: string;
    created_at: number;
  };
  /** The bytes of a kept file (`out`), or of a file that waits for its job (`in`). */
  file_parts: { call_id: string; direction: 'in' | 'out'; path: string; part: number; content: Buffer };
}

export const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export async function createFileTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('kept_files')
    .addColumn('call_id', 'text', required)
    .addColumn('root_id', 'text', required)
    .addColumn('owner', 'text', required)
    .addColumn('path', 'text', required)
    .addColumn('size', 'bigint', required)
    .addColumn('sha256', 'text', required)
    .addColumn('created_at', 'bigint', required)
    .addPrimaryKeyConstraint('kept_files_key', ['call_id', 'path'])
    .execute();
  await schema.createIndex('kept_files_by_root').on('kept_files').column('root_id').execute();
  await schema.createIndex('kept_files_by_age').on('kept_files').columns(['created_at', 'size']).execute();
  await schema
    .createTable('file_parts')
    .addColumn('call_id', 'text', required)
    .addColumn('direction', 'text', required)
    .addColumn('path', 'text', required)
    .addColumn('part', 'integer', required)
    .addColumn('content', 'bytea', required)
    .addPrimaryKeyConstraint('file_parts_key', ['call_id', 'direction', 'path', 'part'])
    .execute();
}
