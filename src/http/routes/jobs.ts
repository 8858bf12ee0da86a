import { Type } from '@sinclair/typebox';
import { CURSOR_PATTERN } from '../../jobs/queries.ts';
import { JOB_STATUSES, type JobStatus } from '../../jobs/tables.ts';
import type { App, HttpServices } from '../request.ts';
import { CURSOR_DESCRIPTION, noExtraFields, pageSchema, paging, ShortString, Timestamp } from '../schemas.ts';

const config = { access: 'admin' } as const;
const tags = ['admin'];

const Status = Type.Unsafe<JobStatus>({ type: 'string', enum: JOB_STATUSES });

export const jobPaging = {
  limit: paging.limit,
  cursor: Type.Optional(Type.String({ pattern: CURSOR_PATTERN, description: CURSOR_DESCRIPTION })),
};

const filters = {
  status: Type.Optional(Status),
  skill: Type.Optional(ShortString),
  caller: Type.Optional(Type.String({ description: 'As in the log, such as `api` or `agent:NAME`' })),
  uses: Type.Optional(
    Type.String({
      pattern: '^[\\w-]+@[\\w.+-]+$',
      description: "`ID@VERSION`: the job's own version, or one that an unfinished job can call",
    }),
  ),
};

// An unknown filter is rejected, because ignoring it would select every job.
const JobFilter = Type.Object(filters, noExtraFields);

const JobSummary = Type.Object({
  id: Type.String(),
  skill: Type.String(),
  version: Type.String(),
  caller: Type.String(),
  status: Status,
  paused: Type.Optional(Type.Boolean()),
  created_at: Timestamp,
  started_at: Type.Optional(Timestamp),
  finished_at: Type.Optional(Timestamp),
});

const list = {
  tags,
  operationId: 'listJobs',
  summary: 'List jobs, newest first',
  querystring: Type.Object({ ...filters, ...jobPaging }, noExtraFields),
  response: { 200: pageSchema('jobs', JobSummary) },
};

const CONTROLS = [
  { action: 'cancel', method: 'cancelAll', count: 'cancelled', summary: 'Cancel unfinished jobs' },
  { action: 'pause', method: 'pause', count: 'paused', summary: 'Keep unfinished jobs from starting' },
  { action: 'resume', method: 'resume', count: 'resumed', summary: 'Resume paused jobs' },
] as const;

export function jobRoutes(app: App, { jobs, audit }: HttpServices): void {
  app.get('/v1/jobs', { config, schema: list }, ({ query }) => jobs.list({ ...query, limit: query.limit! }));

  for (const { action, method, count, summary } of CONTROLS) {
    const schema = {
      tags,
      operationId: `${action}Jobs`,
      summary,
      description: 'The filters may be in the query or in the body. With none, it applies to every job.',
      querystring: JobFilter,
      body: JobFilter,
      response: { 200: Type.Object({ [count]: Type.Integer() }) },
    };
    app.post(`/v1/jobs/${action}`, { config, schema }, async ({ query, body, actor }) => {
      const filter = { ...query, ...body };
      const result = { [count]: await jobs[method](filter) };
      const detail = { ...filter, ...result };
      await audit.record({ action: `jobs.${action}`, subject: filter.skill ?? '*', ...actor, detail });
      return result;
    });
  }
}
