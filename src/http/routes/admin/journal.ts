import { Type } from '@sinclair/typebox';
import { countVerdicts, REPLAY_VERDICTS } from '../../../rollout/journal/verdicts.ts';
import type { Rollout } from '../../../rollout/rollout.ts';
import type { App } from '../../app.ts';
import { AnyObject } from '../../schemas.ts';
import { logQuery } from './paging.ts';
import { closed, config, pageOf, paging, tags, Text, Time } from './schemas.ts';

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

export function journalRoutes(app: App, rollout: Rollout): void {
  app.get('/v1/invocations', { config, schema: list }, async ({ query }) => {
    const { entries, next_cursor } = await rollout.journal.list(logQuery(query));
    return { invocations: entries, next_cursor };
  });

  app.post('/v1/replay', { config, schema: replay }, async ({ body, ip }) => {
    const report = await rollout.replay(body.against, logQuery(body));
    await rollout.audit.record({
      action: 'replay',
      subject: report.against,
      from: ip,
      detail: countVerdicts(report.results),
    });
    return report;
  });

  app.get('/v1/audit', { config, schema: audit }, ({ query }) => rollout.audit.list(logQuery(query)));
}
