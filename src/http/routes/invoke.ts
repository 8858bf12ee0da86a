import multipart from '@fastify/multipart';
import { Type } from '@sinclair/typebox';
import { argumentsAt } from '../../core/arguments.ts';
import type { Json } from '../../core/json.ts';
import type { Pipeline } from '../../invoke/pipeline.ts';
import type { Dispatcher } from '../../jobs/dispatcher.ts';
import { isJob } from '../../jobs/job.ts';
import type { App } from '../app.ts';
import { callFor } from '../call.ts';
import { sendOutcome } from '../errors.ts';
import { fieldsOfJson, fieldsOfMultipart, Input, InvokeBody } from '../invoke-body.ts';
import { Issues, RefParams, ResultRef } from '../schemas.ts';

export interface InvokeParts {
  pipeline: Pipeline;
  dispatcher: Dispatcher;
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
