import { Type } from '@sinclair/typebox';
import type { FastifyRequest } from 'fastify';
import type { Arguments } from '../../core/arguments.ts';
import type { JsonObject } from '../../core/json.ts';
import { decodeFile } from '../../invoke/files.ts';
import { RUN_PARAMETERS } from '../../workspaces/config.ts';
import { WORKSPACE_LIMITS } from '../../workspaces/limits.ts';
import { requireWorkspaces } from '../../workspaces/workspaces.ts';
import { responseFor } from '../errors.ts';
import { CALL_HEADERS } from '../openapi/headers.ts';
import { type App, callOptionsOf, createCall, type HttpServices } from '../request.ts';
import {
  AnyObject,
  CURSOR_DESCRIPTION,
  noExtraFields,
  pageSchema,
  paging,
  ResultRef,
  SecretsField,
  ShortString,
  Strings,
  Timestamp,
} from '../schemas.ts';
import { sendDownload } from './invocations.ts';
import { FilesField } from './invoke.ts';

const config = { access: 'caller' } as const;
const tags = ['workspaces'];
const params = Type.Object({ id: Type.String() });
const fileParams = Type.Object({ id: Type.String(), '*': Type.String({ description: "The file's path" }) });

const Workspace = Type.Object({
  id: Type.String(),
  caller: Type.String(),
  skills: Strings,
  size: Type.Integer({ description: 'The size of its files, in bytes' }),
  active: Type.Boolean({ description: 'Whether it has a process' }),
  created_at: Timestamp,
  expires_at: Timestamp,
});
const File = Type.Object({
  path: Type.String(),
  size: Type.Integer(),
  sha256: Type.String(),
  url: Type.String(),
  modified_at: Timestamp,
});
const Deleted = Type.Object({ deleted: Type.String() });
const Skills = Type.Array(ShortString, {
  maxItems: WORKSPACE_LIMITS.skills,
  description: 'References to the skills whose files and packages the workspace has',
});
const callFields = { context: Type.Optional(AnyObject), secrets: Type.Optional(SecretsField) };

const schemas = {
  create: {
    tags,
    operationId: 'createWorkspace',
    summary: 'Create a workspace',
    requestHeaders: CALL_HEADERS,
    body: Type.Object(
      { skills: Type.Optional(Skills), files: Type.Optional(FilesField), ...callFields },
      noExtraFields,
    ),
    response: { 201: Workspace },
  },
  list: {
    tags,
    operationId: 'listWorkspaces',
    summary: "List the caller's workspaces. An operator sees those of all callers",
    querystring: Type.Object({
      caller: Type.Optional(Type.String({ description: "For an operator: only this caller's workspaces" })),
      limit: paging.limit,
      cursor: Type.Optional(Type.String({ maxLength: 64, description: CURSOR_DESCRIPTION })),
    }),
    response: { 200: pageSchema('workspaces', Workspace) },
  },
  get: {
    tags,
    operationId: 'getWorkspace',
    summary: 'Get a workspace',
    params,
    response: { 200: Workspace },
  },
  remove: {
    tags,
    operationId: 'deleteWorkspace',
    summary: 'Delete a workspace and its files',
    params,
    response: { 200: Deleted },
  },
  addSkills: {
    tags,
    operationId: 'addWorkspaceSkills',
    summary: 'Add skills to a workspace',
    params,
    body: Type.Object({ skills: Skills }, noExtraFields),
    response: { 200: Workspace },
  },
  run: {
    tags,
    operationId: 'runInWorkspace',
    summary: 'Run code in a workspace',
    description:
      '`data` is `{exit_code, stdout, stderr, restarted}`, `files` are the new or changed files, and `steps` are the skill calls.',
    requestHeaders: CALL_HEADERS,
    params,
    body: Type.Object(
      {
        language: Type.String(RUN_PARAMETERS.language),
        code: Type.String({ examples: ['echo hello'] }),
        timeout: Type.Optional(
          Type.Union([Type.Number(), Type.String()], { description: RUN_PARAMETERS.timeout.description }),
        ),
        skills: Type.Optional(Skills),
        ...callFields,
      },
      noExtraFields,
    ),
    response: { 200: ResultRef },
  },
  listFiles: {
    tags,
    operationId: 'listWorkspaceFiles',
    summary: "List a workspace's files",
    params,
    response: { 200: Type.Object({ files: Type.Array(File) }) },
  },
  download: {
    tags,
    operationId: 'downloadWorkspaceFile',
    summary: 'Download a file from a workspace',
    params: fileParams,
    produces: ['application/octet-stream'],
    response: { 200: Type.String({ format: 'binary', description: 'The file, as an attachment' }) },
  },
  upload: {
    tags,
    operationId: 'writeWorkspaceFile',
    summary: "Write a file to a workspace. The body is the file's bytes",
    params: fileParams,
    consumes: ['application/octet-stream'],
    body: Type.Unknown({ format: 'binary' }),
    response: { 200: File },
  },
  removeFile: {
    tags,
    operationId: 'deleteWorkspaceFile',
    summary: 'Delete a file or folder from a workspace',
    params: fileParams,
    response: { 200: Deleted },
  },
};

