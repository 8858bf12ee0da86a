import { Type } from '@sinclair/typebox';
import type { App, HttpServices } from '../request.ts';
import { noExtraFields, ShortString } from '../schemas.ts';

const config = { access: 'admin' } as const;

// An unknown filter is rejected, because ignoring it would select every job.
const JobFilter = Type.Object(
  {
    skill: Type.Optional(ShortString),
    caller: Type.Optional(Type.String({ description: 'As in the log, such as `api` or `agent:NAME`' })),
  },
  noExtraFields,
);

const resume = {
  tags: ['admin'],
  summary: 'Resume paused jobs, such as those of a restored database',
  description: 'The filters may be in the query or in the body. With none, every paused job is resumed.',
  querystring: JobFilter,
  body: JobFilter,
  response: { 200: Type.Object({ resumed: Type.Integer() }) },
};

export function jobRoutes(app: App, { jobs, audit }: HttpServices): void {
  app.post('/v1/jobs/resume', { config, schema: resume }, async ({ query, body, actor }) => {
    const filter = { ...query, ...body };
    const resumed = await jobs.resume(filter);
    const detail = { ...filter, resumed };
    await audit.record({ action: 'jobs.resume', subject: filter.skill ?? '*', ...actor, detail });
    return { resumed };
  });
}
