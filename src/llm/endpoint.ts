import type OpenAI from 'openai';
import { Failure, messageOf } from '../core/errors.ts';

/** An error from the endpoint, with what a caller needs to decide whether to retry. */
export class EndpointFailure extends Failure {
  status: number | undefined;
  retryAfterMs: number | undefined;
}

/** An OpenAI-compatible server, reached through the official client. */
export class Endpoint {
  readonly url: string | undefined;
  readonly #key: string | undefined;
  #client: Promise<OpenAI> | undefined;

  /** Reads the variables `<prefix>_URL` and `<prefix>_KEY`. */
  constructor(
    readonly prefix: string,
    env: NodeJS.ProcessEnv,
  ) {
    this.url = env[`${prefix}_URL`] || undefined;
    this.#key = env[`${prefix}_KEY`] || undefined;
  }

  /** Makes one request. Throws an `EndpointFailure`. */
  async request<T>(send: (client: OpenAI) => Promise<T>): Promise<T> {
    // Without a URL, the client would default to OpenAI's service.
    if (!this.url) throw new EndpointFailure('UNAVAILABLE', `No model is set: set ${this.prefix}_URL.`);
    try {
      return await send(await (this.#client ??= this.#connect()));
    } catch (error) {
      throw await this.#explain(error);
    }
  }

  async #connect(): Promise<OpenAI> {
    const { OpenAI } = await import('openai');
    return new OpenAI({
      baseURL: this.url,
      // The client requires a key, but a local server needs none.
      apiKey: this.#key ?? 'none',
      defaultHeaders: this.#key ? {} : { Authorization: null },
      // Left out, these would be read from OPENAI_* variables and sent to another party's server.
      adminAPIKey: null,
      organization: null,
      project: null,
      // Its own retries ignore our deadline, and its waits cannot be cancelled.
      maxRetries: 0,
      logLevel: 'off',
    });
  }

  async #explain(error: unknown): Promise<EndpointFailure> {
    const { APIError } = await import('openai');
    const { status, headers } = (error instanceof APIError ? error : {}) as Partial<Response>;
    // Some servers quote the key that they refuse.
    const detail = this.#key ? messageOf(error).replaceAll(this.#key, '***') : messageOf(error);
    const transient = status === undefined || status === 408 || status >= 500 ? 'network' : undefined;
    const code = status === 429 ? 'OVERLOADED' : 'UNAVAILABLE';
    const waitMs = status === 429 && headers ? retryAfterMs(headers) : undefined;
    const wait = waitMs ? { retry_after: Math.ceil(waitMs / 1000) } : {};
    const failure = new EndpointFailure(code, this.#describe(status), { detail, transient, ...wait });
    failure.status = status;
    failure.retryAfterMs = waitMs;
    return failure;
  }

  #describe(status: number | undefined): string {
    if (status === undefined) return `The model at ${this.prefix}_URL could not be reached.`;
    if (status === 429) return 'The model is over its rate limit.';
    const answered = `The model at ${this.prefix}_URL answered ${status}`;
    if (status === 401 || status === 403) return `${answered}; check ${this.prefix}_KEY.`;
    if (status === 404)
      return `${answered}; check the model's name, and that the URL includes its base path, such as /v1.`;
    return `${answered}; the service's log has the detail.`;
  }
}

function retryAfterMs(headers: Headers): number | undefined {
  const header = headers.get('retry-after') ?? '';
  const readings = [
    parseFloat(headers.get('retry-after-ms') ?? ''),
    parseFloat(header) * 1000,
    Date.parse(header) - Date.now(),
  ];
  const waitMs = readings.find(Number.isFinite);
  return waitMs && Math.max(0, waitMs);
}

export interface Embedder {
  /** The URL and the model. Only vectors with the same name are comparable. */
  name: string;
  /** One request. The vectors come in the order of `texts`. Throws a `Failure`. */
  embed(texts: string[], signal: AbortSignal): Promise<Float32Array[]>;
}

export function createEmbedder(env: NodeJS.ProcessEnv): Embedder | undefined {
  const endpoint = new Endpoint('SKILLHOST_EMBEDDINGS', env);
  if (!endpoint.url) return undefined;
  const model = env.SKILLHOST_EMBEDDINGS_MODEL || 'text-embedding-3-small';
  return {
    name: `${endpoint.url} ${model}`,
    async embed(input, signal) {
      const vectors = await endpoint.request(async (client) => {
        const { data } = await client.embeddings.create(
          { model, input, encoding_format: 'float' },
          { signal },
        );
        return data.toSorted((a, b) => a.index - b.index).map((item) => Float32Array.from(item.embedding));
      });
      if (vectors.length === input.length) return vectors;
      throw new Failure('UNAVAILABLE', `The model gave ${vectors.length} vectors for ${input.length} texts.`);
    },
  };
}

export const MODEL_LIMITS = {
  /** Requests that wait on the endpoint at one time. */
  inFlight: 512,
  /** Tries of one request while the endpoint answers 429. */
  rateLimitTries: 3,
  /** The wait after a 429 that has no `Retry-After`. */
  rateLimitWaitMs: 1000,
  /** For a request that belongs to no call, such as an extraction. */
  timeoutMs: 60_000,
  /** A user's words, in an extraction. */
  extractCharacters: 100_000,
} as const;
