import { createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallEvent } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import type { Succeeded } from '../core/outcome.ts';
import type { FinishedJob } from '../jobs/job.ts';
import type { Client } from './client.ts';
import { ProgressBar } from './progress.ts';

/** A stream that breaks is taken up again, for as long as a restart of the service may take. */
const RECONNECT = { pauseMs: 500, tries: 120 };

export function jobPath(id: string): string {
  return `/v1/invocations/${encodeURIComponent(id)}`;
}

/** Shows a job's progress and log until it has finished. */
export async function followJob(client: Client, id: string): Promise<FinishedJob> {
  const { EventSourceParserStream } = await import('eventsource-parser/stream');
  // This reports a wrong id, key or address at once.
  await client.request('GET', jobPath(id));
  const bar = new ProgressBar();
  let lastId = '0';

  async function read(): Promise<FinishedJob | undefined> {
    const { ok, body } = await client.send('GET', `${jobPath(id)}/events`, undefined, {
      'last-event-id': lastId,
    });
    if (!ok || !body) return void (await body?.cancel());
    const messages = body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
    for await (const { id: seq, event: type, data } of messages) {
      triesLeft = RECONNECT.tries;
      lastId = seq ?? lastId;
      if (type === 'result') return parseJson(data, Infinity) as unknown as FinishedJob;
      if (type !== 'status') bar.show({ ...JSON.parse(data), type } as CallEvent);
    }
  }

  let triesLeft = RECONNECT.tries;
  try {
    for (; triesLeft > 0; triesLeft--, await sleep(RECONNECT.pauseMs)) {
      const job = await read().catch(() => undefined);
      if (job) return job;
    }
    throw new Failure(
      'UNAVAILABLE',
      `Lost touch with ${client.url}. Go on with "skillhost job follow ${id}".`,
    );
  } finally {
    bar.end();
  }
}

export async function saveJobFiles(
  client: Client,
  { id, files = [] }: Succeeded,
  folder: string,
): Promise<void> {
  for (const path of new Set(files.map((file) => file.path))) {
    const response = await client.send('GET', `${jobPath(id)}/files/${encodeURIComponent(path)}`);
    if (!response.ok || !response.body) throw new Failure('NOT_FOUND', `${path} could not be downloaded.`);
    // Rooted first, so that no path that the server names can lead out of the folder.
    const file = join(folder, join('/', path));
    await mkdir(dirname(file), { recursive: true });
    await pipeline(response.body, createWriteStream(file));
  }
}
