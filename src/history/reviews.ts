import { randomBytes } from 'node:crypto';
import type { Kysely } from 'kysely';
import { type ErrorBody, Failure } from '../core/errors.ts';
import { type Json, type JsonObject, parseJson, stringifyJson } from '../core/json.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';

export const REVIEW_LIMITS = {
  /** For each skill and status, so that one failing skill pushes out no other's cases. The oldest go first. */
  items: 500,
  /** A case's input, answer and error, as JSON text; and again its right output. */
  characters: 256 * 1024,
} as const;

interface CaseData {
  input: JsonObject;
  /** The model's last answer, as it wrote it. */
  answer: string;
  error: ErrorBody;
}

export interface Review extends Partial<CaseData> {
  id: string;
  invocation_id: string;
  skill: string;
  version: string;
  status: ReviewStatus;
  created_at: string;
  /** Why it has no input, answer or error. */
  omitted?: 'not_recorded' | 'too_large';
  output?: Json;
}

export interface ReviewQuery {
  status: ReviewStatus;
  skill?: string;
  limit: number;
  cursor?: string;
}

export interface ReviewPage {
  reviews: Review[];
  next_cursor: string | null;
}

/** The cases in which a model's answer was refused twice, for a person to look at. */
export class Reviews {
  readonly #db: Kysely<ReviewTables>;

  constructor(
    store: Store,
    private readonly maxItems: number = REVIEW_LIMITS.items,
  ) {
    this.#db = store.tables();
  }

  /** No `data`: the call may not be recorded. */
  async add(item: { invocationId: string; skill: string; version: string; data?: CaseData }): Promise<void> {
    const { invocationId, skill, version } = item;
    let data = stringifyJson(item.data ?? { omitted: 'not_recorded' });
    if (data.length > REVIEW_LIMITS.characters) data = stringifyJson({ omitted: 'too_large' });
    const now = Date.now();
    const id = `rev_${now.toString(16).padStart(12, '0')}${randomBytes(5).toString('hex')}`;
    await this.#db
      .insertInto('reviews')
      .values({ id, invocation_id: invocationId, skill, version, status: 'open', created_at: now, data })
      .execute();
    await this.#trim(skill, 'open', id);
  }

  /** Newest first. */
  async list({ status, skill, limit, cursor }: ReviewQuery): Promise<ReviewPage> {
    let query = this.#db.selectFrom('reviews').selectAll().where('status', '=', status);
    if (skill !== undefined) query = query.where('skill', '=', skill);
    if (cursor !== undefined) query = query.where('id', '<', cursor);
    const rows = await query
      .orderBy('id', 'desc')
      .limit(limit + 1)
      .execute();
    const reviews = rows.slice(0, limit).map(reviewOf);
    return { reviews, next_cursor: (rows.length > limit && reviews.at(-1)?.id) || null };
  }

  async get(id: string): Promise<Review> {
    const row = await this.#db.selectFrom('reviews').selectAll().where('id', '=', id).executeTakeFirst();
    if (!row) throw new Failure('NOT_FOUND', `There is no review ${id.slice(0, 64)}.`);
    return reviewOf(row);
  }

  resolve(id: string, output: Json): Promise<Review> {
    return this.#close(id, 'resolved', stringifyJson(output));
  }

  dismiss(id: string): Promise<Review> {
    return this.#close(id, 'dismissed', null);
  }

  /** Of two people who close one case, the second is told so. */
  async #close(id: string, status: ReviewStatus, output: string | null): Promise<Review> {
    if (output && output.length > REVIEW_LIMITS.characters)
      throw new Failure(
        'TOO_LARGE',
        `A review's output holds at most ${REVIEW_LIMITS.characters} characters.`,
      );
    const row = await this.#db
      .updateTable('reviews')
      .set({ status, output })
      .where((where) => where.and({ id, status: 'open' }))
      .returningAll()
      .executeTakeFirst();
    if (!row) throw new Failure('CONFLICT', `The review ${id} is already ${(await this.get(id)).status}.`);
    await this.#trim(row.skill, status, id);
    return reviewOf(row);
  }

  async #trim(skill: string, status: ReviewStatus, keptId: string): Promise<void> {
    const others = this.#db
      .selectFrom('reviews')
      .select('id')
      .where((where) => where.and({ skill, status }))
      .where('id', '!=', keptId);
    // SQLite takes no offset without a limit.
    const excess = others
      .orderBy('id', 'desc')
      .offset(this.maxItems - 1)
      .limit(this.maxItems);
    await this.#db.deleteFrom('reviews').where('id', 'in', excess).execute();
  }
}

function reviewOf({ data, output, created_at, ...rest }: ReviewTables['reviews']): Review {
  return {
    ...rest,
    created_at: new Date(created_at).toISOString(),
    ...(parseJson(data, Infinity) as Partial<Review>),
    ...(output !== null && { output: parseJson(output) }),
  };
}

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
    .addColumn('invocation_id', 'text', notNull)
    .addColumn('skill', 'text', notNull)
    .addColumn('version', 'text', notNull)
    .addColumn('status', 'text', notNull)
    .addColumn('created_at', 'bigint', notNull)
    .addColumn('data', 'text', notNull)
    .addColumn('output', 'text')
    .execute();
  await schema.createIndex('reviews_by_skill').on('reviews').columns(['status', 'skill', 'id']).execute();
}
