import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type OpenAI from 'openai';
import type {
  ChatCompletion,
  ChatCompletionCreateParams as Body,
  ChatCompletionMessageParam,
  ChatCompletionTool,
} from 'openai/resources/chat/completions';
import { Counter } from 'prom-client';
import { Failure } from '../core/errors.ts';
import { Shares } from '../core/fair-share.ts';
import { type Json, type JsonObject, stringifyJson, tryParseJson } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { listOf, objectOf } from '../schema/keywords.ts';
import { shorten } from '../schema/values.ts';
import { Endpoint, EndpointFailure, MODEL_LIMITS } from './endpoint.ts';
import { adaptSettings, mayRejectFormat } from './settings.ts';
import { portableSchema } from './tool-schemas.ts';

export type Message = ChatCompletionMessageParam;

export interface CompletionRequest {
  /** The skill that the tokens are counted under. */
  skill: string;
  /** The caller whose share of the model's capacity it uses. Requests without one have a share together. */
  owner?: string;
  messages: Message[];
  /** Request fields, such as `model` and `temperature`. */
  settings?: JsonObject;
  /** Asks for JSON of this shape, where the endpoint can. The answer still has to be checked. */
  schema?: JsonObject;
  signal?: AbortSignal;
  /** The remaining time. A rate-limit wait that is longer than this fails immediately. */
  timeoutMs?: number;
}

export interface Completion {
  /** The answer, without the model's reasoning. */
  text: string;
  /** The model ran out of tokens. */
  truncated: boolean;
}

/** Values of `finish_reason`, across providers. Any other value means that the server broke off the answer. */
const FINISHED = /^(?:stop|stop_sequence|end_turn|eos|eos_token)$/i;
const TRUNCATED = /^(?:length|model_length|max_tokens|repetition)$/i;
const FILTERED = /^(?:content_filter|refusal|sensitive|safety)/i;

/** The client for the chat model. Its key stays in this process. */
export class ModelClient {
  /** The environment, for `${VAR}` in a skill's settings. */
  readonly env: NodeJS.ProcessEnv;
  readonly #endpoint: Endpoint;
  readonly #model: string | undefined;
  readonly #tokens: Counter<'skill' | 'type'>;
  /** For each schema, how many of the response formats the endpoint has rejected. */
  readonly #refusedFormats = new WeakMap<JsonObject, number>();
  /** Maps the settings that a skill asks for to the form that the endpoint accepted. */
  readonly #acceptedSettings = new LRUCache<string, JsonObject>({ max: MODEL_LIMITS.adaptedSettings });
  readonly #log: Telemetry['log'];
  readonly #inFlight = new Shares(MODEL_LIMITS.inFlight);

  constructor({ env, telemetry }: { env: NodeJS.ProcessEnv; telemetry: Telemetry }) {
    this.env = env;
    this.#log = telemetry.log;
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

  /** Throws `UNAVAILABLE`, `OVERLOADED`, `TOO_LARGE`, or `EXEC_FAILED` when the model declines. */
  async complete(request: CompletionRequest): Promise<Completion> {
    // Some servers omit `finish_reason`. An explicit null means that generation did not finish.
    const { message, finish_reason: reason = 'stop' } = await this.#sendAdapted(request);
    const parts = listOf(message.content).map((part) =>
      typeof part === 'string' ? { type: 'text', text: part } : objectOf(part),
    );
    const refusal = message.refusal || parts.find(({ type }) => type === 'refusal')?.refusal;
    if (refusal || FILTERED.test(reason)) {
      const why = typeof refusal === 'string' ? refusal : 'its content filter stopped the answer.';
      throw new Failure('EXEC_FAILED', `The model refused: ${shorten(why, MODEL_LIMITS.errorChars)}`);
    }
    const truncated = TRUNCATED.test(reason);
    if (!truncated && !FINISHED.test(reason))
      throw new Failure(
        'UNAVAILABLE',
        `The model broke off its answer (finish_reason: ${shorten(String(reason), 100)}).`,
        {
          transient: 'network',
          action: 'retry_later',
        },
      );
    const texts = parts.map(({ type, text }) =>
      (type === 'text' || type === 'output_text') && typeof text === 'string' ? text : '',
    );
    return { text: withoutReasoning(texts.join('')), truncated };
  }

  /** The first tool that the model calls, if it calls one. */
  async chooseTool(
    { messages, tools }: { messages: Message[]; tools: ChatCompletionTool[] },
    signal?: AbortSignal,
  ): Promise<{ name: string; arguments: string } | undefined> {
    const { message } = await this.#sendAdapted(
      { skill: '', messages, signal },
      { tools, tool_choice: 'auto' },
    );
    return message.tool_calls?.find((call) => 'function' in call)?.function;
  }

