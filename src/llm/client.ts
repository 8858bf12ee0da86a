import { setTimeout as sleep } from 'node:timers/promises';
import type {
  ChatCompletion,
  ChatCompletionCreateParamsNonStreaming as Body,
  ChatCompletionMessageParam,
  ChatCompletionTool,
} from 'openai/resources/chat/completions';
import { Counter } from 'prom-client';
import { Failure } from '../core/errors.ts';
import { type Json, type JsonObject, stringifyJson, tryParseJson } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { Endpoint, EndpointFailure, MODEL_LIMITS } from './endpoint.ts';

export type Message = ChatCompletionMessageParam;

export type ModelSettings = Partial<
  Pick<Body, 'model' | 'temperature' | 'top_p' | 'max_tokens' | 'max_completion_tokens'>
>;

export interface CompletionRequest {
  /** The skill that the tokens are counted under. */
  skill: string;
  messages: Message[];
  settings?: ModelSettings;
  /** Asks for JSON of this shape, where the endpoint can. The answer still has to be checked. */
  schema?: JsonObject;
  signal?: AbortSignal;
  /** The remaining time. A rate-limit wait that is longer than this fails immediately. */
  timeoutMs?: number;
}

export interface Completion {
  text: string;
  /** The model ran out of tokens. */
  truncated: boolean;
}

/** The client for the chat model. Its key stays in this process. */
export class ModelClient {
  /** The environment, for `${VAR}` in a skill's settings. */
  readonly env: NodeJS.ProcessEnv;
  readonly #endpoint: Endpoint;
  readonly #model: string | undefined;
  readonly #tokens: Counter<'skill' | 'type'>;
  /** For each schema, how many of the response formats the endpoint has rejected. */
  readonly #refusedFormats = new WeakMap<JsonObject, number>();
  #inFlight = 0;

