import { setMaxListeners } from 'node:events';
import type OpenAI from 'openai';
import type { Dispatcher } from 'undici';
import { Failure, type FailureOptions, messageOf } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import { objectOf } from '../schema/keywords.ts';
import { shorten } from '../schema/values.ts';

/** An error from the endpoint, with what a caller needs to decide whether to retry. */
export class EndpointFailure extends Failure {
  /** The endpoint's own message, and the parameter that it names. */
  reason = '';
  /** The endpoint rejected the request's form, so a changed request may succeed. */
  isRejection = false;
  /** The error has a code, a type or a parameter, and not only a message. */
  isCoded = false;
  retryAfterMs: number | undefined;
}

const NO_CREDIT = /insufficient_quota|insufficient balance|arrearage|billing_(?:hard_limit|not_active)/i;
/** Qwen also reports its limit of tokens per minute as `insufficient_quota`, with this link. */
const QWEN_RATE_LIMIT = 'error-code#token-limit';
const FILTERED = /content_filter|content_policy|data_?inspection_?failed|content exists risk/i;
const TOO_LONG = /context.(?:length|size|window)|(?:prompt|input) is too long|range of input length/i;

/** An OpenAI-compatible server, reached through the official client. */
export class Endpoint {
  readonly url: string | undefined;
  readonly #env: NodeJS.ProcessEnv;
  #connection: { key: string | undefined; client: Promise<OpenAI> } | undefined;

  /** Reads the variables `<prefix>_URL` and `<prefix>_KEY`, and the standard proxy variables. */
  constructor(
    readonly prefix: string,
    env: NodeJS.ProcessEnv,
  ) {
    this.url = env[`${prefix}_URL`] || undefined;
    this.#env = env;
  }

