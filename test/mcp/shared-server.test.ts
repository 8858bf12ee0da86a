// These tests check the assumptions that src/mcp/shared-server.ts makes about the SDK's `serveStdio`.
// If one fails after an SDK upgrade, the SDK's behavior has changed and that file must be adapted.
import { once } from 'node:events';
import { McpServer, type ServerContext } from '@modelcontextprotocol/server';
import { declaresTasksExtension, TASKS_EXTENSION_ID } from '@modelcontextprotocol/server/ext/tasks';
import { describe, expect, test } from 'vitest';
import type { Era } from '../../src/mcp/headers.ts';
import type { McpRequest } from '../../src/mcp/request.ts';
import { startSharedServer } from '../../src/mcp/shared-server.ts';

/** Starts a shared server with one tool. The tool runs `handler` and returns the name of the client that called it. */
function start(era: Era, handler: (context: ServerContext, client: string) => unknown = () => {}) {
  const servers: McpServer[] = [];
  const shared = startSharedServer(era, (requestOf) => {
    const mcp = new McpServer({ name: 'test', version: '1' });
    mcp.server.registerCapabilities({ tools: {} });
    mcp.server.setRequestHandler('tools/call', async (_message, context) => {
      const client = requestOf(context).origin;
      await handler(context, client);
      return { content: [{ type: 'text', text: client }] };
    });
    servers.push(mcp);
    return mcp;
  });

  /** Every client uses the request id 7, and none sends `initialize`. */
  function send(client: string, { method = 'tools/call', capabilities = {} } = {}) {
    const envelope = {
      'io.modelcontextprotocol/protocolVersion': '2026-07-28',
      'io.modelcontextprotocol/clientCapabilities': capabilities,
    };
    const params = { name: 'tool', _meta: { progressToken: 1, ...(era === 'modern' && envelope) } };
    const messages: any[] = [];
    const done = signal();
    const cancel = shared.send(
      { jsonrpc: '2.0', id: 7, method, params },
      { origin: client } as McpRequest,
      (message) => {
        messages.push(message);
        if (!('method' in message)) done.resolve();
      },
    );
    return { messages, cancel, response: done.promise.then(() => messages.at(-1)) };
  }
  return { servers, send };
}

function signal() {
  let resolve!: () => void;
  const promise = new Promise<void>((done) => (resolve = done));
  return { promise, resolve };
}

const responseFor = (client: string) => ({ id: 7, result: { content: [{ text: client }] } });

describe.each(['modern', 'legacy'] as const)('%s era', (era) => {
  test('one server handles concurrent requests with the same id, without a handshake', async () => {
    const released = signal();
    const { servers, send } = start(era, (_context, client) => client === 'slow' && released.promise);
    const slow = send('slow');
    expect(await send('fast').response).toMatchObject(responseFor('fast'));
    expect(slow.messages).toEqual([]);
    released.resolve();
    expect(await slow.response).toMatchObject(responseFor('slow'));
    expect(servers).toHaveLength(1);
  });

  test('a notification goes only to the request that produced it', async () => {
    const { send } = start(era, ({ mcpReq }, message) =>
      mcpReq.notify({ method: 'notifications/progress', params: { progressToken: 1, progress: 1, message } }),
    );
    const requests = { a: send('a'), b: send('b') };
    for (const [client, { response, messages }] of Object.entries(requests)) {
      await response;
      expect(messages).toMatchObject([{ params: { message: client } }, responseFor(client)]);
    }
  });

  test('a cancellation aborts only its own request', async () => {
    const signals = new Map<string, AbortSignal>();
    const [bothStarted, released] = [signal(), signal()];
    const { send } = start(era, ({ mcpReq }, client) => {
      if (signals.set(client, mcpReq.signal).size === 2) bothStarted.resolve();
      return released.promise;
    });
    const [cancelled, other] = [send('cancelled'), send('other')];
    await bothStarted.promise;
    const aborted = once(signals.get('cancelled')!, 'abort');
    cancelled.cancel();
    await aborted;
    expect(signals.get('other')!.aborted).toBe(false);
    released.resolve();
    expect(await other.response).toMatchObject(responseFor('other'));
    expect(cancelled.messages).toEqual([]);
  });
});

test("one client's capabilities do not apply to the next client", async () => {
  const declared: boolean[] = [];
  const { send } = start('modern', (context) => declared.push(declaresTasksExtension(context)));
  const withTasks = { extensions: { [TASKS_EXTENSION_ID]: {} } };
  for (const capabilities of [withTasks, {}, withTasks]) await send('client', { capabilities }).response;
  expect(declared).toEqual([true, false, true]);
});

test('cancelling the first request does not switch the modern server to the legacy era', async () => {
  const { servers, send } = start('modern');
  send('first', { method: 'server/discover' }).cancel();
  expect(await send('second').response).toMatchObject({ id: 7, result: { resultType: 'complete' } });
  expect(servers).toHaveLength(1);
});