  constructor({ env, telemetry }: { env: NodeJS.ProcessEnv; telemetry: Telemetry }) {
    this.env = env;
    this.#endpoint = new Endpoint('SKILLHOST_MODEL', env);
    this.#model = env.SKILLHOST_MODEL || undefined;
    this.#tokens = new Counter({
      name: 'skillhost_model_tokens_total',
      help: 'Tokens that the model read (input) and wrote (output).',
      labelNames: ['skill', 'type'],
      registers: [telemetry.metrics],
    });
  }

  get configured(): boolean {
    return this.#endpoint.url !== undefined && this.#model !== undefined;
  }

  /** Throws `UNAVAILABLE`, `OVERLOADED`, or `EXEC_FAILED` when the model declines. */
  async complete(request: CompletionRequest): Promise<Completion> {
    const { message, finish_reason: reason } = await this.#sendInBestFormat(request);
    if (message.refusal || reason === 'content_filter') {
      const why = message.refusal?.slice(0, 500) || 'its content filter stopped the answer.';
      throw new Failure('EXEC_FAILED', `The model refused: ${why}`);
    }
    return {
      text: typeof message.content === 'string' ? message.content : '',
      truncated: reason === 'length',
    };
  }

  /** The first tool that the model calls, if it calls one. */
  async chooseTool(
    { messages, tools }: { messages: Message[]; tools: ChatCompletionTool[] },
    signal?: AbortSignal,
  ): Promise<{ name: string; arguments: string } | undefined> {
    const { message } = await this.#send({ skill: '', messages, signal }, { tools, tool_choice: 'auto' });
    return message.tool_calls?.find((call) => 'function' in call)?.function;
  }

  /** Servers do not advertise response formats, so a rejected request is retried with a simpler one. */
  async #sendInBestFormat(request: CompletionRequest): Promise<ChatCompletion.Choice> {
    const { schema } = request;
    if (schema?.type !== 'object') return this.#send(request, {});
    const formats: Body['response_format'][] = [
      { type: 'json_schema', json_schema: { name: 'result', schema } },
      { type: 'json_object' },
      undefined,
    ];
    for (let at = this.#refusedFormats.get(schema) ?? 0; ; at++) {
      try {
        const choice = await this.#send(request, { response_format: formats[at] });
        this.#refusedFormats.set(schema, at);
        return choice;
      } catch (error) {
        const refused = error instanceof EndpointFailure && [400, 422, 501].includes(error.status ?? 0);
        if (!refused || at === formats.length - 1) throw error;
      }
    }
  }

  async #send(request: CompletionRequest, extras: Partial<Body>): Promise<ChatCompletion.Choice> {
    const { skill, messages, settings } = request;
    const model = settings?.model ?? this.#model;
    if (!this.#endpoint.url || !model)
      throw new Failure(
        'UNAVAILABLE',
        'No model is set: set SKILLHOST_MODEL_URL and SKILLHOST_MODEL, and SKILLHOST_MODEL_KEY if it needs a key.',
      );
    if (this.#inFlight >= MODEL_LIMITS.inFlight)
      throw new Failure('OVERLOADED', `${MODEL_LIMITS.inFlight} requests are waiting for the model.`);
    // The client cannot write a BigInt, which a schema's bounds may be.
    const body = JSON.parse(stringifyJson({ ...settings, ...extras, model, messages })) as Body;
    this.#inFlight++;
    const completion = await this.#sendWithRateLimitRetries(body, request).finally(() => this.#inFlight--);
    const { choices, usage } = (completion ?? {}) as Partial<ChatCompletion>;
    for (const [type, count] of Object.entries({
      input: usage?.prompt_tokens,
      output: usage?.completion_tokens,
    }))
      if (typeof count === 'number' && count > 0) this.#tokens.inc({ skill, type }, count);
    if (choices?.[0]?.message) return choices[0];
    throw new Failure('UNAVAILABLE', 'What SKILLHOST_MODEL_URL answered is not a chat completion.');
  }

  async #sendWithRateLimitRetries(body: Body, request: CompletionRequest): Promise<ChatCompletion> {
    const { timeoutMs = MODEL_LIMITS.timeoutMs, signal = AbortSignal.timeout(timeoutMs) } = request;
    const deadline = performance.now() + timeoutMs;
    for (let tries = 1; ; tries++) {
      try {
        return await this.#endpoint.request((client) => client.chat.completions.create(body, { signal }));
      } catch (error) {
        if (signal.aborted) throw stopped(signal);
        if (!(error instanceof EndpointFailure) || error.status !== 429) throw error;
        const waitMs = error.retryAfterMs ?? MODEL_LIMITS.rateLimitWaitMs;
        if (tries === MODEL_LIMITS.rateLimitTries || performance.now() + waitMs >= deadline) throw error;
        await sleep(waitMs, undefined, { signal }).catch(() => Promise.reject(stopped(signal)));
      }
    }
  }
}

function stopped({ reason }: AbortSignal): Failure {
  return reason instanceof Failure ? reason : new Failure('TIMEOUT', 'The model did not answer in time.');
}

const NUMBERS = ['temperature', 'top_p', 'max_tokens', 'max_completion_tokens'] as const;

/** The settings that a skill's `config.json` may set. Not the URL, since the key would be sent to it. */
export function settingsOf(config: JsonObject): ModelSettings {
  const settings: ModelSettings = {};
  if (typeof config.model === 'string' && config.model) settings.model = config.model;
  for (const name of NUMBERS) if (typeof config[name] === 'number') settings[name] = config[name];
  return settings;
}

/** The answer without the reasoning that some models put before it. */
export function withoutReasoning(text: string): string {
  const end = text.trimStart().startsWith('<think>') ? text.indexOf('</think>') : -1;
  return (end === -1 ? text : text.slice(end + '</think>'.length)).trim();
}

/** The JSON in a model's answer: bare, in a code fence or amid prose. Broken JSON is never completed. */
export function findJson(answer: string): Json | undefined {
  const text = withoutReasoning(answer);
  const fenced = between(text, text.indexOf('```'), text.lastIndexOf('```')).replace(/^```[a-z]*/i, '');
  const start = text.search(/[[{]/);
  const bracketed = between(text, start, text.lastIndexOf(text[start] === '{' ? '}' : ']') + 1);
  return [text, fenced, bracketed].map(tryParseJson).find((value) => value !== undefined);
}

function between(text: string, start: number, end: number): string {
  return start === -1 ? '' : text.slice(start, end);
}
