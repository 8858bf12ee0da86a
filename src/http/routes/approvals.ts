import { Type } from '@sinclair/typebox';
import type { Decision } from '../../jobs/approvals.ts';
import { JOB_LIMITS } from '../../jobs/limits.ts';
import { APPROVAL_STATUSES, type ApprovalStatus } from '../../jobs/tables.ts';
import type { App, HttpServices } from '../request.ts';
import { AnyObject, ApprovalLink, noExtraFields, pageSchema, ShortString, Timestamp } from '../schemas.ts';
import { jobPaging } from './jobs.ts';

const config = { access: 'approver' } as const;
const tags = ['approvals'];
const params = Type.Object({ id: ShortString });

const Status = Type.Unsafe<ApprovalStatus>({ type: 'string', enum: APPROVAL_STATUSES });

const Approval = Type.Object({
  ...ApprovalLink.properties,
  call_id: Type.String({ description: 'The id of the job that waits' }),
  status: Status,
  skill: Type.String(),
  version: Type.String(),
  digest: Type.String(),
  step: Type.Optional(Type.String({ description: 'The workflow step that makes the call' })),
  input: AnyObject,
  context: AnyObject,
  files: Type.Optional(
    Type.Array(Type.Object({ path: Type.String(), size: Type.Integer(), sha256: Type.String() })),
  ),
  redacted: Type.Optional(
    Type.Array(Type.String(), { description: 'JSON Pointers to the hidden credentials' }),
  ),
  caller: Type.String(),
  created_at: Timestamp,
  decided_at: Type.Optional(Timestamp),
  decided_by: Type.Optional(Type.String()),
  comment: Type.Optional(Type.String()),
});

const list = {
  tags,
  operationId: 'listApprovals',
  summary: 'List approvals, oldest first: the pending ones, unless `status` is given',
  querystring: Type.Object(
    {
      status: Type.Optional(Status),
      skill: Type.Optional(ShortString),
      caller: Type.Optional(ShortString),
      call_id: Type.Optional(ShortString),
      ...jobPaging,
    },
    noExtraFields,
  ),
  response: { 200: pageSchema('approvals', Approval) },
};

const get = {
  tags,
  operationId: 'getApproval',
  summary: 'Get an approval',
  params,
  response: { 200: Approval },
};

const decide = {
  tags,
  operationId: 'decideApproval',
  summary: 'Approve or deny a call',
  description: 'No caller can approve its own call. A second decision is `CONFLICT`.',
  params,
  body: Type.Object(
    {
      decision: Type.Unsafe<Decision['decision']>({ type: 'string', enum: ['approve', 'deny'] }),
      comment: Type.Optional(Type.String({ maxLength: JOB_LIMITS.approvalCommentLength })),
    },
    noExtraFields,
  ),
  response: { 200: Approval },
};

export function approvalRoutes(app: App, { jobs }: HttpServices): void {
  app.get('/v1/approvals', { config, schema: list }, ({ query }) =>
    jobs.approvals.list({ ...query, limit: query.limit! }),
  );

  app.get('/v1/approvals/:id', { config, schema: get }, ({ params }) => jobs.approvals.get(params.id));

  app.post('/v1/approvals/:id', { config, schema: decide }, ({ params, body, actor }) =>
    jobs.decide(params.id, body, actor),
  );
}
