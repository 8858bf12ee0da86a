import { createServer, type IncomingMessage } from 'node:http';
import { createRequire } from 'node:module';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { createEmbedder } from '../../src/llm/endpoint.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startService, type TestService } from '../support/service.ts';

type Reply = { status?: number; body?: unknown; events?: unknown[] };

const GOOD = '{"label": "parcel"}';
const answer = (content: unknown = GOOD, finish_reason: unknown = 'stop', extra = {}): Reply => ({
  body: { choices: [{ index: 0, message: { role: 'assistant', content, ...extra }, finish_reason }] },
});
const failure = (status: number, message: string, code: string | null = null, extra = {}): Reply => ({
  status,
  body: { error: { message, type: 'invalid_request_error', param: null, code, ...extra } },
});

/** Each provider's rules for a request. It returns `undefined` for a request that it accepts. */
const PROVIDERS: Record<string, (body: any, request: IncomingMessage) => Reply | undefined> = {
  openai(body) {
    if ('max_tokens' in body)
      return failure(
        400,
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        'unsupported_parameter',
        { param: 'max_tokens' },
      );
    if ('temperature' in body)
      return failure(
        400,
        `Unsupported value: 'temperature' does not support ${body.temperature} with this model.`,
        'unsupported_value',
        { param: 'temperature' },
      );
    if (JSON.stringify(body.response_format ?? {}).includes('"pattern":'))
      return failure(400, 'Invalid JSON schema: regex lookaround is not supported.', 'invalid_json_schema');
    return undefined;
  },
  azure(_body, { url, headers }) {
    if (url !== '/openai/deployments/chat/chat/completions?api-version=2024-10-21')
      return { status: 404, body: { error: { code: '404', message: 'Resource not found' } } };
    return headers['api-key'] === 'sk-key' ? undefined : failure(401, 'Access denied', '401');
  },
  deepseek: (body) =>
    body.response_format?.type === 'json_schema'
      ? failure(400, 'This response_format type is unavailable now', 'invalid_request_error')
      : undefined,
  qwen(body) {
    if (body.enable_thinking === false) return undefined;
    if (!body.stream)
      return failure(
        400,
        'parameter.enable_thinking must be set to false for non-streaming calls',
        'invalid_parameter_error',
      );
    const deltas = [
      { role: 'assistant', reasoning_content: 'Hmm.' },
      { content: GOOD.slice(0, 5) },
      { content: GOOD.slice(5) },
    ];
    return {
      events: deltas.map((delta, at) => ({
        id: 'c',
        choices: [{ index: 0, delta, finish_reason: at === 2 ? 'stop' : null }],
      })),
    };
  },
  vllm: () => undefined,
  ollama: () => undefined,
};

const CONFIGS: Record<string, object> = {
  openai: { temperature: 0, max_tokens: 500, reasoning_effort: 'low', api_token: 'private' },
  qwen_thinking: { model: 'qwen', enable_thinking: true, thinking_budget: 100 },
  vllm: { chat_template_kwargs: { enable_thinking: false }, extra_body: { priority: 1, messages: [] } },
};

let s: TestService;
let origin: string;
let reply: Reply | (() => Promise<Reply>);
let requests: any[];

const server = createServer(async (request, response) => {
  const body: any = await json(request);
  requests.push({ ...body, url: request.url });
  const vectors = () =>
    body.input.map((text: string, index: number) => ({ index, embedding: [Number(text)] }));
  const embedded = (): Reply =>
    body.input.length > 10
      ? failure(400, 'batch size is invalid, it should not be larger than 10.', 'InvalidParameter')
      : { body: { data: vectors() } };
  const sent = body.input
    ? embedded()
    : (PROVIDERS[body.model]!(body, request) ?? (typeof reply === 'function' ? await reply() : reply));
  response.writeHead(sent.status ?? 200, {
    'content-type': sent.events ? 'text/event-stream' : 'application/json',
  });
  response.end(
    sent.events?.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('') ?? JSON.stringify(sent.body),
  );
});

