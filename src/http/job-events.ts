import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { FastifyReply } from 'fastify';
import { stringifyJson } from '../core/json.ts';
import type { JobEvent } from '../jobs/job.ts';
import { JOB_LIMITS } from '../jobs/limits.ts';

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
