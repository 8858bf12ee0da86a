import { relative, resolve } from 'node:path';
import { format } from 'node:util';
import type { Context, Log } from '../../../types/index.d.ts';
import { parseJson, type JsonObject } from '../../core/json.ts';
import type { LogLevel } from '../protocol.ts';
import { requestHost, send, type RunningTask } from './channel.ts';
import { SkillError } from './skill-error.ts';

/** A handler's `ctx`. Members that most calls do not use are created lazily. */
export class CallContext implements Context {
  readonly id: string;
  readonly workdir: string;
  readonly namespace: string;
  readonly context: JsonObject;
  readonly deadline: number;
  readonly #task: RunningTask;
  readonly #configText: string;
  #config: JsonObject | undefined;

  constructor(task: RunningTask, configText: string, importMs: number) {
    const { id, context, timeLeftMs } = task.frame;
    this.id = id;
    this.workdir = task.workdir;
    this.namespace = `${id}_`;
    this.context = context;
    this.deadline = Math.floor(Date.now() - importMs + (timeLeftMs ?? Infinity));
    this.#task = task;
    this.#configText = configText;
  }

  get config(): JsonObject {
    return (this.#config ??= parseJson(this.#configText) as JsonObject);
  }

  get secrets(): Context['secrets'] {
    return this.#task.frame.secrets ?? {};
  }

  get signal(): AbortSignal {
    return (this.#task.abortController ??= new AbortController()).signal;
  }

  get log(): Log {
    const logAt =
      (level: LogLevel) =>
      (...values: unknown[]): void =>
        send('log', this.#task.number, { level, text: `${format(...values)}\n` });
    return Object.assign(logAt('info'), {
      debug: logAt('debug'),
      info: logAt('info'),
      warn: logAt('warn'),
      error: logAt('error'),
    });
  }

  readonly progress: Context['progress'] = (fraction, message) =>
    send('progress', this.#task.number, { fraction, message });

  readonly keep: Context['keep'] = (path) => {
    const relativePath = relative(this.workdir, resolve(this.workdir, path));
    if (relativePath.split('/')[0] === '..')
      throw new SkillError('ctx.keep accepts only files in the request folder.', 'PERMISSION_DENIED');
    (this.#task.keep ??= new Set()).add(relativePath);
  };

  readonly fetch: Context['fetch'] = (...args) => fetchFor(this.#task, ...args);

  readonly invoke = <Data>(ref: string, input: object | string = {}): Promise<Data> =>
    requestHost(this.#task, { type: 'invoke', ref, input }) as Promise<Data>;

  readonly model: Context['model'] = (messages) =>
    requestHost(this.#task, { type: 'model', messages }) as Promise<string>;
}

type Fetched = { url: string; status: number; headers: [string, string][]; body: string };

const STATUSES_WITHOUT_BODY = [204, 205, 304];

/** The standard `fetch`, performed by the host. */
export async function fetchFor(
  task: RunningTask | undefined,
  ...args: Parameters<typeof fetch>
): Promise<Response> {
  const original = new Request(...args);
  const { url, method, redirect } = original;
  // A Request's own signal stops following the caller's signal once the Request is garbage-collected.
  const signal = args[1]?.signal ?? original.signal;
  const body = original.body ? Buffer.from(await original.arrayBuffer()).toString('base64') : undefined;
  const request = { url, method, headers: [...original.headers], body, redirect };
  signal.throwIfAborted();
  const fetched = (await new Promise<unknown>((resolve, reject) => {
    signal.addEventListener('abort', () => reject(signal.reason as Error));
    requestHost(task, { type: 'fetch', request }).then(resolve, reject);
  })) as Fetched;
  const content = STATUSES_WITHOUT_BODY.includes(fetched.status) ? null : Buffer.from(fetched.body, 'base64');
  return Object.defineProperties(new Response(content, fetched), {
    url: { value: fetched.url },
    redirected: { value: fetched.url.split('#')[0] !== url.split('#')[0] },
  });
}