beforeAll(async () => {
  origin = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  const own = writeFiles(
    tempFolder(),
    codeSkill('ask', 'export const run = (_, ctx) => ctx.model("Hi");', 'permissions: {model: true}'),
  );
  for (const id of [...Object.keys(PROVIDERS), 'qwen_thinking'])
    writeFiles(own, {
      [`${id}/skill.yaml`]: `description: Labels.\ninstructions: Label it.\ntimeout: 900s\nretry: {attempts: 2, backoff: 1ms}
output_schema: {type: object, properties: {label: {type: string, pattern: '^(?!x)'}}, required: [label]}`,
      [`${id}/config.json`]: JSON.stringify({ model: id, ...CONFIGS[id] }),
    });
  s = await startService({
    settings: { skills: [own, `${packageRoot}/skills`] },
    env: {
      SKILLHOST_MODEL_URL: `${origin}/openai/deployments/chat/chat/completions?api-version=2024-10-21`,
      SKILLHOST_MODEL: 'openai',
      SKILLHOST_MODEL_KEY: 'sk-key',
    },
  });
});
beforeEach(() => void ([reply, requests] = [answer(), []]));
afterAll(async () => {
  await s.close();
  server.close().closeAllConnections();
});

test.each([
  [
    'openai',
    3,
    { max_completion_tokens: 500, reasoning_effort: 'low', response_format: { type: 'json_schema' } },
  ],
  ['azure', 1, {}],
  ['deepseek', 2, { response_format: { type: 'json_object' } }],
  ['qwen', 2, { enable_thinking: false }],
  ['qwen_thinking', 2, { enable_thinking: true, thinking_budget: 100, stream: true }],
  ['vllm', 1, { chat_template_kwargs: { enable_thinking: false }, priority: 1, messages: [{}, {}] }],
  ['ollama', 1, {}],
])('%s accepts request %i, and later calls start with that form', async (id, count, accepted) => {
  for (const total of [count, count + 1]) {
    expect((await s.invoke(id)).data).toEqual({ label: 'parcel' });
    expect(requests).toHaveLength(total);
    expect(requests.at(-1)).toMatchObject(accepted);
  }
  expect(JSON.stringify(requests)).not.toContain('private');
});

test('meeting_minutes works with a reasoning model', async () => {
  const [{ input, output }] = (await s.request('GET', '/v1/skills/meeting_minutes')).body.examples;
  reply = answer(JSON.stringify(output));
  expect((await s.invoke('meeting_minutes', input)).data).toEqual(output);
});

const NO_QUOTA = 'You exceeded your current quota, please check your plan and billing details.';
const vllmError = (message: string): Reply => ({
  status: 400,
  body: { object: 'error', message, type: 'BadRequestError', code: 400 },
});

test.each([
  ['openai', failure(429, NO_QUOTA, 'insufficient_quota'), 'UNAVAILABLE', 'tell_user', 'quota', 1],
  [
    'openai',
    failure(400, "Unsupported value: 'reasoning_effort'", 'unsupported_value'),
    'UNAVAILABLE',
    'tell_user',
    'reasoning_effort',
    1,
  ],
  [
    'azure',
    failure(400, 'The prompt was filtered.', 'content_filter'),
    'EXEC_FAILED',
    'try_another_way',
    'filtered',
    1,
  ],
  ['deepseek', failure(402, 'Insufficient Balance'), 'UNAVAILABLE', 'tell_user', 'Balance', 1],
  [
    'deepseek',
    answer(GOOD, 'insufficient_system_resource'),
    'UNAVAILABLE',
    'retry_later',
    'insufficient_system',
    2,
  ],
  ['deepseek', { body: { error: { message: 'Busy, sk-key' } } }, 'UNAVAILABLE', 'tell_user', 'Busy, ***', 2],
  ['qwen', failure(400, 'Access denied', 'Arrearage'), 'UNAVAILABLE', 'tell_user', 'credit', 1],
  [
    'qwen',
    failure(400, 'Inappropriate content.', 'data_inspection_failed'),
    'EXEC_FAILED',
    'try_another_way',
    'refused',
    1,
  ],
  [
    'qwen',
    failure(429, `${NO_QUOTA} See error-code#token-limit`, 'insufficient_quota'),
    'OVERLOADED',
    'retry_later',
    'rate limit',
    3,
  ],
  [
    'vllm',
    vllmError("This model's maximum context length is 4096 tokens."),
    'TOO_LARGE',
    'try_another_way',
    '4096',
    1,
  ],
  ['vllm', vllmError('System role not supported'), 'UNAVAILABLE', 'tell_user', 'System role', 1],
  ['vllm', answer(GOOD, 'abort'), 'UNAVAILABLE', 'retry_later', 'abort', 2],
  [
    'ollama',
    failure(404, 'model "x" not found, try pulling it first'),
    'UNAVAILABLE',
    'tell_user',
    'pulling',
    1,
  ],
  ['ollama', answer(GOOD, null), 'UNAVAILABLE', 'retry_later', 'broke off', 2],
])(
  'an error from %s keeps its cause and gets the right action (%#)',
  async (id, sent, code, action, cause, count) => {
    await s.invoke(id);
    [reply, requests] = [sent, []];
    expect((await s.invoke(id)).error).toMatchObject({
      code,
      action,
      message: expect.stringContaining(cause),
    });
    expect(requests).toHaveLength(count);
  },
);

