import multipart from '@fastify/multipart';
import { type Static, Type } from '@sinclair/typebox';
import type { FastifyRequest } from 'fastify';
import type { CatalogView } from '../../catalog/view.ts';
import { type Arguments, argumentsAt, argumentsText } from '../../core/arguments.ts';
import type { Caller } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import { type Json, type JsonDocument, type JsonObject, parseDocument } from '../../core/json.ts';
import type { CallFile } from '../../core/outcome.ts';
import { decodeFile } from '../../invoke/files.ts';
import { INVOKE_LIMITS } from '../../invoke/limits.ts';
import type { Pipeline } from '../../invoke/pipeline.ts';
import { isJob } from '../../jobs/job.ts';
import type { JobService } from '../../jobs/service.ts';
import type { ModelClient } from '../../llm/client.ts';
import { MODEL_LIMITS } from '../../llm/endpoint.ts';
import { extract } from '../../llm/extract.ts';
import { sendOutcome } from '../errors.ts';
import { HTTP_LIMITS } from '../limits.ts';
import { type App, callFor, parseContext } from '../request.ts';
import { AnyObject, Issues, RefParams, ResultRef } from '../schemas.ts';

export const Input = Type.Unknown({
  description: 'The arguments: an object, or the JSON text that a model wrote',
});

export const InvokeBody = Type.Object(
  {
    input: Type.Optional(Input),
    context: Type.Optional(AnyObject),
    files: Type.Optional(
      Type.Unsafe<Record<string, string | { base64: string }>>({
        type: 'object',
        description: 'Files for the request folder, by relative path',
        additionalProperties: Type.Union([Type.String(), Type.Object({ base64: Type.String() })]),
      }),
    ),
    files_from: Type.Optional(
      Type.String({ description: 'An earlier call, whose kept files are put in place' }),
    ),
  },
  { additionalProperties: false, examples: [{ input: {} }] },
);

export interface InvokeFields {
  arguments: Arguments;
  context?: JsonObject;
  files?: CallFile[];
  filesFrom?: string;
}

export function fieldsOfJson(document: JsonDocument): InvokeFields {
  const { context, files, files_from: filesFrom } = document.value as Static<typeof InvokeBody>;
  const received = argumentsAt(document, ['input']);
  // A key that repeats inside the input is the pipeline's to judge.
  if (
    document.repeatsKey &&
    !(argumentsText(received).startsWith('{') && parseDocument(argumentsText(received)).repeatsKey)
  )
    throw new Failure('INVALID_PARAMS', 'The body gives two values for one key.');
  return { arguments: received, context, filesFrom, files: files && Object.entries(files).map(decodeFile) };
}

/** Fields `input`, `context` and `files_from`; each file part goes to the path that its file name gives. */
export async function fieldsOfMultipart(request: FastifyRequest): Promise<InvokeFields> {
  const { bodyBytes } = HTTP_LIMITS;
  const limits = { fileSize: bodyBytes, fieldSize: bodyBytes, parts: INVOKE_LIMITS.filesPerCall + 3 };
  const texts = new Map<string, string>();
  const files: CallFile[] = [];
  let bytes = 0;
  // Every part is read as bytes, so that the plugin parses no JSON and rounds no integer.
  for await (const part of request.files({ limits, preservePath: true, isPartAFile: () => true })) {
    const content = await part.toBuffer();
    if ((bytes += content.length) > bodyBytes)
      throw new Failure('TOO_LARGE', `A body holds at most ${bodyBytes} bytes.`);
    if (['input', 'context', 'files_from'].includes(part.fieldname) && !texts.has(part.fieldname))
      texts.set(part.fieldname, new TextDecoder().decode(content));
    else if (part.filename) files.push({ path: part.filename, content });
    else
      throw new Failure(
        'INVALID_PARAMS',
        'A part must be a file, or one each of input, context and files_from.',
      );
  }
  const context = texts.get('context');
  return {
    arguments: { source: 'text', text: texts.get('input') ?? '{}' },
    context: context === undefined ? undefined : parseContext(context),
    files,
    filesFrom: texts.get('files_from'),
  };
}

