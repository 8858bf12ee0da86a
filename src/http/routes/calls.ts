import { Type } from '@sinclair/typebox';
import { Failure } from '../../core/errors.ts';
import { type CallRecord, type CallSummary, recordOfJournalEntry } from '../../history/recent-calls.ts';
import { exportCases } from '../../history/replay.ts';
import type { App, HttpServices } from '../request.ts';
import {
  AnyObject,
  ErrorBody,
  NextCursor,
  paging,
  Result,
  ShortString,
  Strings,
  Timestamp,
  toLogQuery,
} from '../schemas.ts';

const config = { access: 'admin' } as const;
const tags = ['calls'];
const params = Type.Object({ id: ShortString });
const filters = {
  skill: Type.Optional(ShortString),
  caller: Type.Optional(
    Type.String({ maxLength: 320, description: 'As in the log, such as `api` or `agent:NAME`' }),
  ),
};

const Status = Type.Unsafe<CallSummary['status']>({ type: 'string', enum: ['succeeded', 'failed'] });
const identity = { id: Type.String(), skill: Type.String(), version: Type.Optional(Type.String()) };
const summary = {
  ...identity,
  caller: Type.String(),
  status: Status,
  code: Type.Optional(Type.String()),
  at: Timestamp,
  execution_ms: Type.Number(),
  job: Type.Optional(Type.Boolean()),
};
const { repairs, steps, attempts, files } = Result.properties;

const Span = Type.Object({
  ...identity,
  parent_id: Type.Optional(Type.String()),
  start_ms: Type.Number({ description: 'Since the whole call began' }),
  queued_ms: Type.Number(),
  execution_ms: Type.Number(),
  attempts,
  error: Type.Optional(ErrorBody),
  stack: Type.Optional(Type.String()),
  repairs,
  steps,
  logs: Type.Optional(
    Type.Array(Type.Object({ at_ms: Type.Number(), level: Type.String(), message: Type.String() })),
  ),
});

const list = {
  tags,
  operationId: 'listCalls',
  summary: "List this replica's recent calls, successes too, newest first",
  querystring: Type.Object({
    ...filters,
    status: Type.Optional(Status),
    limit: paging.limit,
    cursor: paging.cursor,
  }),
  response: { 200: Type.Object({ calls: Type.Array(Type.Object(summary)), next_cursor: NextCursor }) },
};

const get = {
  tags,
  operationId: 'getCall',
  summary: 'Get the timeline of a recent call, or of a failed call in the journal',
  params,
  response: {
    200: Type.Object({
      ...summary,
      timeline: Type.Array(Span, { description: 'The call itself, then its sub-calls' }),
      truncated: Type.Optional(Type.Boolean({ description: 'Some sub-calls or log lines were left out' })),
      effects: ErrorBody.properties.effects,
      input: Type.Optional(Type.Unknown()),
      context: Type.Optional(AnyObject),
      output: Type.Optional(Type.Unknown()),
      input_files: Type.Optional(Strings),
      files,
      redacted: Type.Optional(Type.Array(Type.String(), { description: 'Where credentials were removed' })),
      omitted: Type.Optional(Type.String({ enum: ['not_recorded', 'unknown_skill', 'too_large'] })),
    }),
  },
};

const exportCase = {
  tags,
  operationId: 'exportCall',
  summary: 'Export a call as a case for `tests/cases.json`',
  params,
  response: {
    200: Type.Object({ name: Type.String(), input: Type.Unknown() }, { additionalProperties: true }),
  },
};

const Latency = Type.Union([Type.Number(), Type.Null()], {
  description: 'Run time, estimated from a histogram',
});
const figures = { calls: Type.Integer(), errors: Type.Integer(), p50_ms: Latency, p95_ms: Latency };
const Groups = Type.Array(Type.Object({ name: Type.String(), ...figures }), {
  description: 'The busiest first',
});

const stats = {
  tags,
  operationId: 'getStats',
  summary: 'Count calls, errors and latency over time, by skill, caller and version',
  description: 'It covers every replica, and the last hour unless `since` is given. Sub-calls count too.',
  querystring: Type.Object({ ...filters, since: paging.since }),
  response: {
    200: Type.Object({
      step_seconds: Type.Integer(),
      total: Type.Object(figures),
      series: Type.Array(Type.Object({ at: Timestamp, ...figures })),
      skills: Groups,
      callers: Groups,
      versions: Type.Optional(Groups),
    }),
  },
};

export function callRoutes(app: App, { recentCalls, callStats, journal }: HttpServices): void {
  const journalEntries = async (id: string) => (await journal.list({ id, limit: 1 })).entries;

  async function findCall(id: string): Promise<CallRecord> {
    const record = recentCalls.find(id) ?? (await journalEntries(id)).map(recordOfJournalEntry)[0];
    if (!record)
      throw new Failure(
        'NOT_FOUND',
        "This call is neither among this replica's recent calls nor in the journal.",
      );
    return record;
  }

  app.get('/v1/calls', { config, schema: list }, ({ query }) => recentCalls.list(toLogQuery(query)));

  app.get('/v1/calls/:id', { config, schema: get }, ({ params }) => findCall(params.id));

  app.get('/v1/calls/:id/case', { config, schema: exportCase }, async ({ params: { id } }) => {
    const [failed] = exportCases(await journalEntries(id));
    if (failed) return failed;
    const { skill, input, context, output, input_files, redacted } = await findCall(id);
    if (input === undefined || output === undefined || input_files)
      throw new Failure(
        'CONFLICT',
        'The input, output or files of this call were not kept, so it cannot be a test case.',
      );
    // A redacted output would never match, so the case then expects only success.
    const isWhole = !redacted?.some((path) => path.startsWith('/output'));
    return { name: `${skill} (${id})`, input, context, output: isWhole ? output : undefined };
  });

  app.get('/v1/stats', { config, schema: stats }, ({ query: { skill, caller, since = '1h' } }) =>
    callStats.report({ skill, caller, sinceMs: toLogQuery({ since }).sinceMs ?? 0 }),
  );
}
