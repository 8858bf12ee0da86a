import { posix } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Type } from '@sinclair/typebox';
import { create as contentDisposition } from 'content-disposition';
import type { FastifyReply } from 'fastify';
import { Failure } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import type { Journal } from '../../history/journal.ts';
import type { OutputFiles } from '../../invoke/output-file-store.ts';
import type { JobEvent } from '../../jobs/job.ts';
import { JOB_LIMITS } from '../../jobs/limits.ts';
import type { JobService } from '../../jobs/service.ts';
import type { App } from '../request.ts';

export interface InvocationParts {
  dispatcher: JobService;
  keptFiles: OutputFiles;
  journal: Journal;
}

const config = { access: 'caller' } as const;
const tags = ['invocations'];
const params = Type.Object({ id: Type.String() });

const Invocation = Type.Object(
  {
    id: Type.String(),
    skill: Type.String(),
    version: Type.String(),
    status: Type.String({ enum: ['queued', 'running', 'succeeded', 'failed', 'cancelled'] }),
    created_at: Type.String({ format: 'date-time' }),
    started_at: Type.Optional(Type.String({ format: 'date-time' })),
    finished_at: Type.Optional(Type.String({ format: 'date-time' })),
    progress: Type.Optional(Type.Object({ fraction: Type.Number(), message: Type.Optional(Type.String()) })),
  },
  { description: 'The job. Once it has finished, it also has every field of a result' },
);

const get = {
  tags,
  summary: "A job's status, and its result once it has one",
  params,
  querystring: Type.Object({
    wait: Type.Optional(
      Type.String({
        pattern: '^\\d{1,9}(\\.\\d+)?(ms|s)?$',
        description: `Seconds to wait for it to finish; more than ${JOB_LIMITS.longestWaitMs / 1000} count as that`,
      }),
    ),
  }),
  response: { 200: Invocation },
};

const cancel = { tags, summary: 'Cancel a job', params, response: { 200: Invocation } };

const events = {
  tags,
  summary: "Follow a job's progress and log",
  description: 'Server-sent events: `status`, `progress`, `log`, and last `result`. Honours `Last-Event-ID`.',
  params,
  produces: ['text/event-stream'],
  response: { 200: Type.String({ description: 'The stream' }) },
};

const download = {
  tags,
  summary: 'Download a file that a call kept',
  params: Type.Object({ id: Type.String(), '*': Type.String({ description: "The file's path" }) }),
  produces: ['application/octet-stream'],
  response: { 200: Type.String({ format: 'binary', description: 'The file, as an attachment' }) },
};

export function invocationRoutes(app: App, { dispatcher, keptFiles, journal }: InvocationParts): void {
  app.get('/v1/invocations/:id', { config, schema: get }, ({ params, query, caller }, reply) => {
    const { wait = '0' } = query;
    const waitMs = parseFloat(wait) * (wait.endsWith('ms') ? 1 : 1000);
    reply.header('cache-control', 'no-store');
    const signal = waitMs > 0 ? untilClosed(reply) : undefined;
    return dispatcher.get(params.id, caller, { waitMs, signal }).catch(async (thrown: unknown) => {
      // A synchronous call that failed is no job, but the journal has it.
      const failed = Failure.from(thrown).code === 'NOT_FOUND' && (await journal.find(params.id, caller));
      if (!failed) throw thrown;
      return failed;
    });
  });

  app.delete('/v1/invocations/:id', { config, schema: cancel }, ({ params, caller }) =>
    dispatcher.cancel(params.id, caller),
  );

  const streaming = { config, schema: events, exposeHeadRoute: false };
  app.get('/v1/invocations/:id/events', streaming, async ({ params, headers, caller }, reply) => {
    const after = Number(/^\d{1,15}$/.exec(String(headers['last-event-id'])) ?? 0);
    return sendJobEvents(
      reply,
      await dispatcher.follow(params.id, caller, { after, signal: untilClosed(reply) }),
    );
  });

  app.get('/v1/invocations/:id/files/*', { config, schema: download }, async ({ params, caller }, reply) => {
    const { path, size, sha256, parts } = await keptFiles.open(params.id, params['*'], caller);
    return reply
      .headers({
        // A skill wrote it, so a browser must never take it for a page or script of this origin.
        'content-type': 'application/octet-stream',
        'content-disposition': contentDisposition(posix.basename(path)),
        'x-content-type-options': 'nosniff',
        'content-security-policy': "sandbox; default-src 'none'",
        'cache-control': 'private, no-store',
        'content-length': size,
        etag: `"${sha256}"`,
      })
      .send(Readable.from(parts, { objectMode: false }));
  });
}

function untilClosed({ raw }: FastifyReply): AbortSignal {
  const controller = new AbortController();
  if (raw.destroyed) controller.abort();
  // Aborting builds an error, which a finished answer has no use for.
  raw.once('close', () => raw.writableEnded || controller.abort());
  return controller.signal;
}

/** Answers with server-sent events. It reads the next only as fast as the client takes them. */
export function sendJobEvents(reply: FastifyReply, events: AsyncIterable<JobEvent>): FastifyReply {
  const stream = new PassThrough();
  // A comment keeps a proxy from closing a quiet connection. The first one also sends the headers.
  const beat = (): void =>
    void (stream.writable && !stream.writableNeedDrain && stream.write(': heartbeat\n\n'));
  beat();
  const heartbeat = setInterval(beat, JOB_LIMITS.heartbeatMs);
  // A failure destroys the stream, which is how Fastify learns of it.
  void pipeline(frames(events), stream)
    .catch(() => {})
    .finally(() => clearInterval(heartbeat));
  return reply
    .headers({
      'content-type': 'text/event-stream; charset=utf-8',
      // Neither compressed nor buffered on the way: nginx reads the second header.
      'cache-control': 'no-cache, no-transform',
      'x-accel-buffering': 'no',
    })
    .send(stream);
}

async function* frames(events: AsyncIterable<JobEvent>): AsyncGenerator<string> {
  for await (const event of events) {
    if ('job' in event) yield `event: ${event.type}\ndata: ${stringifyJson(event.job)}\n\n`;
    else {
      const { type, seq, ...data } = event;
      yield `id: ${seq}\nevent: ${type}\ndata: ${stringifyJson(data)}\n\n`;
    }
  }
}
