import { Type } from '@sinclair/typebox';
import type { AgentKeys } from '../../auth/agents.ts';
import type { Registry } from '../../catalog/registry.ts';
import { Failure } from '../../core/errors.ts';
import { ARCHIVE_LIMITS } from '../../catalog/limits.ts';
import type { Releases } from '../../releases/releases.ts';
import { removePack, removeVersion, setStatus } from '../../releases/versions.ts';
import type { App } from '../request.ts';
import {
  AnyObject,
  closed,
  config,
  Name,
  Names,
  Removed,
  Status,
  tags,
  Text,
  Time,
  versionId,
} from '../schemas.ts';
import { agentRoutes } from './agents.ts';
import { type JournalRouteOptions, journalRoutes } from './history.ts';
import { releaseRoutes } from './releases.ts';

const Published = Type.Object({
  skills: Type.Array(
    Type.Object({
      ...versionId,
      status: Type.String({ enum: ['published', 'unchanged'] }),
      stable: Type.Union([Type.String(), Type.Null()], { description: 'The version that the bare id means' }),
    }),
  ),
  pack: Type.Optional(Type.String()),
  warnings: Type.Array(AnyObject, { description: "Lint's findings" }),
  cases: Type.Array(AnyObject, { description: 'Each case, passed or skipped' }),
});

const Binary = { schema: Type.Unknown({ format: 'binary' }) };

const publish = {
  tags,
  summary: 'Publish a skill or a pack, as a .tar.gz or .zip',
  querystring: Type.Object({ pack: Type.Optional(Name) }),
  body: { content: { 'application/gzip': Binary, 'application/zip': Binary } },
  response: { 200: Published, 201: Published },
};

const Pack = Type.Object({
  name: Type.String(),
  version: Type.Optional(Type.String()),
  description: Type.Optional(Type.String()),
  skills: Type.Array(Type.Object(versionId)),
  published_at: Time,
});

const VersionParams = Type.Object({ id: Text, version: Text });

const STATUSES = [
  ['deprecate', 'deprecated', 'Mark a version as deprecated; it still runs'],
  ['revoke', 'revoked', 'Stop a version for everyone, pinned agents too'],
  ['reinstate', 'active', 'Take back a deprecation or revocation'],
] as const;

export function publishRoutes(app: App, rollout: Releases): void {
  const { writer } = rollout;

  void app.register((scope: App, _options, done) => {
    // The bytes say which format they are, so any content type will do.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, parsed) => parsed(null, body));
    scope.post(
      '/v1/skills',
      { config, schema: publish, bodyLimit: ARCHIVE_LIMITS.packedBytes },
      async (request, reply) => {
        const archive = await archiveIn(request.body, request.headers['content-type']);
        const published = await rollout.publish({ archive, pack: request.query.pack, from: request.ip });
        return reply
          .code(published.skills.some(({ status }) => status === 'published') ? 201 : 200)
          .send(published);
      },
    );
    done();
  });

  for (const [action, status, summary] of STATUSES) {
    const body = Type.Object(
      { reason: Type.Optional(Type.String({ maxLength: 500, description: 'Shown to callers' })) },
      closed,
    );
    const response = { 200: Type.Object({ ...versionId, status: Status, agents: Names }) };
    const schema = { tags, summary, params: VersionParams, body, response };
    app.post(
      `/v1/skills/:id/versions/:version/${action}`,
      { config, schema },
      ({ params: { id, version }, body, ip }) =>
        writer.write({ action, subject: `${id}@${version}`, from: ip }, (draft) =>
          setStatus(draft, id, version, status, body.reason),
        ),
    );
  }

  const remove = {
    tags,
    summary: 'Remove a published version',
    params: VersionParams,
    response: { 200: Removed },
  };
  app.delete(
    '/v1/skills/:id/versions/:version',
    { config, schema: remove },
    ({ params: { id, version }, ip }) =>
      writer.write({ action: 'remove', subject: `${id}@${version}`, from: ip }, (draft) =>
        removeVersion(draft, id, version),
      ),
  );

  const list = {
    tags,
    summary: 'List the published packs',
    response: { 200: Type.Object({ packs: Type.Array(Pack) }) },
  };
  app.get('/v1/packs', { config, schema: list }, async () => {
    const packs = [...(await writer.draft()).records.packs].sort(([a], [b]) => a.localeCompare(b));
    return { packs: packs.map(([, { publishedAt, ...pack }]) => ({ ...pack, published_at: publishedAt })) };
  });

  const params = Type.Object({ name: Text });
  const drop = { tags, summary: 'Remove a pack, all or nothing', params, response: { 200: Removed } };
  app.delete('/v1/packs/:name', { config, schema: drop }, ({ params: { name }, ip }) =>
    writer.write({ action: 'pack.remove', subject: name, from: ip }, (draft) => removePack(draft, name)),
  );
}

/** The body itself, or the one file of a form. */
async function archiveIn(body: unknown, type = ''): Promise<Buffer> {
  const missing = new Failure(
    'INVALID_PARAMS',
    'Send one .tar.gz or .zip as the body, or as the one file of a form.',
  );
  if (!Buffer.isBuffer(body) || body.length === 0) throw missing;
  if (!type.toLowerCase().startsWith('multipart/form-data')) return body;
  const form = await new Response(body, { headers: { 'content-type': type } })
    .formData()
    .catch(() => undefined);
  const [file, ...others] = [...(form?.values() ?? [])].filter((value) => typeof value !== 'string');
  if (!file || others.length > 0) throw missing;
  return Buffer.from(await file.arrayBuffer());
}

const Problem = Type.Object({
  severity: Type.String({ enum: ['error', 'warning'] }),
  file: Type.String(),
  line: Type.Optional(Type.Integer()),
  message: Type.String(),
  skill: Type.Optional(Type.String()),
  version: Type.Optional(Type.String()),
});

const problems = {
  tags,
  summary: 'What does not load, and where folders differ from what is pinned or published',
  response: { 200: Type.Object({ problems: Type.Array(Problem) }) },
};

export function adminRoutes(
  app: App,
  options: JournalRouteOptions & { registry: Registry; agentKeys: AgentKeys },
): void {
  const { registry, releases, agentKeys } = options;
  app.get('/v1/problems', { config, schema: problems }, () => ({ problems: registry.problems }));
  publishRoutes(app, releases);
  releaseRoutes(app, releases);
  agentRoutes(app, releases, agentKeys);
  journalRoutes(app, options);
}