export interface InvokeParts {
  pipeline: Pipeline;
  dispatcher: JobService;
  baseUrl: string;
}

const config = { access: 'caller' } as const;
const tags = ['invoke'];

const invoke = {
  tags,
  summary: 'Invoke a skill',
  description: 'Also takes multipart/form-data. Honours `Prefer: respond-async` and `Idempotency-Key`.',
  params: RefParams,
  body: InvokeBody,
  response: {
    200: ResultRef,
    202: Type.Object(
      { id: Type.String(), status: Type.String() },
      { description: 'Accepted as a job; see `Location`' },
    ),
  },
};

const check = {
  tags,
  summary: "Hold an output from the caller's own model to the skill's schema and validator",
  params: RefParams,
  body: Type.Object(
    { input: Type.Optional(Input), output: Type.Unsafe<Json>({}) },
    { additionalProperties: false },
  ),
  response: { 200: Type.Object({ valid: Type.Boolean(), issues: Issues }) },
};

export function invokeRoutes(app: App, { pipeline, dispatcher, baseUrl }: InvokeParts): void {
  void app.register(async (scope: App) => {
    await scope.register(multipart);
    scope.post('/v1/skills/:ref/invoke', { config, schema: invoke }, async (request, reply) => {
      const { headers, params } = request;
      const fields = request.isMultipart()
        ? await fieldsOfMultipart(request)
        : fieldsOfJson(request.document);
      const call = callFor(request, reply, fields.context);
      const answer = await dispatcher.submit(
        {
          call,
          target: params.ref,
          arguments: fields.arguments,
          files: fields.files,
          filesFrom: fields.filesFrom,
        },
        {
          respondAsync: headers.prefer !== undefined && /\brespond-async\b/i.test(String(headers.prefer)),
          idempotencyKey: headers['idempotency-key'] as string | undefined,
        },
      );
      if (!isJob(answer)) return sendOutcome(reply, answer);
      return reply.code(202).header('location', `${baseUrl}/v1/invocations/${answer.id}`).send(answer);
    });
  });

  app.post('/v1/skills/:ref/check', { config, schema: check }, async (request, reply) => {
    const received = argumentsAt(request.document, ['input']);
    const call = callFor(request, reply);
    const issues = await pipeline.check(
      { call, target: request.params.ref, arguments: received },
      request.body.output,
    );
    return { valid: issues.length === 0, issues };
  });
}

export interface ExtractParts {
  registry: { viewFor(caller: Caller): CatalogView };
  model: ModelClient;
}

const schema = {
  tags: ['invoke'],
  summary: "Fill a skill's arguments from a user's words, without invoking it",
  params: RefParams,
  body: Type.Object({ text: Type.String() }, { additionalProperties: false }),
  response: {
    200: Type.Object({
      input: AnyObject,
      missing: Type.Array(Type.String(), { description: 'Required parameters that the text does not give' }),
      question: Type.Union([Type.String(), Type.Null()], {
        description: 'What to ask the user, if anything',
      }),
      issues: Issues,
      method: Type.String({ enum: ['model', 'rules'], description: '`rules` when no model is set' }),
    }),
  },
};

export function extractRoutes(app: App, { registry, model }: ExtractParts): void {
  app.post('/v1/skills/:ref/extract', { config: { access: 'caller' }, schema }, async (request, reply) => {
    const call = callFor(request, reply);
    const skill = registry.viewFor(call.caller).resolve(request.params.ref, call.sessionId);
    call.setTimeout(MODEL_LIMITS.timeoutMs);
    call.start();
    return extract(model, skill, request.body.text, call.signal).finally(() => call.finish());
  });
}
