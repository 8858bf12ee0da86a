import { Type } from '@sinclair/typebox';
import type { Call } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import type { Pipeline } from '../../invoke/pipeline.ts';
import type { Registry } from '../../registry/registry.ts';
import type { Audit } from '../../rollout/audit.ts';
import { describeIssues } from '../../skill/schema/validate.ts';
import { REVIEW_STATUSES, type ReviewStatus } from '../../store/review-table.ts';
import type { Review, Reviews } from '../../store/reviews.ts';
import type { App } from '../app.ts';
import { callFor } from '../call.ts';
import { AnyObject } from '../schemas.ts';

export interface ReviewParts {
  reviews: Reviews;
  registry: Registry;
  pipeline: Pipeline;
  audit: Pick<Audit, 'record'>;
}

const tags = ['admin'];
const params = Type.Object({ id: Type.String() });
const AnyValue = Type.Unsafe<Json>({});
const Status = Type.Unsafe<ReviewStatus>({ type: 'string', enum: REVIEW_STATUSES });

const Item = Type.Object({
  id: Type.String(),
  invocation_id: Type.String(),
  skill: Type.String(),
  version: Type.String(),
  status: Status,
  created_at: Type.String({ format: 'date-time' }),
  input: Type.Optional(AnyObject),
  answer: Type.Optional(Type.String({ description: "The model's last answer" })),
  error: Type.Optional(Type.Object({ message: Type.String() })),
  omitted: Type.Optional(
    Type.String({ description: 'Why there is no input: `not_recorded` or `too_large`' }),
  ),
  output: Type.Optional(AnyValue),
});

const list = {
  tags,
  summary: "List the cases in which a model's answer was refused twice, newest first",
  querystring: Type.Object({
    status: Type.Optional(Status),
    skill: Type.Optional(Type.String()),
    limit: Type.Optional(Type.Integer({ minimum: 1, maximum: 100 })),
    cursor: Type.Optional(Type.String({ description: "The previous page's `next_cursor`" })),
  }),
  response: {
    200: Type.Object({ reviews: Type.Array(Item), next_cursor: Type.Union([Type.String(), Type.Null()]) }),
  },
};

const response = { 200: Item };
const show = { tags, summary: 'Show a review', params, response };
const dismiss = { tags, summary: 'Dismiss a review', params, response };
const resolve = {
  tags,
  summary: "Resolve a review with the right output, which must pass the skill's schema and validator",
  params,
  body: Type.Object({ output: AnyValue }, { additionalProperties: false }),
  response,
};
const exportCase = {
  tags,
  summary: 'A resolved review as a test case',
  params,
  response: { 200: Type.Object({ name: Type.String(), input: AnyObject, output: AnyValue }) },
};

export function reviewRoutes(app: App, parts: ReviewParts): void {
  const { reviews, audit } = parts;

  app.get('/v1/reviews', { schema: list }, ({ query }) =>
    reviews.list({ status: 'open', limit: 50, ...query }),
  );

  app.get('/v1/reviews/:id', { schema: show }, ({ params }) => reviews.get(params.id));

  app.post('/v1/reviews/:id/resolve', { schema: resolve }, async (request, reply) => {
    const { params, body, ip } = request;
    await checkRightOutput(parts, callFor(request, reply), await reviews.get(params.id), body.output);
    const review = await reviews.resolve(params.id, body.output);
    await audit.record({
      action: 'review.resolve',
      subject: review.id,
      from: ip,
      detail: { skill: review.skill },
    });
    return review;
  });

  app.post('/v1/reviews/:id/dismiss', { schema: dismiss }, async ({ params, ip }) => {
    const review = await reviews.dismiss(params.id);
    await audit.record({
      action: 'review.dismiss',
      subject: review.id,
      from: ip,
      detail: { skill: review.skill },
    });
    return review;
  });

  app.get('/v1/reviews/:id/case', { schema: exportCase }, async ({ params }) => {
    const { id, input, output, status } = await reviews.get(params.id);
    if (!input || output === undefined)
      throw new Failure('CONFLICT', `The review ${id} is ${status}; only a resolved one makes a test case.`);
    return { name: `review ${id}`, input, output };
  });
}

/** Against the version that failed or, once that is gone, the current one. */
async function checkRightOutput(
  { registry, pipeline }: ReviewParts,
  call: Call,
  review: Review,
  output: Json,
): Promise<void> {
  const { id, input, skill, version } = review;
  if (!input) throw new Failure('CONFLICT', `The review ${id} holds no input, so it can only be dismissed.`);
  const view = registry.viewFor(call.caller);
  let target;
  try {
    target = view.resolveDependency(`${skill}@${version}`);
  } catch {
    target = view.resolveDependency(skill);
  }
  const issues = await pipeline.check(
    { call, target, arguments: { source: 'program', value: input } },
    output,
  );
  if (issues.length > 0)
    throw new Failure('INVALID_PARAMS', `${skill} refuses this output: ${describeIssues(issues)}`, {
      issues,
    });
}
