import type { Job } from './job.ts';
import { ask } from './questions.ts';

type Fetched = { url: string; status: number; headers: [string, string][]; body: string };

const STATUSES_WITHOUT_BODY = [204, 205, 304];

/** The standard `fetch`, carried out by the host. */
export async function fetchFor(job: Job | undefined, ...parts: Parameters<typeof fetch>): Promise<Response> {
  const original = new Request(...parts);
  const { url, method, redirect } = original;
  // A request's own signal stops following the caller's once the request is collected.
  const signal = parts[1]?.signal ?? original.signal;
  const body = original.body ? Buffer.from(await original.arrayBuffer()).toString('base64') : undefined;
  const request = { url, method, headers: [...original.headers], body, redirect };
  signal.throwIfAborted();
  const fetched = (await new Promise<unknown>((resolve, reject) => {
    signal.addEventListener('abort', () => reject(signal.reason as Error));
    ask(job, { type: 'fetch', request }).then(resolve, reject);
  })) as Fetched;
  const content = STATUSES_WITHOUT_BODY.includes(fetched.status) ? null : Buffer.from(fetched.body, 'base64');
  return Object.defineProperties(new Response(content, fetched), {
    url: { value: fetched.url },
    redirected: { value: fetched.url.split('#')[0] !== url.split('#')[0] },
  });
}
