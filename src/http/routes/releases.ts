import { Type } from '@sinclair/typebox';
import { Failure } from '../../core/errors.ts';
import { listReleases, release, releaseOverview, rollBack } from '../../releases/rollout.ts';
import type { App, HttpServices } from '../request.ts';
import {
  AnyObject,
  noExtraFields,
  pageSchema,
  paging,
  ShortString,
  Strings,
  Timestamp,
  toLogQuery,
  VersionStatus,
} from '../schemas.ts';

const config = { access: 'admin' } as const;
const tags = ['admin'];

const TrafficShare = Type.Object(
  { version: ShortString, percent: Type.Number({ minimum: 0, maximum: 100 }) },
  noExtraFields,
);
const shares = {
  stable: Type.Optional(Type.String()),
  canary: Type.Optional(TrafficShare),
  shadow: Type.Optional(TrafficShare),
};
const HistoryEntry = Type.Object({ at: Timestamp, action: Type.String(), ...shares });
const Release = Type.Object({
  skill: Type.String(),
  revision: Type.Integer(),
  ...shares,
  warnings: Type.Optional(Strings),
});
const OptionalShare = Type.Optional(Type.Union([TrafficShare, Type.Null()]));
const if_revision = Type.Optional(
  Type.Integer({ minimum: 0, description: 'Fail with `CONFLICT` unless the release has this `revision`' }),
);
const common = { tags, params: Type.Object({ id: ShortString }) };

const put = {
  ...common,
  operationId: 'setRelease',
  summary: "Set a skill's stable version, canary and shadow",
  body: Type.Object(
    { stable: Type.Optional(ShortString), canary: OptionalShare, shadow: OptionalShare, if_revision },
    noExtraFields,
  ),
  response: { 200: Release },
};

const list = {
  tags,
  operationId: 'listReleases',
  summary: 'List the skills that have a release or a published version',
  response: {
    200: Type.Object({
      releases: Type.Array(Type.Object({ skill: Type.String(), ...shares, unreleased: Strings })),
    }),
  },
};

const Version = Type.Object({
  version: Type.Optional(Type.String()),
  digest: Type.Optional(Type.String()),
  origin: Type.String({ enum: ['published', 'folder'] }),
  standing: Type.String({ enum: ['unreleased', 'canary', 'released', 'rolled_back'] }),
  status: VersionStatus,
  agents: Strings,
});

const get = {
  ...common,
  operationId: 'getRelease',
  summary: "Get a skill's release, its history, and the agents that use each version",
  querystring: Type.Object(paging),
  response: {
    200: Type.Composite([
      Release,
      Type.Object({ previous: Strings, versions: Type.Array(Version) }),
      pageSchema('history', HistoryEntry),
    ]),
  },
};

const Withdrawn = Type.Object({
  version: Type.String(),
  jobs: Type.Optional(Type.Integer({ description: 'The accepted jobs that will still run this version' })),
});

const rollback = {
  ...common,
  operationId: 'rollBack',
  summary: 'End the canary and shadow or, if there are none, restore the previous stable version',
  body: Type.Object({ if_revision }, noExtraFields),
  response: { 200: Type.Composite([Release, Type.Object({ withdrawn: Type.Optional(Withdrawn) })]) },
};

const NumberOrNull = Type.Union([Type.Number(), Type.Null()]);
const VersionStats = Type.Object({
  version: Type.String(),
  errors: Type.Integer(),
  error_rate: NumberOrNull,
  error_codes: AnyObject,
  latency_ms: Type.Object({ p50: NumberOrNull, p95: NumberOrNull, p99: NumberOrNull }),
});

const Sample = Type.Object({
  id: Type.String(),
  input: Type.String(),
  stable: Type.Optional(Type.Unknown()),
  candidate: Type.Optional(Type.Unknown()),
});

const shadow = {
  ...common,
  operationId: 'getShadowReport',
  summary: 'Compare the shadow version with the stable version',
  response: {
    200: Type.Object({
      skill: Type.String(),
      percent: Type.Number(),
      compared: Type.Integer(),
      agreed: Type.Integer(),
      agreement: NumberOrNull,
      not_run: Type.Integer(),
      dropped: Type.Integer(),
      stable: VersionStats,
      candidate: VersionStats,
      differences: Type.Array(
        Type.Object({ field: Type.String(), count: Type.Integer(), samples: Type.Array(Sample) }),
      ),
      notes: Strings,
    }),
  },
};

export function releaseRoutes(app: App, { releases, jobs }: HttpServices): void {
  const { writer, history } = releases;

  app.put('/v1/skills/:id/release', { config, schema: put }, ({ params: { id }, body, actor }) => {
    if (body.shadow && !releases.confined)
      throw new Failure(
        'CONFLICT',
        'A shadow requires the sandbox to disable its side effects, but this service runs with --sandbox off.',
      );
    return writer.write({ action: 'release', subject: id, ...actor }, (draft) => release(draft, id, body));
  });

  app.get('/v1/releases', { config, schema: list }, async () => ({
    releases: listReleases(await writer.draft()),
  }));

  app.get('/v1/skills/:id/release', { config, schema: get }, async ({ params: { id }, query }) => {
    const overview = releaseOverview(await writer.draft(), id);
    const { entries, next_cursor } = await history.read({ ...toLogQuery(query), where: { subject: id } });
    return { ...overview, history: entries, next_cursor };
  });

  app.post(
    '/v1/skills/:id/rollback',
    { config, schema: rollback },
    async ({ params: { id }, body, actor }) => {
      const response = await writer.write({ action: 'rollback', subject: id, ...actor }, (draft) =>
        rollBack(draft, id, body),
      );
      const { withdrawn } = response;
      // The rollback is done, so a failure to count must not look as if it had failed.
      if (withdrawn)
        withdrawn.jobs = await jobs
          .countUnfinished({ uses: `${id}@${withdrawn.version}` })
          .catch(() => undefined);
      return response;
    },
  );

  app.get('/v1/skills/:id/shadow', { config, schema: shadow }, ({ params }) =>
    releases.shadowReport(params.id),
  );
}
