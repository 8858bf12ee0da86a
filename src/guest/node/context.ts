import { relative, resolve } from 'node:path';
import { format } from 'node:util';
import type { Context, Log } from '../../../types/index.d.ts';
import { parseJson, type JsonObject } from '../../core/json.ts';
import type { LogLevel } from '../protocol.ts';
import { requestHost, running, send, type RunningTask } from './channel.ts';
import { fetchFor } from './fetch.ts';
import type { RequestFolders } from './folders.ts';
import { SkillError } from './skill-error.ts';

/** A handler's `ctx`. Members that most calls do not use are created lazily. */
export class CallContext implements Context {
  readonly id: string;
  declare readonly workdir: string;
  readonly namespace: string;
  readonly idempotencyKey: string;
  readonly context: JsonObject;
  readonly deadline: number;
  readonly #task: RunningTask;
  readonly #configText: string;
  readonly #folders: RequestFolders;
  #config: JsonObject | undefined;
  #workdir: string | undefined;

  /** An own property, so that `{...ctx}` has it. */
  static readonly #workdirProperty: PropertyDescriptor = {
    enumerable: true,
    get(this: CallContext): string {
      return (this.#workdir ??= this.#folders.expose(this.#task, running.has(this.#task.number)));
    },
  };

  constructor(task: RunningTask, folders: RequestFolders, configText: string, importMs: number) {
    const { id, context, timeLeftMs } = task.frame;
    this.id = id;
    Object.defineProperty(this, 'workdir', CallContext.#workdirProperty);
    this.namespace = `${id}_`;
    this.idempotencyKey = task.frame.idempotencyKey ?? id;
    this.context = context;
    this.deadline = Math.floor(Date.now() - importMs + (timeLeftMs ?? Infinity));
    this.#task = task;
    this.#folders = folders;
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