  /** Makes one request. Throws an `EndpointFailure`. */
  async request<T>(send: (client: OpenAI) => Promise<T>): Promise<T> {
    // Without a URL, the client would default to OpenAI's service.
    if (!this.url) throw new EndpointFailure('UNAVAILABLE', `No model is set: set ${this.prefix}_URL.`);
    if (!URL.canParse(this.url)) throw new EndpointFailure('UNAVAILABLE', `${this.prefix}_URL is not a URL.`);
    // A reload can rotate the key.
    const key = this.#env[`${this.prefix}_KEY`] || undefined;
    if (!this.#connection || this.#connection.key !== key)
      this.#connection = { key, client: this.#connect(new URL(this.url), key) };
    try {
      return await send(await this.#connection.client);
    } catch (error) {
      throw this.#explain(error, key);
    }
  }

  async #connect(url: URL, key: string | undefined): Promise<OpenAI> {
    const [{ OpenAI, APIError }, { fetch }] = await Promise.all([import('openai'), import('undici')]);
    class Client extends OpenAI {
      /** The client discards an error body that has no `error` key, which is how vLLM and FastAPI write theirs. */
      protected override makeStatusError(
        status: number,
        body: object,
        text: string | undefined,
        headers: Headers,
      ) {
        return APIError.generate(status, { error: objectOf(body as Json).error ?? body }, text, headers);
      }
    }
    const isAzure = url.searchParams.has('api-version') || url.hostname.endsWith('.azure.com');
    return new Client({
      // Azure's portal shows the URL of the operation, not the base URL.
      baseURL: url.origin + url.pathname.replace(/\/(?:chat\/completions|embeddings)\/?$/, ''),
      defaultQuery: Object.fromEntries(url.searchParams),
      // The client requires a key, but a local server needs none.
      apiKey: key ?? 'none',
      defaultHeaders: key ? { ...(isAzure && { 'api-key': key }) } : { Authorization: null },
      // Left out, these would be read from OPENAI_* variables and sent to another party's server.
      adminAPIKey: null,
      organization: null,
      project: null,
      // Its own retries and timeout ignore our deadline, and its waits cannot be cancelled.
      maxRetries: 0,
      timeout: 2 ** 31 - 1,
      fetch: fetch as unknown as typeof globalThis.fetch,
      fetchOptions: { dispatcher: await createDispatcher(this.#env) },
      logLevel: 'off',
    });
  }

  #explain(error: unknown, key: string | undefined): EndpointFailure {
    const { status, headers, error: body } = error as { status?: number; headers?: Headers; error?: Json };
    const { code, type, param } = objectOf(body);
    // Some servers quote the key that they refuse.
    const redact = (text: string): string => (key ? text.replaceAll(key, '***') : text);
    const message = redact(messagesOf(error).join(': '));
    const codes = [code, type, param].filter((field) => typeof field === 'string');
    const reason = [message, ...codes].join(' ');
    const waitMs = status === 429 && headers ? retryAfterMs(headers) : undefined;
    const cause = shorten(message, MODEL_LIMITS.errorChars);
    const fail = (errorCode: string, text: string, options?: FailureOptions): EndpointFailure =>
      Object.assign(new EndpointFailure(errorCode, text, { detail: message, ...options }), {
        reason,
        isCoded: codes.length > 0,
        retryAfterMs: waitMs,
      });
    const model = `The model at ${this.prefix}_URL`;

    if (status === 402 || (NO_CREDIT.test(reason) && !reason.includes(QWEN_RATE_LIMIT)))
      return fail('UNAVAILABLE', `${model} has no quota or credit left: ${cause}`);
    if (status === 429)
      return fail(
        'OVERLOADED',
        'The model is over its rate limit.',
        waitMs ? { retry_after: Math.ceil(waitMs / 1000) } : {},
      );
    if (status === 401 || status === 403)
      return fail('UNAVAILABLE', `${model} answered ${status}; check ${this.prefix}_KEY.`);
    if (FILTERED.test(reason)) return fail('EXEC_FAILED', `The model refused: ${cause}`);
    if (status === 413 || TOO_LONG.test(reason))
      return fail('TOO_LARGE', `The input is too long for the model: ${cause}`);
    if (status === 404)
      return fail(
        'UNAVAILABLE',
        `${model} answered ${cause} (check the model's name, and that the URL includes its base path, such as /v1).`,
      );
    // A connection error names hosts of the operator's network, so it goes only to the log.
    if (status === undefined && body === undefined)
      return fail('UNAVAILABLE', `${model} could not be reached, or broke off its answer.`, {
        transient: 'network',
      });
    const isTransient = status === undefined || status === 408 || (status >= 500 && status !== 501);
    const failure = fail(
      'UNAVAILABLE',
      `${model} answered ${cause}`,
      isTransient ? { transient: 'network' } : {},
    );
    failure.isRejection = status === 400 || status === 422 || status === 501;
    return failure;
  }
}

async function createDispatcher(env: NodeJS.ProcessEnv): Promise<Dispatcher> {
  const { Agent, EnvHttpProxyAgent } = await import('undici');
  const proxy = {
    httpProxy: env.http_proxy ?? env.HTTP_PROXY ?? '',
    httpsProxy: env.https_proxy ?? env.HTTPS_PROXY ?? '',
    noProxy: env.no_proxy ?? env.NO_PROXY ?? 'localhost,127.0.0.1,[::1]',
    // Proxies usually allow CONNECT only to port 443.
    proxyTunnel: false,
  };
  const agent = proxy.httpProxy || proxy.httpsProxy ? new EnvHttpProxyAgent(proxy) : new Agent();
  // undici gives up after 300 s of silence by default. Only the call's deadline may end a request.
  return agent.compose(
    (dispatch) => (options, handler) => dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler),
  );
}

/** The messages of an error and its causes. */
function messagesOf(error: unknown): string[] {
  return [messageOf(error), ...(error instanceof Error && error.cause ? messagesOf(error.cause) : [])];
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
  /** The vectors come in the order of `texts`. Throws a `Failure`. */
  embed(texts: string[], signal: AbortSignal): Promise<Float32Array[]>;
}

export function createEmbedder(env: NodeJS.ProcessEnv): Embedder | undefined {
  const endpoint = new Endpoint('SKILLHOST_EMBEDDINGS', env);
  if (!endpoint.url) return undefined;
  const model = env.SKILLHOST_EMBEDDINGS_MODEL || 'text-embedding-3-small';
  /** Endpoints do not advertise how many texts they take, so a rejected batch is halved and the size remembered. */
  let batchSize = Infinity;

  async function embedBatch(input: string[], signal: AbortSignal): Promise<Float32Array[]> {
    const vectors = await endpoint.request(async (client) => {
      const { data } = await client.embeddings.create({ model, input, encoding_format: 'float' }, { signal });
      return data.toSorted((a, b) => a.index - b.index).map((item) => Float32Array.from(item.embedding));
    });
    if (vectors.length === input.length) return vectors;
    throw new Failure('UNAVAILABLE', `The model gave ${vectors.length} vectors for ${input.length} texts.`);
  }

  return {
    name: `${endpoint.url} ${model}`,
    async embed(texts, signal) {
      const vectors: Float32Array[] = [];
      let size = batchSize;
      setMaxListeners(0, signal);
      while (vectors.length < texts.length) {
        const batch = texts.slice(vectors.length, vectors.length + size);
        try {
          vectors.push(...(await embedBatch(batch, signal)));
        } catch (error) {
          const mayBeTooMany =
            error instanceof EndpointFailure && (error.isRejection || error.code === 'TOO_LARGE');
          if (!mayBeTooMany || batch.length === 1) throw error;
          size = Math.ceil(batch.length / 2);
        }
      }
      batchSize = Math.min(batchSize, size);
      return vectors;
    },
  };
}

export const MODEL_LIMITS = {
  /** One caller's requests that wait on the endpoint at one time. All callers share twice that. */
  inFlight: 512,
  /** Tries of one request while the endpoint answers 429. */
  rateLimitTries: 3,
  /** The wait after a 429 that has no `Retry-After`. */
  rateLimitWaitMs: 1000,
  /** Requests sent for one answer while the endpoint rejects their settings or response format. */
  adaptedTries: 12,
  /** Distinct sets of settings whose accepted form is remembered. */
  adaptedSettings: 1000,
  /** The part of an endpoint's error message that the caller sees. */
  errorChars: 500,
  /** For a request that belongs to no call, such as an extraction. */
  timeoutMs: 60_000,
  /** A user's words, in an extraction. */
  extractCharacters: 100_000,
} as const;
