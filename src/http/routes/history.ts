import { Type } from '@sinclair/typebox';
import type { Call } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import type { Actor } from '../../history/audit.ts';
import { countVerdicts, REPLAY_VERDICTS, replayJournal } from '../../history/replay.ts';
import { type Review, REVIEW_STATUSES, type ReviewStatus } from '../../history/reviews.ts';
import { describeIssues } from '../../schema/validate.ts';
import { type App, createCall, type HttpServices } from '../request.ts';
import {
  AnyObject,
  CURSOR_DESCRIPTION,
  ErrorBody,
  NextCursor,
  noExtraFields,
  pageSchema,
  paging,
  ShortString,
  Timestamp,
  toLogQuery,
} from '../schemas.ts';

const config = { access: 'admin' } as const;
const deciding = { access: 'approver' } as const;
const tags = ['admin'];

const filters = {
  ...paging,
  id: Type.Optional(ShortString),
  skill: Type.Optional(ShortString),
  version: Type.Optional(ShortString),
  code: Type.Optional(ShortString),
  caller: Type.Optional(
    Type.String({
      maxLength: 1000,
      description: '`local`, `api`, `admin`, `agent:NAME`, `key:NAME` or `user:SUB`',
    }),
  ),
};

const JournalEntry = Type.Object({
  id: Type.String(),
  at: Timestamp,
  skill: Type.String(),
  version: Type.Optional(Type.String()),
  caller: Type.String(),
  error: ErrorBody,
  stack: Type.Optional(Type.String()),
  logs: Type.Optional(
    Type.Array(Type.Object({ at_ms: Type.Number(), level: Type.String(), message: Type.String() })),
  ),
  arguments: Type.Optional(
    Type.String({ description: 'The arguments as they were received, without credentials' }),
  ),
  redacted: Type.Optional(Type.Array(Type.String(), { description: 'Where credentials were removed' })),
  had_secrets: Type.Optional(Type.Boolean()),
  omitted: Type.Optional(Type.String({ enum: ['not_recorded', 'unknown_skill', 'too_large'] })),
});

const listJournal = {
  tags,
  operationId: 'listFailedCalls',
  summary: 'List failed calls from the journal, newest first',
  querystring: Type.Object(filters),
  response: { 200: pageSchema('invocations', JournalEntry) },
};

const ReplayResult = Type.Object({
  id: Type.String(),
  verdict: Type.String({ enum: REPLAY_VERDICTS }),
  before: Type.Object({ version: Type.Optional(Type.String()), error: ErrorBody }),
  after: Type.Optional(Type.Object({ data: Type.Optional(Type.Unknown()), error: Type.Optional(ErrorBody) })),
  reason: Type.Optional(Type.String()),
});
const ReplayCounts = Type.Object(
  Object.fromEntries(REPLAY_VERDICTS.map((verdict) => [verdict, Type.Integer()])),
);

const replay = {
  tags,
  operationId: 'replayCalls',
  summary: 'Replay failed calls against a version, with side effects disabled',
  body: Type.Object({ against: ShortString, ...filters }, noExtraFields),
  response: {
    200: Type.Composite([
      Type.Object({ against: Type.String() }),
      ReplayCounts,
      pageSchema('results', ReplayResult),
    ]),
  },
};

const AuditEntry = Type.Object({
  at: Timestamp,
  action: Type.String(),
  subject: Type.String(),
  who: Type.Optional(Type.String({ description: '`admin`, `key:NAME`, `user:SUB` or `system`' })),
  email: Type.Optional(Type.String()),
  from: Type.Optional(Type.String()),
  detail: Type.Optional(AnyObject),
});

const listAudit = {
  tags,
  operationId: 'listAuditEntries',
  summary: 'List audit log entries, newest first',
  querystring: Type.Object({
    ...paging,
    action: Type.Optional(ShortString),
    subject: Type.Optional(ShortString),
  }),
  response: { 200: pageSchema('entries', AuditEntry) },
};

const params = Type.Object({ id: Type.String() });
const AnyValue = Type.Unsafe<Json>({});
const ReviewStatusName = Type.Unsafe<ReviewStatus>({ type: 'string', enum: REVIEW_STATUSES });

const ReviewItem = Type.Object({
  id: Type.String(),
  invocation_id: Type.String(),
  skill: Type.String(),
  version: Type.String(),
  status: ReviewStatusName,
  created_at: Type.String({ format: 'date-time' }),
  input: Type.Optional(AnyObject),
  answer: Type.Optional(Type.String({ description: "The model's last response" })),
  error: Type.Optional(Type.Object({ message: Type.String() })),
  omitted: Type.Optional(
    Type.String({ description: 'Why `input` is missing: `not_recorded` or `too_large`' }),
  ),
  output: Type.Optional(AnyValue),
});