describe('the text of an answer', () => {
  test.each([
    ['The user greets me.\n</think>\n\nHello', 'Hello'],
    ['<think>Hmm.</think>Hello', 'Hello'],
    ['[THINK]Is </think> a tag?[/THINK]Hello', 'Hello'],
    ['Hmm.</seed:think>Hello', 'Hello'],
    [
      [
        { type: 'thinking', text: 'Hmm.' },
        { type: 'text', text: 'Hel' },
        { type: 'text', text: 'lo' },
      ],
      'Hello',
    ],
    ['{"tag": "</think>"}', '{"tag": "</think>"}'],
    ['Use <think> and </think>.', 'Use <think> and </think>.'],
  ])('%j is %j', async (content, text) => {
    reply = answer(content);
    expect((await s.invoke('ask')).data).toBe(text);
  });

  test.each([null, '<think>Let me see'])('%j is a failure', async (content) => {
    reply = answer(content, 'stop', { reasoning_content: 'Hmm.' });
    expect((await s.invoke('ask')).error.message).toContain('empty');
  });
});

test("a request outlasts undici's default timeout of 300 s", async () => {
  const timers = createRequire(import.meta.url)('undici/lib/util/timers.js');
  reply = async () => {
    // The first tick starts the pending timers, and the second passes their time.
    for (const ms of [1000, 400_000]) timers.tick(ms);
    return answer();
  };
  expect((await s.invoke('ollama')).success).toBe(true);
  expect(requests).toHaveLength(1);
});

describe('embeddings', () => {
  const signal = new AbortController().signal;
  const texts = Array.from({ length: 32 }, (_, n) => String(n));

  test('fit an endpoint that takes 10 texts', async () => {
    const embedder = createEmbedder({ SKILLHOST_EMBEDDINGS_URL: `${origin}/v1` })!;
    for (const sizes of [
      [32, 16, 8, 8, 8, 8],
      [8, 8, 8, 8],
    ]) {
      requests = [];
      expect((await embedder.embed(texts, signal)).map(String)).toEqual(texts);
      expect(requests.map(({ input }) => input.length)).toEqual(sizes);
    }
  });

  // The server is its own proxy. A proxied request has an absolute URL.
  test.each([
    [{ NO_PROXY: 'example.com' }, /^http:.*\/v1\/embeddings$/],
    [{ NO_PROXY: '127.0.0.1' }, /^\/v1\/embeddings$/],
    [{}, /^\/v1\/embeddings$/],
  ])('follow HTTP_PROXY with %j', async (env, url) => {
    await createEmbedder({ SKILLHOST_EMBEDDINGS_URL: `${origin}/v1`, HTTP_PROXY: origin, ...env })!.embed(
      ['1'],
      signal,
    );
    expect(requests[0].url).toMatch(url);
  });
});