export function workspaceRoutes(app: App, services: HttpServices): void {
  const workspaces = ({ caller }: FastifyRequest) => requireWorkspaces(services.workspaces, caller);
  const keyOf = ({ headers }: FastifyRequest) => headers['idempotency-key'] as string | undefined;

  app.post('/v1/workspaces', { config, schema: schemas.create }, async (request, reply) => {
    const { skills, files = {} } = request.body;
    const workspace = await workspaces(request).create({
      ...callOptionsOf(request, request.body),
      skills,
      files: Object.entries(files).map(decodeFile),
      idempotencyKey: keyOf(request),
    });
    return reply
      .code(201)
      .header('location', `${services.baseUrl}/v1/workspaces/${workspace.id}`)
      .send(workspace);
  });

  app.get('/v1/workspaces', { config, schema: schemas.list }, (request) => {
    const { caller: owner, cursor, limit = 100 } = request.query;
    return workspaces(request).list(request.caller, { owner, cursor, limit });
  });

  app.get('/v1/workspaces/:id', { config, schema: schemas.get }, (request) =>
    workspaces(request).get(request.params.id, request.caller),
  );

  app.delete('/v1/workspaces/:id', { config, schema: schemas.remove }, async (request) => {
    await workspaces(request).delete(request.params.id, request.caller);
    return { deleted: request.params.id };
  });

  app.post('/v1/workspaces/:id/skills', { config, schema: schemas.addSkills }, (request) =>
    workspaces(request).addSkills(request.params.id, request.caller, request.body.skills),
  );

  app.post('/v1/workspaces/:id/run', { config, schema: schemas.run }, async (request, reply) => {
    const { context, secrets, ...input } = request.body;
    const call = createCall(request, reply, { context, secrets });
    const args: Arguments = { source: 'program', value: input as JsonObject };
    return responseFor(reply, await workspaces(request).run(request.params.id, call, args, keyOf(request)));
  });

  app.get('/v1/workspaces/:id/files', { config, schema: schemas.listFiles }, async (request) => ({
    files: await workspaces(request).listFiles(request.params.id, request.caller),
  }));

  app.get('/v1/workspaces/:id/files/*', { config, schema: schemas.download }, async (request, reply) => {
    const { id, '*': path } = request.params;
    return sendDownload(reply, await workspaces(request).openFile(id, request.caller, path));
  });

  app.delete('/v1/workspaces/:id/files/*', { config, schema: schemas.removeFile }, async (request) => {
    const { id, '*': path } = request.params;
    await workspaces(request).deleteFile(id, request.caller, path);
    return { deleted: path };
  });

  void app.register((scope: App, _options, done) => {
    // The bytes are stored as they are, whatever their content type.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, parsed) => parsed(null, body));
    const options = { config, schema: schemas.upload, bodyLimit: WORKSPACE_LIMITS.uploadBytes };
    scope.put('/v1/workspaces/:id/files/*', options, (request) => {
      const { id, '*': path } = request.params;
      const content = Buffer.isBuffer(request.body) ? request.body : Buffer.alloc(0);
      return workspaces(request).writeFile(id, request.caller, { path, content });
    });
    done();
  });
}
