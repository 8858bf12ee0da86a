import type { Kysely } from 'kysely';
import { required } from './files/tables.ts';

export const REVIEW_STATUSES = ['open', 'resolved', 'dismissed'] as const;

export type ReviewStatus = (typeof REVIEW_STATUSES)[number];

export interface ReviewTables {
  reviews: {
    /** Sorts by age. */
    id: string;
    invocation_id: string;
    skill: string;
    version: string;
    status: ReviewStatus;
    created_at: number;
    /** JSON: the input, the answer and the error, or why they were not kept. */
    data: string;
    /** JSON: the right output. */
    output: string | null;
  };
}

export async function createReviewTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('reviews')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('invocation_id', 'text', required)
    .addColumn('skill', 'text', required)
    .addColumn('version', 'text', required)
    .addColumn('status', 'text', required)
    .addColumn('created_at', 'bigint', required)
    .addColumn('data', 'text', required)
    .addColumn('output', 'text')
    .execute();
  await schema.createIndex('reviews_by_skill').on('reviews').columns(['status', 'skill', 'id']).execute();
}
