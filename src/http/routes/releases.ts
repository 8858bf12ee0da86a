import { Type } from '@sinclair/typebox';
import { Failure } from '../../core/errors.ts';
import type { Releases } from '../../releases/releases.ts';
import { release, releaseOverview, rollBack } from '../../releases/rollout.ts';
import type { App } from '../request.ts';
import {
  AnyObject,
  closed,
  config,
  IdParams,
  logQuery,
  Names,
  pageOf,
  paging,
  Status,
  tags,
  Text,
  Time,
} from '../schemas.ts';

const Share = Type.Object({ version: Text, percent: Type.Number({ minimum: 0, maximum: 100 }) }, closed);
const shares = {
  stable: Type.Optional(Type.String()),
  canary: Type.Optional(Share),
  shadow: Type.Optional(Share),
};
const History = Type.Object({ at: Time, action: Type.String(), ...shares });
const Answer = Type.Object({ skill: Type.String(), ...shares, warnings: Type.Optional(Names) });
const ShareOrNull = Type.Optional(Type.Union([Share, Type.Null()]));
const common = { tags, params: IdParams };

const put = {
  ...common,
  summary: "Set a skill's stable version, canary and shadow",
  body: Type.Object({ stable: Type.Optional(Text), canary: ShareOrNull, shadow: ShareOrNull }, closed),
  response: { 200: Answer },
};

const Version = Type.Object({
  version: Type.Optional(Type.String()),
  digest: Type.Optional(Type.String()),
  origin: Type.String({ enum: ['published', 'folder'] }),
  standing: Type.String({ enum: ['unreleased', 'canary', 'released', 'rolled_back'] }),
  status: Status,
  agents: Names,
});

const get = {
  ...common,
  summary: "Show a skill's release and its history, and which agents use each version",
  querystring: Type.Object(paging),
  response: {
    200: Type.Composite([
      Answer,
      Type.Object({ previous: Names, versions: Type.Array(Version) }),
      pageOf('history', History),
    ]),
  },
};

const rollback = {
  ...common,
  summary: 'End the canary and shadow, or else return to the previous stable version',
  response: { 200: Answer },
};

const Fraction = Type.Union([Type.Number(), Type.Null()]);
const Side = Type.Object({
  version: Type.String(),
  errors: Type.Integer(),
  error_rate: Fraction,
  error_codes: AnyObject,
  latency_ms: AnyObject,
});

const shadow = {
  ...common,
  summary: 'Compare the shadow with the stable version',
  response: {
    200: Type.Object({
      skill: Type.String(),
      percent: Type.Number(),
      compared: Type.Integer(),
      agreed: Type.Integer(),
      agreement: Fraction,
      not_run: Type.Integer(),
      dropped: Type.Integer(),
      stable: Side,
      candidate: Side,
      differences: Type.Array(
        Type.Object({ field: Type.String(), count: Type.Integer(), samples: Type.Array(AnyObject) }),
      ),
      notes: Names,
    }),
  },
};

export function releaseRoutes(app: App, rollout: Releases): void {
  const { writer, history } = rollout;

  app.put('/v1/skills/:id/release', { config, schema: put }, ({ params: { id }, body, ip }) => {
    if (body.shadow && !rollout.confined)
      throw new Failure(
        'CONFLICT',
        'A shadow needs the sandbox to turn its effects off, and this service runs with --sandbox off.',
      );
    return writer.write({ action: 'release', subject: id, from: ip }, (draft) => release(draft, id, body));
  });

  app.get('/v1/skills/:id/release', { config, schema: get }, async ({ params: { id }, query }) => {
    const overview = releaseOverview(await writer.draft(), id);
    const { entries, next_cursor } = await history.read({ ...logQuery(query), where: { subject: id } });
    return { ...overview, history: entries, next_cursor };
  });

  app.post('/v1/skills/:id/rollback', { config, schema: rollback }, ({ params: { id }, ip }) =>
    writer.write({ action: 'rollback', subject: id, from: ip }, (draft) => rollBack(draft, id)),
  );

  app.get('/v1/skills/:id/shadow', { config, schema: shadow }, ({ params }) =>
    rollout.shadowReport(params.id),
  );
}
