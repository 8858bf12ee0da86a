import { Type } from '@sinclair/typebox';
import type { Registry } from '../../catalog/registry.ts';
import type { Call } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import type { AuditLog } from '../../history/audit.ts';
import type { Journal } from '../../history/journal.ts';
import { countVerdicts, REPLAY_VERDICTS, replayJournal } from '../../history/replay.ts';
import { type Review, REVIEW_STATUSES, type Reviews, type ReviewStatus } from '../../history/reviews.ts';
import type { Pipeline } from '../../invoke/pipeline.ts';
import type { Releases } from '../../releases/releases.ts';
import { describeIssues } from '../../schema/validate.ts';
import { type App, callFor } from '../request.ts';
import { AnyObject, closed, config, logQuery, pageOf, paging, tags, Text, Time } from '../schemas.ts';

const filters = {
  ...paging,
  id: Type.Optional(Text),
  skill: Type.Optional(Text),
  version: Type.Optional(Text),
  code: Type.Optional(Text),
  caller: Type.Optional(
    Type.String({ maxLength: 100, description: '`local`, `api`, `admin` or `agent:NAME`' }),
  ),
};

const Entry = Type.Object({
  id: Type.String(),
  at: Time,
  skill: Type.String(),
  version: Type.Optional(Type.String()),
  caller: Type.String(),
  error: AnyObject,
  arguments: Type.Optional(Type.String({ description: 'The text exactly as it was received' })),
  omitted: Type.Optional(Type.String({ enum: ['not_recorded', 'unknown_skill', 'too_large'] })),
});

const list = {
  tags,
  summary: 'The journal of failed calls, newest first',
  querystring: Type.Object(filters),
  response: { 200: pageOf('invocations', Entry) },
};

const Result = Type.Object({
  id: Type.String(),
  verdict: Type.String({ enum: REPLAY_VERDICTS }),
  before: AnyObject,
  after: Type.Optional(AnyObject),
  reason: Type.Optional(Type.String()),
});
const Counts = Type.Object(Object.fromEntries(REPLAY_VERDICTS.map((verdict) => [verdict, Type.Integer()])));

const replay = {
  tags,
  summary: 'Run failed calls again on a version, with effects off',
  body: Type.Object({ against: Text, ...filters }, closed),
  response: {
    200: Type.Composite([Type.Object({ against: Type.String() }), Counts, pageOf('results', Result)]),
  },
};

const Action = Type.Object({
  at: Time,
  action: Type.String(),
  subject: Type.String(),
  from: Type.Optional(Type.String()),
  detail: Type.Optional(AnyObject),
});

const audit = {
  tags,
  summary: 'The audit log, newest first',
  querystring: Type.Object({ ...paging, action: Type.Optional(Text), subject: Type.Optional(Text) }),
  response: { 200: pageOf('entries', Action) },
};

export interface JournalRouteOptions {
  journal: Journal;
  audit: AuditLog;
  pipeline: Pipeline;
  releases: Releases;
}

export function journalRoutes(app: App, options: JournalRouteOptions): void {
  const { writer, confined } = options.releases;
  app.get('/v1/invocations', { config, schema: list }, async ({ query }) => {
    const { entries, next_cursor } = await options.journal.list(logQuery(query));
    return { invocations: entries, next_cursor };
  });

  app.post('/v1/replay', { config, schema: replay }, async ({ body, ip }) => {
    const query = logQuery(body);
    const { catalog } = await writer.draft();
    const report = await replayJournal({ ...options, catalog: catalog.view, confined }, body.against, query);
    await options.audit.record({
      action: 'replay',
      subject: report.against,
      from: ip,
      detail: countVerdicts(report.results),
    });
    return report;
  });

  app.get('/v1/audit', { config, schema: audit }, ({ query }) => options.audit.list(logQuery(query)));
}

export interface ReviewParts {
  reviews: Reviews;
  registry: Registry;
  pipeline: Pipeline;
  audit: Pick<AuditLog, 'record'>;
}

const reviewTags = ['admin'];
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

const listReviews = {
  tags: reviewTags,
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
const show = { tags: reviewTags, summary: 'Show a review', params, response };
const dismiss = { tags: reviewTags, summary: 'Dismiss a review', params, response };
const resolve = {
  tags: reviewTags,
  summary: "Resolve a review with the right output, which must pass the skill's schema and validator",
  params,
  body: Type.Object({ output: AnyValue }, { additionalProperties: false }),
  response,
};
const exportCase = {
  tags: reviewTags,
  summary: 'A resolved review as a test case',
  params,
  response: { 200: Type.Object({ name: Type.String(), input: AnyObject, output: AnyValue }) },
};

export function reviewRoutes(app: App, parts: ReviewParts): void {
  const { reviews, audit } = parts;

  app.get('/v1/reviews', { schema: listReviews }, ({ query }) =>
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
