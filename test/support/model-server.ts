import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import { json } from 'node:stream/consumers';
import { listenOnLoopback } from './loopback.ts';

export interface ModelRequest {
  path: string;
  headers: IncomingHttpHeaders;
  body: any;
  receivedAt: number;
  /** Settles when the request has been answered, or its client has left. */
  closed: Promise<unknown>;
}

/** A string is the model's text. */
export type Reply =
  | string
  | {
      content?: string;
      refusal?: string;
      finishReason?: string;
      toolCall?: { name: string; arguments: string };
    }
  | { vectors: number[][] }
  | { status: number; headers?: Record<string, string>; message?: string }
  | { hang: true };

export type Script = Reply | ((request: ModelRequest) => Reply | Promise<Reply>);

export type ModelServer = Awaited<ReturnType<typeof startModelServer>>;

/** An OpenAI-compatible server on loopback that says what it is told to. Each answer uses 11 + 7 tokens. */
export async function startModelServer(...first: Script[]) {
  let scripts = first;
  const requests: ModelRequest[] = [];
  const server = createServer(async (incoming, response) => {
    const request = {
      path: incoming.url ?? '',
      headers: incoming.headers,
      closed: once(response, 'close'),
      body: await json(incoming).catch(() => undefined),
      receivedAt: performance.now(),
    };
    // Its client left halfway.
    if (request.body === undefined) return;
    const script = scripts[requests.push(request) - 1] ?? scripts.at(-1) ?? { status: 500 };
    const reply = typeof script === 'function' ? await script(request) : script;
    const full = typeof reply === 'string' ? { content: reply } : reply;
    if ('hang' in full) return;
    const { status = 200, headers = {} } = 'status' in full ? full : {};
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(JSON.stringify(bodyOf(full)));
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}/v1`;
  return {
    url,
    requests,
    /** The settings that make the service use it as its chat model. */
    env: { SKILLHOST_MODEL_URL: url, SKILLHOST_MODEL: 'scripted', SKILLHOST_MODEL_KEY: 'sk-scripted-key' },
    /** Forgets earlier requests, and answers the next ones in this order. The last reply repeats. */
    script(...next: Script[]): void {
      scripts = next;
      requests.length = 0;
    },
    async close(): Promise<void> {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}

function bodyOf(reply: Exclude<Reply, string | { hang: true }>): object {
  if ('status' in reply) return { error: { message: reply.message ?? 'scripted failure' } };
  if ('vectors' in reply)
    return { data: reply.vectors.map((embedding, index) => ({ object: 'embedding', index, embedding })) };
  const { content = null, refusal = null, toolCall, finishReason = toolCall ? 'tool_calls' : 'stop' } = reply;
  const tool_calls = toolCall && [{ id: 'call_1', type: 'function', function: toolCall }];
  const message = { role: 'assistant', content, refusal, tool_calls };
  return {
    id: 'chatcmpl-1',
    object: 'chat.completion',
    choices: [{ index: 0, message, finish_reason: finishReason }],
    usage: { prompt_tokens: 11, completion_tokens: 7, total_tokens: 18 },
  };
}