const listReviews = {
  tags,
  operationId: 'listReviews',
  summary: 'List reviews of model outputs that failed validation twice, newest first',
  querystring: Type.Object({
    status: Type.Optional(ReviewStatusName),
    skill: Type.Optional(Type.String()),
    limit: Type.Optional(Type.Integer({ minimum: 1, maximum: 100 })),
    cursor: Type.Optional(Type.String({ description: CURSOR_DESCRIPTION })),
  }),
  response: {
    200: Type.Object({ reviews: Type.Array(ReviewItem), next_cursor: NextCursor }),
  },
};

const response = { 200: ReviewItem };
const getReview = { tags, operationId: 'getReview', summary: 'Get a review', params, response };
const dismissReview = { tags, operationId: 'dismissReview', summary: 'Dismiss a review', params, response };
const resolveReview = {
  tags,
  operationId: 'resolveReview',
  summary: "Resolve a review with the correct output, which must pass the skill's schema and validator",
  params,
  body: Type.Object({ output: AnyValue }, { additionalProperties: false }),
  response,
};
const exportCase = {
  tags,
  operationId: 'exportReview',
  summary: 'Export a resolved review as a test case',
  params,
  response: { 200: Type.Object({ name: Type.String(), input: AnyObject, output: AnyValue }) },
};

/** Routes for the journal of failed calls, replays, the audit log and reviews. */
export function historyRoutes(app: App, services: HttpServices): void {
  const { journal, audit, reviews, releases, pipeline } = services;

  app.get('/v1/invocations', { config, schema: listJournal }, async ({ query }) => {
    const { entries, next_cursor } = await journal.list(toLogQuery(query));
    return { invocations: entries, next_cursor };
  });

  app.post('/v1/replay', { config, schema: replay }, async ({ body, actor }) => {
    const query = toLogQuery(body);
    const { catalog } = await releases.writer.draft();
    const options = { journal, pipeline, catalog: catalog.view, confined: releases.confined };
    const report = await replayJournal(options, body.against, query);
    await audit.record({
      action: 'replay',
      subject: report.against,
      ...actor,
      detail: countVerdicts(report.results),
    });
    return report;
  });

  app.get('/v1/audit', { config, schema: listAudit }, ({ query }) => audit.list(toLogQuery(query)));

  app.get('/v1/reviews', { config, schema: listReviews }, ({ query }) =>
    reviews.list({ status: 'open', limit: 50, ...query }),
  );

  app.get('/v1/reviews/:id', { config, schema: getReview }, ({ params }) => reviews.get(params.id));

  async function audited(action: string, review: Review, actor: Actor): Promise<Review> {
    await audit.record({ action, subject: review.id, ...actor, detail: { skill: review.skill } });
    return review;
  }

  app.post('/v1/reviews/:id/resolve', { config: deciding, schema: resolveReview }, async (request, reply) => {
    const { params, body, actor } = request;
    await validateCorrection(services, createCall(request, reply), await reviews.get(params.id), body.output);
    return audited('review.resolve', await reviews.resolve(params.id, body.output), actor);
  });

  app.post(
    '/v1/reviews/:id/dismiss',
    { config: deciding, schema: dismissReview },
    async ({ params, actor }) => audited('review.dismiss', await reviews.dismiss(params.id), actor),
  );

  app.get('/v1/reviews/:id/case', { config, schema: exportCase }, async ({ params }) => {
    const { id, input, output, status } = await reviews.get(params.id);
    if (!input || output === undefined)
      throw new Failure(
        'CONFLICT',
        `The review ${id} is ${status}. Only a resolved review can be exported as a test case.`,
      );
    return { name: `review ${id}`, input, output };
  });
}

/** Validates a corrected output against the version that failed, or the current version if that one is gone. */
async function validateCorrection(
  { registry, pipeline }: HttpServices,
  call: Call,
  review: Review,
  output: Json,
): Promise<void> {
  const { id, input, skill, version } = review;
  if (!input)
    throw new Failure('CONFLICT', `The review ${id} has no stored input, so it can only be dismissed.`);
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
    throw new Failure('INVALID_PARAMS', `The output is not valid for ${skill}: ${describeIssues(issues)}`, {
      issues,
    });
}
