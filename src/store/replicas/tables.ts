import type { Kysely } from 'kysely';
import { required } from '../files/tables.ts';

export interface ReplicaTables {
  /** `host` names where `pid` has a meaning. */
  replicas: { id: string; host: string; pid: number; beat: number };
  /** `wanted`: another process waits for it. */
  skill_locks: { skill: string; holder: string; wanted: 0 | 1 };
}

export async function createReplicaTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('replicas')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('host', 'text', required)
    .addColumn('pid', 'integer', required)
    .addColumn('beat', 'bigint', required)
    .execute();
  await schema
    .createTable('skill_locks')
    .addColumn('skill', 'text', (column) => column.primaryKey())
    .addColumn('holder', 'text', required)
    .addColumn('wanted', 'integer', required)
    .execute();
}
