import { randomUUID } from 'node:crypto';
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { expect } from 'vitest';
import { parseJson } from '../../src/core/json.ts';
import { codeSkill, tempFolder } from '../support/files.ts';
import type { clientOf } from '../support/service.ts';

export type Api = ReturnType<typeof clientOf> & { url: string };
type Headers = Record<string, string>;

/** Skills that record each start in a file, and then wait until the test opens their gate. */
export class Gates {
  readonly #folder = tempFolder();

  constructor() {
    chmodSync(this.#folder, 0o777);
  }

  skill(id: string, manifest = '', says = 'first') {
    const code = `
      import { appendFileSync, existsSync } from 'node:fs';
      import { setTimeout } from 'node:timers/promises';
      const folder = ${JSON.stringify(this.#folder)};
      export async function run({ gate, note, keep }, ctx) {
        ctx.progress(0.5, 'waiting ' + (note ?? ''));
        console.log('began', note ?? '');
        appendFileSync(folder + '/' + gate + '.starts', '.');
        while (!existsSync(folder + '/' + gate + '.open')) await setTimeout(10);
        ctx.progress(1, 'through');
        if (keep) appendFileSync(ctx.workdir + '/' + keep, 'kept'), await ctx.keep(keep);
        return { says: '${says}', note };
      }`;
    const timeout = manifest.includes('timeout') ? '' : 'timeout: 120s\n';
    return codeSkill(
      id,
      code,
      `${timeout}permissions: {write: [${JSON.stringify(this.#folder)}]}\n${manifest}`,
    );
  }

  /** A closed gate. Pass its `input` to one of the skills. */
  gate(note?: string) {
    const name = randomUUID();
    const file = join(this.#folder, name);
    const starts = () => (existsSync(`${file}.starts`) ? readFileSync(`${file}.starts`).length : 0);
    const gate = {
      input: { gate: name, note },
      starts,
      reached: (times = 1) => expect.poll(starts, { timeout: 50_000 }).toBeGreaterThanOrEqual(times),
      open: () => (writeFileSync(`${file}.open`, ''), gate),
    };
    return gate;
  }
}

export const ASYNC = { prefer: 'respond-async' };

/** The accepted job's id. */
export async function submit(api: Api, ref: string, input: unknown, headers?: Headers): Promise<string> {
  const job = await api.invoke(ref, input, { ...ASYNC, ...headers });
  expect(job).toHaveProperty('status');
  return job.id;
}

export async function jobOf(api: Api, id: string, waitSeconds = 0) {
  return (await api.request('GET', `/v1/invocations/${id}?wait=${waitSeconds}`)).body;
}

export const resultOf = (api: Api, id: string) => jobOf(api, id, 50);

/** Resolves once the stream is open. `ended` then resolves to all its events. */
export async function follow(api: Api, id: string, headers?: Headers) {
  const response = await fetch(`${api.url}/v1/invocations/${id}/events`, { headers });
  const events: { id?: string; event?: string; data: any }[] = [];
  const ended = (async () => {
    const messages = response
      .body!.pipeThrough(new TextDecoderStream())
      .pipeThrough(new EventSourceParserStream());
    for await (const { id, event, data } of messages) events.push({ id, event, data: parseJson(data) });
    return events;
  })();
  return { headers: response.headers, events, ended };
}
