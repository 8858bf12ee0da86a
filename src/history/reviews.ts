import { randomBytes } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import { Redaction, type RunningCall } from '../auth/redaction.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import { type Json, type JsonObject, parseJson, stringifyJson } from '../core/json.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';
import { maskFailure } from '../sandbox/secrets.ts';
import { headOf } from '../schema/values.ts';

export const REVIEW_LIMITS = {
  /** Per skill and status, so that one failing skill cannot evict another's reviews. Callers share them fairly. */
  items: 500,
  /** The JSON text of a review's input, answer and error. The corrected output has the same limit. */
  characters: 256 * 1024,
} as const;

export const REVIEW_STATUSES = ['open', 'resolved', 'dismissed'] as const;

export type ReviewStatus = (typeof REVIEW_STATUSES)[number];

interface ReviewData {
  input: JsonObject;
  /** The model's last answer. */
  answer: string;
  error: ErrorBody;
}

export interface Review extends Partial<ReviewData> {
  id: string;
  invocation_id: string;
  skill: string;
  version: string;
  status: ReviewStatus;
  created_at: string;
  /** Why the input, answer and error are absent. */
  omitted?: 'not_recorded' | 'too_large';
  output?: Json;
}

interface ReviewQuery {
  status: ReviewStatus;
  skill?: string;
  limit: number;
  cursor?: string;
}

export interface ReviewPage {
  reviews: Review[];
  next_cursor: string | null;
}

/** The queue of calls in which a model's answer failed validation twice, for a person to review. */
export class Reviews {
  readonly #db: Kysely<ReviewTables>;

  constructor(
    store: Store,
    private readonly maxItems: number = REVIEW_LIMITS.items,
  ) {
    this.#db = store.tables();
  }

  /** Omit `data` if the call must not be recorded. The credentials of `run` are removed from it. */
  async add(
    item: { invocationId: string; owner: string; skill: string; version: string; data?: ReviewData },
    run?: RunningCall,
  ): Promise<void> {
    const { invocationId, owner, skill, version } = item;
    let data = stringifyJson(item.data ? redactReview(item.data, run) : { omitted: 'not_recorded' });
    if (data.length > REVIEW_LIMITS.characters) data = stringifyJson({ omitted: 'too_large' });
    const now = Date.now();
    const id = `rev_${now.toString(16).padStart(12, '0')}${randomBytes(5).toString('hex')}`;
    await this.#db
      .insertInto('reviews')
      .values({
        id,
        invocation_id: invocationId,
        owner,
        skill,
        version,
        status: 'open',
        created_at: now,
        data,
      })
      .execute();
    await this.#prune(skill, 'open', id);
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
    const reviews = rows.slice(0, limit).map(toReview);
    return { reviews, next_cursor: (rows.length > limit && reviews.at(-1)?.id) || null };
  }

  async get(id: string): Promise<Review> {
    const row = await this.#db.selectFrom('reviews').selectAll().where('id', '=', id).executeTakeFirst();
    if (!row) throw new Failure('NOT_FOUND', `There is no review ${headOf(id, 64)}.`);
    return toReview(row);
  }

  resolve(id: string, output: Json): Promise<Review> {
    return this.#close(id, 'resolved', stringifyJson(output));
  }

  dismiss(id: string): Promise<Review> {
    return this.#close(id, 'dismissed', null);
  }

  /** If two people close the same review, the second gets a conflict error. */
  async #close(id: string, status: ReviewStatus, output: string | null): Promise<Review> {
    if (output && output.length > REVIEW_LIMITS.characters)
      throw new Failure(
        'TOO_LARGE',
        `A review's output is limited to ${REVIEW_LIMITS.characters} characters.`,
      );
    const row = await this.#db
      .updateTable('reviews')
      .set({ status, output })
      .where((where) => where.and({ id, status: 'open' }))
      .returningAll()
      .executeTakeFirst();
    if (!row) throw new Failure('CONFLICT', `The review ${id} is already ${(await this.get(id)).status}.`);
    await this.#prune(row.skill, status, id);
    return toReview(row);
  }

  /** Deletes the oldest reviews of the callers that have the most. */
  async #prune(skill: string, status: ReviewStatus, exceptId: string): Promise<void> {
    const ranked = this.#db
      .selectFrom('reviews')
      .select([
        'id',
        sql<number>`row_number() over (partition by owner order by id = ${exceptId} desc, id desc)`.as(
          'place',
        ),
      ])
      .where((where) => where.and({ skill, status }));
    const excess = this.#db
      .selectFrom(ranked.as('ranked'))
      .select('id')
      .where('id', '!=', exceptId)
      .orderBy('place')
      .orderBy('id', 'desc')
      .offset(this.maxItems - 1)
      // SQLite requires LIMIT with OFFSET.
      .limit(this.maxItems);
    await this.#db.deleteFrom('reviews').where('id', 'in', excess).execute();
  }
}

function redactReview({ input, answer, error }: ReviewData, run: RunningCall | undefined): ReviewData {
  const redaction = new Redaction(run?.call ?? { maskedValues: [] }, [
    run?.skill.inputSchema,
    run?.skill.outputSchema,
  ]);
  redaction.learn(input, answer);
  return {
    input: redaction.redact(input, '/input'),
    answer: redaction.redact(answer, '/answer'),
    error: maskFailure(Failure.fromBody(error), redaction.values).body,
  };
}

function toReview(row: ReviewTables['reviews']): Review {
  const { id, invocation_id, skill, version, status, created_at, data, output } = row;
  return {
    ...{ id, invocation_id, skill, version, status },
    created_at: new Date(created_at).toISOString(),
    ...(parseJson(data, Infinity) as Partial<Review>),
    ...(output !== null && { output: parseJson(output) }),
  };
}

interface ReviewTables {
  reviews: {
    /** Ids sort by creation time. */
    id: string;
    invocation_id: string;
    /** The caller. Null in reviews from before it was stored, which count as one caller's. */
    owner: string | null;
    skill: string;
    version: string;
    status: ReviewStatus;
    created_at: number;
    /** JSON: the input, answer and error, or why they were omitted. */
    data: string;
    /** JSON: the corrected output. */
    output: string | null;
  };
}

/** A released migration: do not change it. */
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

export async function addReviewOwner({ schema }: Kysely<unknown>): Promise<void> {
  await schema.alterTable('reviews').addColumn('owner', 'text').execute();
}
