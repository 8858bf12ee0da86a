import { Type } from '@sinclair/typebox';
import { Failure } from '../../core/errors.ts';
import { ARCHIVE_LIMITS } from '../../catalog/limits.ts';
import { removePack, removeVersion, setStatus } from '../../releases/versions.ts';
import type { App, HttpServices } from '../request.ts';
import {
  Binary,
  Name,
  noExtraFields,
  ShortString,
  Strings,
  Timestamp,
  versionId,
  VersionStatus,
} from '../schemas.ts';

const config = { access: 'admin' } as const;
const tags = ['admin'];

const Problem = Type.Object({
  severity: Type.String({ enum: ['error', 'warning'] }),
  file: Type.String(),
  line: Type.Optional(Type.Integer()),
  message: Type.String(),
  skill: Type.Optional(Type.String()),
  version: Type.Optional(Type.String()),
});

const Finding = Type.Composite([Problem, Type.Object({ rule: Type.String(), fix: Type.String() })]);
const CaseResult = Type.Object(
  { skill: Type.String(), name: Type.String(), status: Type.String() },
  { additionalProperties: true },
);

const Published = Type.Object({
  skills: Type.Array(
    Type.Object({
      ...versionId,
      status: Type.String({ enum: ['published', 'unchanged'] }),
      stable: Type.Union([Type.String(), Type.Null()], {
        description: 'The version that the id resolves to when no version is given',
      }),
    }),
  ),
  pack: Type.Optional(Type.String()),
  warnings: Type.Array(Finding, { description: 'Lint warnings' }),
  cases: Type.Array(CaseResult, { description: 'The test cases, each passed or skipped' }),
});

const publish = {
  tags,
  operationId: 'publish',
  summary: 'Publish a skill or a pack from a .tar.gz or .zip archive',
  querystring: Type.Object({ pack: Type.Optional(Name) }),
  otherBodies: {
    // Swagger UI starts with the first type, and gives this one a file picker.
    'application/octet-stream': Type.Unknown(),
    'application/gzip': Type.Unknown({ format: 'binary' }),
    'application/zip': Type.Unknown({ format: 'binary' }),
    'multipart/form-data': Type.Object({ archive: Binary }),
  },
  response: { 200: Published, 201: Published },
};

const Pack = Type.Object({
  name: Type.String(),
  version: Type.Optional(Type.String()),
  description: Type.Optional(Type.String()),
  skills: Type.Array(Type.Object(versionId)),
  published_at: Timestamp,
});

const VersionParams = Type.Object({ id: ShortString, version: ShortString });

const STATUS_ACTIONS = [
  ['deprecate', 'deprecated', 'Deprecate a version. It can still be called'],
  ['revoke', 'revoked', 'Revoke a version for all callers, including agents that pin it'],
  ['reinstate', 'active', 'Undo a deprecation or revocation'],
] as const;

const setStatusSchema = {
  tags,
  params: VersionParams,
  body: Type.Object(
    { reason: Type.Optional(Type.String({ maxLength: 500, description: 'Shown to callers' })) },
    noExtraFields,
  ),
  response: { 200: Type.Object({ ...versionId, status: VersionStatus, agents: Strings }) },
};

const Removed = Type.Object({ removed: Type.Array(Type.Object(versionId)) });

const remove = {
  tags,
  operationId: 'removeVersion',
  summary: 'Remove a published version',
  params: VersionParams,
  response: { 200: Removed },
};
const listPacks = {
  tags,
  operationId: 'listPacks',
  summary: 'List the published packs',
  response: { 200: Type.Object({ packs: Type.Array(Pack) }) },
};

const deletePack = {
  tags,
  operationId: 'removePack',
  summary: 'Remove a pack atomically',
  params: Type.Object({ name: ShortString }),
  response: { 200: Removed },
};

const problems = {
  tags,
  operationId: 'listProblems',
  summary: 'List load errors, and folders that differ from their pinned or published versions',
  response: { 200: Type.Object({ problems: Type.Array(Problem) }) },
};

export function publishRoutes(app: App, { registry, folders, releases }: HttpServices): void {
  const { writer } = releases;

  app.get('/v1/problems', { config, schema: problems }, async () => {
    await folders.checkStartupCode();
    return { problems: registry.problems };
  });

  void app.register((scope: App, _options, done) => {
    // The archive format is detected from the content, so any content type is accepted.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, parsed) => parsed(null, body));
    scope.post(
      '/v1/skills',
      { config, schema: publish, bodyLimit: ARCHIVE_LIMITS.packedBytes },
      async (request, reply) => {
        const archive = await readArchive(request.body, request.headers['content-type']);
        const published = await releases.publish({ archive, pack: request.query.pack, actor: request.actor });
        return reply
          .code(published.skills.some(({ status }) => status === 'published') ? 201 : 200)
          .send(published);
      },
    );
    done();
  });

  for (const [action, status, summary] of STATUS_ACTIONS) {
    app.post(
      `/v1/skills/:id/versions/:version/${action}`,
      { config, schema: { ...setStatusSchema, operationId: `${action}Version`, summary } },
      ({ params: { id, version }, body, actor }) =>
        writer.write({ action, subject: `${id}@${version}`, ...actor }, (draft) =>
          setStatus(draft, id, version, status, body.reason),
        ),
    );
  }

  app.delete(
    '/v1/skills/:id/versions/:version',
    { config, schema: remove },
    ({ params: { id, version }, actor }) =>
      writer.write({ action: 'remove', subject: `${id}@${version}`, ...actor }, (draft) =>
        removeVersion(draft, id, version),
      ),
  );

  app.get('/v1/packs', { config, schema: listPacks }, async () => {
    const packs = [...(await writer.draft()).records.packs].sort(([a], [b]) => a.localeCompare(b));
    return { packs: packs.map(([, { publishedAt, ...pack }]) => ({ ...pack, published_at: publishedAt })) };
  });

  app.delete('/v1/packs/:name', { config, schema: deletePack }, ({ params: { name }, actor }) =>
    writer.write({ action: 'pack.remove', subject: name, ...actor }, (draft) => removePack(draft, name)),
  );
}

/** Returns the raw body, or the single file of a multipart form. */
async function readArchive(body: unknown, type = ''): Promise<Buffer> {
  const missing = new Failure(
    'INVALID_PARAMS',
    'Send one .tar.gz or .zip archive, as the body or as the only file in a multipart form.',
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