  /** Servers do not advertise what they support, so a rejected request is changed as its error asks and sent again. */
  async #sendAdapted(request: CompletionRequest, extras?: Partial<Body>): Promise<ChatCompletion.Choice> {
    const { skill, schema } = request;
    const model = request.settings?.model ?? this.#model;
    if (!this.#endpoint.url || !model)
      throw new Failure(
        'UNAVAILABLE',
        'No model is set: set SKILLHOST_MODEL_URL and SKILLHOST_MODEL, and SKILLHOST_MODEL_KEY if it needs a key.',
      );
    const asked: JsonObject = { ...request.settings, model };
    const key = stringifyJson(asked);
    const formats = responseFormatsFor(schema);
    let settings = this.#acceptedSettings.get(key) ?? asked;
    let refusedFormats = (schema && this.#refusedFormats.get(schema)) ?? 0;
    for (let tries = 1; ; tries++) {
      try {
        const choice = await this.#send(request, { ...settings, ...formats[refusedFormats], ...extras });
        this.#acceptedSettings.set(key, settings);
        if (schema) this.#refusedFormats.set(schema, refusedFormats);
        return choice;
      } catch (error) {
        if (!(error instanceof EndpointFailure && error.isRejection) || tries === MODEL_LIMITS.adaptedTries)
          throw error;
        const adapted = adaptSettings(settings, error);
        if (adapted) settings = adapted;
        else if (refusedFormats < formats.length && mayRejectFormat(settings, error)) refusedFormats++;
        else throw error;
        this.#log.warn(
          { skill, detail: error.detail },
          'the model rejected a request; sending it in another form',
        );
      }
    }
  }

  async #send(request: CompletionRequest, fields: object): Promise<ChatCompletion.Choice> {
    const { skill, owner = '', messages } = request;
    if (!this.#inFlight.admits(owner))
      throw new Failure('OVERLOADED', `${this.#inFlight.total} requests are waiting for the model.`);
    // The client cannot write a BigInt, which a schema's bounds may be.
    const body = JSON.parse(stringifyJson({ ...fields, messages })) as Body;
    this.#inFlight.add(owner, 1);
    const completion = await this.#sendWithRateLimitRetries(body, request).finally(() =>
      this.#inFlight.add(owner, -1),
    );
    const { choices, usage } = completion as Partial<ChatCompletion>;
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
    // The client leaves a listener on the signal for each request, and one call can make many.
    setMaxListeners(0, signal);
    const deadline = performance.now() + timeoutMs;
    for (let tries = 1; ; tries++) {
      try {
        return await this.#endpoint.request((client) => createCompletion(client, body, signal));
      } catch (error) {
        if (signal.aborted) throw stopped(signal);
        if (!(error instanceof EndpointFailure) || error.code !== 'OVERLOADED') throw error;
        const waitMs = error.retryAfterMs ?? MODEL_LIMITS.rateLimitWaitMs;
        if (tries === MODEL_LIMITS.rateLimitTries || performance.now() + waitMs >= deadline) throw error;
        await sleep(waitMs, undefined, { signal }).catch(() => Promise.reject(stopped(signal)));
      }
    }
  }
}

/** The ways to ask for JSON, best first. */
function responseFormatsFor(schema: JsonObject | undefined): Pick<Body, 'response_format'>[] {
  if (schema?.type !== 'object') return [];
  return [
    {
      response_format: {
        type: 'json_schema',
        json_schema: { name: 'result', schema: portableSchema(schema) },
      },
    },
    { response_format: { type: 'json_object' } },
  ];
}

async function createCompletion(client: OpenAI, body: Body, signal: AbortSignal): Promise<ChatCompletion> {
  if (body.stream) return client.chat.completions.stream(body, { signal }).finalChatCompletion();
  const completion = await client.chat.completions.create(body, { signal });
  // A gateway that has already sent the status 200 reports a later failure in the body.
  const fields = objectOf(completion as unknown as Json);
  if (fields.error) throw Object.assign(new Error(stringifyJson(fields.error)), { error: fields.error });
  return fields as unknown as ChatCompletion;
}

function stopped({ reason }: AbortSignal): Failure {
  return reason instanceof Failure ? reason : new Failure('TIMEOUT', 'The model did not answer in time.');
}

/** Of DeepSeek and Qwen, Magistral, Seed-OSS and Kimi-VL. A server with no reasoning parser leaves them in the text. */
const REASONING_TAGS = [
  ['<think>', '</think>'],
  ['[THINK]', '[/THINK]'],
  ['<seed:think>', '</seed:think>'],
  ['◁think▷', '◁/think▷'],
] as const;

/** Removes the reasoning before an answer. Its opening tag is missing if the chat template put it in the prompt. */
export function withoutReasoning(text: string): string {
  const [open, close] =
    REASONING_TAGS.find(([tag]) => text.trimStart().startsWith(tag)) ??
    REASONING_TAGS.find(([, tag]) => text.includes(tag)) ??
    REASONING_TAGS[0];
  const [reasoning = '', ...answer] = text.split(close);
  const isOpened = reasoning.trimStart().startsWith(open);
  if (!isOpened) {
    const isJson = /^\s*(?:[[{"]|```)/.test(text) && findJson(text) !== undefined;
    // In these cases the answer only mentions the tag.
    if (answer.length === 0 || reasoning.includes(open) || isJson) return text;
  }
  return answer.join(close).trim();
}

/** The JSON in a model's answer: bare, in a code fence or amid prose. Broken JSON is never completed. */
export function findJson(text: string): Json | undefined {
  const fenced = between(text, text.indexOf('```'), text.lastIndexOf('```')).replace(/^```[a-z]*/i, '');
  const start = text.search(/[[{]/);
  const bracketed = between(text, start, text.lastIndexOf(text[start] === '{' ? '}' : ']') + 1);
  return [text, fenced, bracketed].map(tryParseJson).find((value) => value !== undefined);
}

function between(text: string, start: number, end: number): string {
  return start === -1 ? '' : text.slice(start, end);
}
