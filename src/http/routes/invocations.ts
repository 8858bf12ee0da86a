import { posix } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Type } from '@sinclair/typebox';
import { create as contentDisposition } from 'content-disposition';
import type { FastifyReply } from 'fastify';
import { Failure } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import type { FileMetadata } from '../../invoke/output-file-store.ts';
import type { JobEvent } from '../../jobs/job.ts';
import { JOB_LIMITS } from '../../jobs/limits.ts';
import { JOB_STATUSES } from '../../jobs/tables.ts';
import type { App, HttpServices } from '../request.ts';
import { ApprovalLink, ErrorBody, Result } from '../schemas.ts';

const config = { access: 'caller' } as const;
const tags = ['invocations'];
const params = Type.Object({ id: Type.String() });

const Invocation = Type.Object(
  {
    ...Type.Partial(Result).properties,
    success: Type.Optional(Type.Boolean()),
    error: Type.Optional(ErrorBody),
    id: Type.String(),
    skill: Type.String(),
    version: Type.String(),
    status: Type.String({ enum: JOB_STATUSES }),
    approval: Type.Optional(ApprovalLink),
    paused: Type.Optional(Type.Boolean({ description: 'It stays queued until an operator resumes it' })),
    created_at: Type.String({ format: 'date-time' }),
    started_at: Type.Optional(Type.String({ format: 'date-time' })),
    finished_at: Type.Optional(Type.String({ format: 'date-time' })),
    progress: Type.Optional(Type.Object({ fraction: Type.Number(), message: Type.Optional(Type.String()) })),
  },
  { description: 'The job. A finished job also has all the fields of a result' },
);

const get = {
  tags,
  operationId: 'getInvocation',
  summary: "Get a job's status, and its result if it has finished",
  params,
  querystring: Type.Object({
    wait: Type.Optional(
      Type.String({
        pattern: '^\\d{1,9}(\\.\\d+)?(ms|s)?$',
        description: `Seconds to wait for the job to finish, capped at ${JOB_LIMITS.longestWaitMs / 1000}`,
      }),
    ),
  }),
  response: { 200: Invocation },
};

const cancel = {
  tags,
  operationId: 'cancelInvocation',
  summary: 'Cancel a job',
  params,
  response: { 200: Invocation },
};

const events = {
  tags,
  operationId: 'streamInvocationEvents',
  requestHeaders: ['Last-Event-ID'] as const,
  summary: "Stream a job's progress and logs",
  description: 'Server-sent events: `status`, `progress`, `log`, and finally `result`.',
  params,
  produces: ['text/event-stream'],
  response: { 200: Type.String({ description: 'The event stream' }) },
};

const download = {
  tags,
  operationId: 'downloadOutputFile',
  summary: 'Download an output file',
  params: Type.Object({ id: Type.String(), '*': Type.String({ description: "The file's path" }) }),
  produces: ['application/octet-stream'],
  response: { 200: Type.String({ format: 'binary', description: 'The file, as an attachment' }) },
};

export function invocationRoutes(app: App, { jobs, outputFiles, journal }: HttpServices): void {
  app.get('/v1/invocations/:id', { config, schema: get }, ({ params, query, caller }, reply) => {
    const { wait = '0' } = query;
    const waitMs = parseFloat(wait) * (wait.endsWith('ms') ? 1 : 1000);
    reply.header('cache-control', 'no-store');
    const signal = waitMs > 0 ? disconnectSignal(reply) : undefined;
    return jobs.get(params.id, caller, { waitMs, signal }).catch(async (error: unknown) => {
      // A failed synchronous call is not a job, but it can be found in the journal.
      const failed = Failure.from(error).code === 'NOT_FOUND' && (await journal.find(params.id, caller));
      if (!failed) throw error;
      return failed;
    });
  });

  app.delete('/v1/invocations/:id', { config, schema: cancel }, ({ params, caller }) =>
    jobs.cancel(params.id, caller),
  );

  const streaming = { config, schema: events, exposeHeadRoute: false };
  app.get('/v1/invocations/:id/events', streaming, async ({ params, headers, caller }, reply) => {
    const after = Number(/^\d{1,15}$/.exec(String(headers['last-event-id'])) ?? 0);
    return sendJobEvents(
      reply,
      await jobs.follow(params.id, caller, { after, signal: disconnectSignal(reply) }),
    );
  });

  app.get('/v1/invocations/:id/files/*', { config, schema: download }, async ({ params, caller }, reply) =>
    sendDownload(reply, await outputFiles.open(params.id, params['*'], caller)),
  );
}

export function sendDownload(
  reply: FastifyReply,
  { path, size, sha256, parts }: FileMetadata & { parts: AsyncIterable<Buffer> },
): FastifyReply {
  const name = posix.basename(path);
  // Any other name is also sent percent-encoded, because clients misread a quoted `%`, `;` or `"`.
  const fallback = name.replace(/[^\w .()+,-]/g, '_');
  return reply
    .headers({
      // A skill created this file, so a browser must never treat it as a page or script from this origin.
      'content-type': 'application/octet-stream',
      'content-disposition': contentDisposition(name, { fallback }),
      'x-content-type-options': 'nosniff',
      'content-security-policy': "sandbox; default-src 'none'",
      'cache-control': 'private, no-store',
      'content-length': size,
      etag: `"${sha256}"`,
    })
    .send(Readable.from(parts, { objectMode: false }));
}

/** Responds with server-sent events. `events` is read only as fast as the client consumes the response. */
export function sendJobEvents(reply: FastifyReply, events: AsyncIterable<JobEvent>): FastifyReply {
  const stream = new PassThrough();
  // SSE comments stop proxies from closing an idle connection. The first one also flushes the headers.
  const sendHeartbeat = (): void =>
    void (stream.writable && !stream.writableNeedDrain && stream.write(': heartbeat\n\n'));
  sendHeartbeat();
  const heartbeat = setInterval(sendHeartbeat, JOB_LIMITS.heartbeatMs);
  // An error destroys the stream, and Fastify handles it from there.
  void pipeline(sseFrames(events), stream)
    .catch(() => {})
    .finally(() => clearInterval(heartbeat));
  return reply
    .headers({
      'content-type': 'text/event-stream; charset=utf-8',
      // Proxies must not compress or buffer the stream. The second header is for nginx.
      'cache-control': 'no-cache, no-transform',
      'x-accel-buffering': 'no',
    })
    .send(stream);
}

async function* sseFrames(events: AsyncIterable<JobEvent>): AsyncGenerator<string> {
  for await (const event of events) {
    if ('job' in event) yield `event: ${event.type}\ndata: ${stringifyJson(event.job)}\n\n`;
    else {
      const { type, seq, ...data } = event;
      yield `id: ${seq}\nevent: ${type}\ndata: ${stringifyJson(data)}\n\n`;
    }
  }
}

function disconnectSignal({ raw }: FastifyReply): AbortSignal {
  const controller = new AbortController();
  if (raw.destroyed) controller.abort();
  // `abort()` creates an Error object, so skip it if the response was completed.
  raw.once('close', () => raw.writableEnded || controller.abort());
  return controller.signal;
}
