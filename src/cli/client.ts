import { Command } from 'commander';
import { readSettings } from '../app/settings.ts';
import { storedAdminKey } from '../auth/keys.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import { withSettings } from './options.ts';

export interface ClientFlags {
  url?: string;
  data?: string;
  json?: boolean;
}

/** A command that talks to a running service. */
export function clientCommand(name: string): Command {
  return withSettings(new Command(name), ['data'])
    .option('--url <url>', 'the service (SKILLHOST_URL; default http://127.0.0.1:8080)')
    .option('--json', 'print the answer as JSON');
}

export class Client {
  readonly url: string;
  readonly #key: string | undefined;

  /** The key is `SKILLHOST_ADMIN_KEY`, else `SKILLHOST_API_KEY` if that will do, else the data folder's admin key. */
  constructor(
    flags: ClientFlags,
    access: 'admin' | 'caller' = 'admin',
    env: NodeJS.ProcessEnv = process.env,
  ) {
    this.url = (flags.url ?? (env.SKILLHOST_URL || 'http://127.0.0.1:8080')).replace(/\/+$/, '');
    this.#key =
      env.SKILLHOST_ADMIN_KEY ||
      (access === 'caller' && env.SKILLHOST_API_KEY) ||
      storedAdminKey(readSettings({ data: flags.data }, env).data);
  }

  /** Sends a value as JSON, or a Buffer as it is. An error answer is thrown as its `Failure`. */
  async request<Answer>(
    method: string,
    path: string,
    body?: unknown,
    headers?: Record<string, string>,
  ): Promise<Answer> {
    const response = await this.send(method, path, body, headers);
    const text = await response.text();
    const isJson = response.headers.get('content-type')?.includes('json');
    const answer = (isJson && text ? parseJson(text, Infinity) : {}) as { error?: ErrorBody };
    if (response.ok) return answer as Answer;
    throw answer.error
      ? Failure.fromBody(answer.error)
      : new Failure('UNAVAILABLE', `${this.url} answered ${response.status}.`);
  }

  async send(
    method: string,
    path: string,
    body?: unknown,
    headers?: Record<string, string>,
  ): Promise<Response> {
    const type = Buffer.isBuffer(body) ? 'application/octet-stream' : 'application/json';
    const request = new Request(this.url + path, {
      method,
      headers: {
        ...(this.#key && { authorization: `Bearer ${this.#key}` }),
        ...(body !== undefined && { 'content-type': type }),
        ...headers,
      },
      body: body === undefined || Buffer.isBuffer(body) ? body : stringifyJson(body),
    });
    return fetch(request).catch(() => {
      throw new Failure(
        'UNAVAILABLE',
        `Nothing answers at ${this.url}. Start "skillhost serve", or pass --url.`,
      );
    });
  }
}

/** The items of every page of a list. */
export async function allPages<Item>(
  fetchPage: (cursor?: string) => Promise<{ items: Item[]; next_cursor: string | null }>,
): Promise<Item[]> {
  const all: Item[] = [];
  for (let page = await fetchPage(); ; page = await fetchPage(page.next_cursor)) {
    all.push(...page.items);
    if (!page.next_cursor) return all;
  }
}
