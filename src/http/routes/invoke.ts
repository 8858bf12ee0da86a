import { type Static, Type } from '@sinclair/typebox';
import type { FastifyRequest } from 'fastify';
import { parseSecrets } from '../../auth/call-secrets.ts';
import { type Arguments, argumentsAt, argumentsText } from '../../core/arguments.ts';
import { Failure } from '../../core/errors.ts';
import { type Json, type JsonDocument, parseDocument } from '../../core/json.ts';
import type { CallFile } from '../../core/outcome.ts';
import { decodeFile } from '../../invoke/files.ts';
import { INVOKE_LIMITS } from '../../invoke/limits.ts';
import { isJob } from '../../jobs/job.ts';
import { MODEL_LIMITS } from '../../llm/endpoint.ts';
import { extract } from '../../llm/extract.ts';
import { responseFor } from '../errors.ts';
import { readFormParts } from '../multipart.ts';
import { CALL_HEADERS, CONTEXT_HEADERS } from '../openapi/headers.ts';
import { type App, type CallFields, createCall, type HttpServices, parseContext } from '../request.ts';
import { AnyObject, ApprovalLink, Binary, Issues, RefParams, ResultRef, SecretsField } from '../schemas.ts';

const Input = Type.Unknown({
  description: 'The arguments, as an object or as the JSON string that a model generated',
});

export const FilesField = Type.Unsafe<Record<string, string | { base64: string }>>({
  type: 'object',
  description: 'Input files for the working folder, keyed by relative path',
  additionalProperties: Type.Union([Type.String(), Type.Object({ base64: Type.String() })]),
});

const InvokeBody = Type.Object(
  {
    input: Type.Optional(Input),
    context: Type.Optional(AnyObject),
    secrets: Type.Optional(SecretsField),
    files: Type.Optional(FilesField),
    files_from: Type.Optional(
      Type.String({
        description: 'The id of an earlier call. Its output files are copied to the request folder',
      }),
    ),
  },
  { additionalProperties: false, examples: [{ input: {} }] },
);

const formField = (description: string) => Type.Optional(Type.String({ description, examples: [''] }));
const InvokeForm = Type.Object({
  input: formField('The arguments, as JSON'),
  files: Type.Optional(Type.Array(Binary, { description: 'Input files. The name of each is its path' })),
  context: formField('A JSON object'),
  secrets: formField('A JSON object of strings'),
  files_from: formField('The id of an earlier call, whose output files become input files'),
});

/** Stands for the body of a form, which the handler reads itself. */
const FORM = {};

const config = { access: 'caller' } as const;
const tags = ['invoke'];

const invoke = {
  tags,
  operationId: 'invokeSkill',
  requestHeaders: ['Prefer', ...CALL_HEADERS] as const,
  summary: 'Invoke a skill',
  querystring: Type.Object({
    version: Type.Optional(Type.String({ description: 'A version or range, if the reference has none' })),
  }),
  otherBodies: { 'multipart/form-data': InvokeForm },
  params: RefParams,
  body: InvokeBody,
  response: {
    200: ResultRef,
    202: Type.Object(
      { id: Type.String(), status: Type.String(), approval: Type.Optional(ApprovalLink) },
      {
        description:
          'Accepted as a job, which may be waiting for approval. The `Location` header has its URL',
      },
    ),
  },
};

const check = {
  tags,
  operationId: 'checkOutput',
  requestHeaders: CONTEXT_HEADERS,
  summary: "Validate an output from your own model against the skill's schema and validator",
  params: RefParams,
  body: Type.Object(
    { input: Type.Optional(Input), output: Type.Unsafe<Json>({}) },
    { additionalProperties: false },
  ),
  response: { 200: Type.Object({ valid: Type.Boolean(), issues: Issues }) },
};

const extractSchema = {
  tags,
  operationId: 'extractArguments',
  requestHeaders: ['X-Session-Id'] as const,
  summary: "Extract a skill's arguments from a user's message, without invoking the skill",
  params: RefParams,
  body: Type.Object({ text: Type.String() }, { additionalProperties: false }),
  response: {
    200: Type.Object({
      input: AnyObject,
      missing: Type.Array(Type.String(), {
        description: 'Required parameters that were not found in the text',
      }),
      question: Type.Union([Type.String(), Type.Null()], {
        description: 'A follow-up question for the user, or null',
      }),
      issues: Issues,
      method: Type.String({ enum: ['model', 'rules'], description: '`rules` if no model is configured' }),
    }),
  },
};

