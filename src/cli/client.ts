import { Command } from 'commander';
import { readSettings } from '../app/settings.ts';
import { keysIn, storedAdminKey } from '../auth/keys.ts';
import { withFileVariables } from '../auth/variables.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import { withSettings } from './options.ts';

export interface ClientFlags {
  url?: string;
  data?: string;
  json?: boolean;
}

/** Creates a command that sends requests to a running service. */
export function clientCommand(name: string): Command {
  return withSettings(new Command(name), ['data'])
    .option('--url <url>', 'URL of the service (SKILLHOST_URL; default http://127.0.0.1:8080)')
    .option('--json', 'print the response as JSON');
}

export class Client {
  readonly url: string;
  readonly #key: string | undefined;

  /**
   * Uses the first available key: `SKILLHOST_KEY`, `SKILLHOST_ADMIN_KEY`, `SKILLHOST_API_KEY` (for caller access
   * only), then the admin key in the data folder.
   */
  constructor(
    flags: ClientFlags,
    access: 'admin' | 'caller' = 'admin',
    env: NodeJS.ProcessEnv = withFileVariables(process.env),
  ) {
    this.url = (flags.url ?? (env.SKILLHOST_URL || 'http://127.0.0.1:8080')).replace(/\/+$/, '');
    this.#key =
      env.SKILLHOST_KEY ||
      keysIn(env, 'SKILLHOST_ADMIN_KEY')[0] ||
      (access === 'caller' && keysIn(env, 'SKILLHOST_API_KEY')[0]) ||
      storedAdminKey(readSettings({ data: flags.data }, env).data);
  }

  /** Sends a Buffer unchanged, and any other body as JSON. Throws a `Failure` for an error response. */
  async request<Result>(
    method: string,
    path: string,
    body?: unknown,
    headers?: Record<string, string>,
  ): Promise<Result> {
    const response = await this.send(method, path, body, headers);
    const text = await response.text();
    const isJson = response.headers.get('content-type')?.includes('json');
    const parsed = (isJson && text ? parseJson(text, Infinity) : {}) as { error?: ErrorBody };
    if (response.ok) return parsed as Result;
    throw parsed.error
      ? Failure.fromBody(parsed.error)
      : new Failure('UNAVAILABLE', `${this.url} responded with status ${response.status}.`);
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
        `Cannot connect to ${this.url}. Start "skillhost serve", or pass --url.`,
      );
    });
  }
}

/** A query string of the fields that are set. */
export function queryOf(fields: Record<string, string | undefined>): string {
  const entries = Object.entries(fields).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return new URLSearchParams(entries).toString();
}

/** Fetches every page of a list and returns all items. */
export async function allPages<Item>(
  fetchPage: (cursor?: string) => Promise<{ items: Item[]; next_cursor: string | null }>,
): Promise<Item[]> {
  const all: Item[] = [];
  for (let page = await fetchPage(); ; page = await fetchPage(page.next_cursor)) {
    all.push(...page.items);
    if (!page.next_cursor) return all;
  }
}
