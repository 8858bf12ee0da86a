import { relative, resolve } from 'node:path';
import { format } from 'node:util';
import type { Context, Log } from '../../../types/index.d.ts';
import { parseJson, type JsonObject } from '../../core/json.ts';
import type { LogLevel } from '../protocol.ts';
import { send } from './channel.ts';
import { fetchFor } from './fetch.ts';
import type { Job } from './job.ts';
import { ask } from './questions.ts';
import { SkillError } from './skill-error.ts';

/** A handler's `ctx`. What most calls never touch is made on first use. */
export class CallContext implements Context {
  readonly id: string;
  readonly workdir: string;
  readonly namespace: string;
  readonly context: JsonObject;
  readonly deadline: number;
  readonly #job: Job;
  readonly #configText: string;
  #config: JsonObject | undefined;

  constructor(job: Job, configText: string, importMs: number) {
    const { id, context, timeLeftMs } = job.order;
    this.id = id;
    this.workdir = job.workdir;
    this.namespace = `${id}_`;
    this.context = context;
    this.deadline = Math.floor(Date.now() - importMs + (timeLeftMs ?? Infinity));
    this.#job = job;
    this.#configText = configText;
  }

  get config(): JsonObject {
    return (this.#config ??= parseJson(this.#configText) as JsonObject);
  }

  get signal(): AbortSignal {
    return (this.#job.aborter ??= new AbortController()).signal;
  }

  get log(): Log {
    const at =
      (level: LogLevel) =>
      (...values: unknown[]): void =>
        send('log', this.#job.number, { level, text: `${format(...values)}\n` });
    return Object.assign(at('info'), {
      debug: at('debug'),
      info: at('info'),
      warn: at('warn'),
      error: at('error'),
    });
  }

  readonly progress: Context['progress'] = (fraction, message) =>
    send('progress', this.#job.number, { fraction, message });

  readonly keep: Context['keep'] = (path) => {
    const inside = relative(this.workdir, resolve(this.workdir, path));
    if (inside.split('/')[0] === '..')
      throw new SkillError('ctx.keep takes only files in the request folder.', 'PERMISSION_DENIED');
    (this.#job.keep ??= new Set()).add(inside);
  };

  readonly fetch: Context['fetch'] = (...parts) => fetchFor(this.#job, ...parts);

  readonly invoke = <Data>(ref: string, input: object = {}): Promise<Data> =>
    ask(this.#job, { type: 'invoke', ref, input }) as Promise<Data>;

  readonly model: Context['model'] = (messages) =>
    ask(this.#job, { type: 'model', messages }) as Promise<string>;
}