export function invokeRoutes(app: App, { registry, pipeline, jobs, model, baseUrl }: HttpServices): void {
  void app.register((scope: App, _options, done) => {
    scope.addContentTypeParser('multipart/form-data', (_request, _payload, parsed) => parsed(null, FORM));
    scope.post('/v1/skills/:ref/invoke', { config, schema: invoke }, async (request, reply) => {
      const { headers, params, query } = request;
      if (query.version && params.ref.includes('@'))
        throw new Failure(
          'INVALID_PARAMS',
          'Give the version in the reference or in the query, not in both.',
        );
      const target = query.version ? `${params.ref}@${query.version}` : params.ref;
      const body = request.body === FORM ? await readMultipartBody(request) : readJsonBody(request.document);
      const call = createCall(request, reply, body);
      const result = await pipeline.submit(
        { call, target, arguments: body.arguments, files: body.files, filesFrom: body.filesFrom },
        jobs,
        {
          respondAsync: headers.prefer !== undefined && /\brespond-async\b/i.test(String(headers.prefer)),
          idempotencyKey: headers['idempotency-key'] as string | undefined,
        },
      );
      if (!isJob(result)) return responseFor(reply, result);
      reply.code(202).header('location', `${baseUrl}/v1/invocations/${result.id}`);
      return result;
    });
    done();
  });

  app.post('/v1/skills/:ref/check', { config, schema: check }, async (request, reply) => {
    const args = argumentsAt(request.document, ['input']);
    const call = createCall(request, reply);
    const issues = await pipeline.check(
      { call, target: request.params.ref, arguments: args },
      request.body.output,
    );
    return { valid: issues.length === 0, issues };
  });

  app.post('/v1/skills/:ref/extract', { config, schema: extractSchema }, async (request, reply) => {
    const call = createCall(request, reply);
    const skill = registry.viewFor(call.caller).resolve(request.params.ref, call.sessionId);
    call.setTimeout(MODEL_LIMITS.timeoutMs);
    call.start();
    return extract(model, skill, request.body.text, call).finally(() => call.finish());
  });
}

interface InvokeFields extends CallFields {
  arguments: Arguments;
  files?: CallFile[];
  filesFrom?: string;
}

function readJsonBody(document: JsonDocument): InvokeFields {
  const { context, secrets, files, files_from: filesFrom } = document.value as Static<typeof InvokeBody>;
  const args = argumentsAt(document, ['input']);
  // Duplicate keys inside `input` are left for the pipeline to validate.
  if (
    document.repeatsKey &&
    !(argumentsText(args).startsWith('{') && parseDocument(argumentsText(args)).repeatsKey)
  )
    throw new Failure('INVALID_PARAMS', 'The body has two values for the same key.');
  return {
    arguments: args,
    context,
    secrets,
    filesFrom,
    files: files && Object.entries(files).map(decodeFile),
  };
}

const FORM_FIELDS = ['input', 'context', 'secrets', 'files_from'];

/** Reads the form's fields. The file name of each other part is used as its path. */
async function readMultipartBody(request: FastifyRequest): Promise<InvokeFields> {
  const parts = await readFormParts(request.raw, INVOKE_LIMITS.filesPerCall + FORM_FIELDS.length);
  const fields = new Map<string, string>();
  const files: CallFile[] = [];
  for (const { name, fileName, content } of parts) {
    // A form sends a field that was left blank as an empty part.
    if (content.length === 0 && !fileName) continue;
    if (FORM_FIELDS.includes(name) && !fields.has(name)) fields.set(name, new TextDecoder().decode(content));
    else if (fileName) files.push({ path: fileName, content });
    else
      throw new Failure(
        'INVALID_PARAMS',
        `Each part must be a file or one of the fields ${FORM_FIELDS.join(', ')}. A field may appear only once.`,
      );
  }
  const context = fields.get('context');
  return {
    arguments: { source: 'text', text: fields.get('input') ?? '{}' },
    context: context === undefined ? undefined : parseContext(context),
    secrets: parseSecrets(fields.get('secrets')),
    files,
    filesFrom: fields.get('files_from'),
  };
}
