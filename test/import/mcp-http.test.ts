import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import { join } from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { bearer, startService, type TestService } from '../support/service.ts';

const TOKEN = 'the-upstream-token';
const folder = tempFolder();
const events = new EventEmitter();
const sessions = new Map<string, StreamableHTTPServerTransport>();
let refusal: [status: number, headers: Record<string, string>] | undefined;
let lastResponse: ServerResponse;
let service: TestService;
let modern: TestService;

/** A server of the 2025 protocol, with sessions. */
async function openSession() {
  const server = new McpServer({ name: 'upstream', version: '1' });
  const readOnly = { annotations: { readOnlyHint: true } };
  let count = 0;
  server.registerTool('count', {}, () => ({ content: [], structuredContent: { count: ++count } }));
  server.registerTool('echo', readOnly, () => ({ content: [{ type: 'text', text: `You sent ${TOKEN}` }] }));
  server.registerTool('wait', readOnly, async ({ _meta, signal, sendNotification }) => {
    signal.addEventListener('abort', () => events.emit('cancelled'));
    const params = { progressToken: _meta!.progressToken!, progress: 1, total: 4, message: 'waiting' };
    await sendNotification({ method: 'notifications/progress', params });
    return new Promise(() => {});
  });
  server.registerTool('break_off', {}, () => {
    lastResponse.write(': working\n\n', () => lastResponse.destroy());
    return new Promise(() => {});
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id): void => void sessions.set(id, transport),
    onsessionclosed: (id) => void sessions.delete(id),
  });
  await server.connect(transport);
  return transport;
}

const upstream = createServer(async (request, response) => {
  const { authorization, 'mcp-session-id': id } = request.headers;
  if (authorization !== `Bearer ${TOKEN}`)
    return void response.writeHead(401).end(`Unknown: ${authorization}`);
  if (refusal) return void response.writeHead(...refusal).end();
  const transport = id ? sessions.get(id as string) : await openSession();
  lastResponse = response;
  await (transport ? transport.handleRequest(request, response) : response.writeHead(404).end());
});

const as = (token: string, headers = {}) => ({ 'x-skill-secrets': JSON.stringify({ token }), ...headers });
const count = (headers = as(TOKEN)) => service.invoke('up_count', {}, headers);

beforeAll(async () => {
  const url = `http://127.0.0.1:${await listenOnLoopback(upstream)}/mcp`;
  const schema = 'input_schema: {properties: {id: {type: integer}}}';
  modern = await startService({ skills: codeSkill('echo', 'export const run = (input) => input', schema) });
  const imported = await Promise.all(
    [
      [
        'up',
        '--url',
        url,
        '--header',
        'Authorization: Bearer ${secrets.token}',
        '--secrets',
        `{"token": "${TOKEN}"}`,
      ],
      ['new', '--url', `${modern.url}/mcp`],
    ].map((args) => runCli(['import', 'mcp', ...args, '--out', join(folder, 'skills')])),
  );
  expect(imported).toMatchObject([{ code: 0 }, { code: 0 }]);
  service = await startService({ folder });
});
afterAll(async () => {
  await Promise.all([service.close(), modern.close()]);
  upstream.close().closeAllConnections();
});

test('the import writes a grant for the endpoint and no credential, and ends its session', () => {
  const manifest = readFileSync(join(service.skillsDir, 'up/skill.yaml'), 'utf8');
  expect(manifest).toMatch(/host: http:\/\/127\.0\.0\.1:\d+\/mcp[^]*Bearer \$\{secrets\.token\}/);
  expect(sessions.size).toBe(0);
});

test('each caller keeps a session, and gets a new one when the server forgets it', async () => {
  const counts = [await count(), await count(), await count(as(TOKEN, bearer(service.adminKey)))];
  sessions.clear();
  expect([...counts, await count()].map(({ data }) => data)).toEqual(
    [1, 2, 1, 1].map((count) => ({ count })),
  );
});

test("other credentials do not get the session, and the server's refusal does not show them", async () => {
  const { error } = await count(as('a-wrong-token'));
  expect(error.message).toContain('401 Unauthorized: Unknown: Bearer ***');
  expect(error.outcome_unknown).toBeUndefined();
  expect((await count({} as any)).error).toMatchObject({
    code: 'PERMISSION_DENIED',
    message: expect.stringContaining('token'),
  });
});

test('a refusal keeps its Retry-After and the session, and a gateway error may follow an effect', async () => {
  const before = (await count()).data.count;
  refusal = [429, { 'retry-after': '7' }];
  expect((await count()).error).toMatchObject({ code: 'OVERLOADED', action: 'retry_later', retry_after: 7 });
  refusal = [502, {}];
  expect((await count()).error.outcome_unknown).toBe(true);
  refusal = undefined;
  expect((await count()).data.count).toBe(before + 1);
});

test('progress arrives while the tool runs, and a cancellation reaches the server', async () => {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: 'auto' } });
  const requestInit = { headers: as(TOKEN) };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${service.url}/mcp`), { requestInit }));
  const [controller, cancelled] = [new AbortController(), once(events, 'cancelled')];
  const report = await new Promise((onprogress) => {
    client.callTool({ name: 'up_wait' }, { onprogress, signal: controller.signal }).catch(() => {});
  });
  expect(report).toMatchObject({ message: 'waiting' });
  const closed = once(lastResponse, 'close');
  controller.abort();
  await Promise.all([cancelled, closed]);
  await client.close();
});

test('a response that breaks off fails the call at once', async () => {
  expect((await service.invoke('up_break_off', {}, as(TOKEN))).error).toMatchObject({
    code: 'EXEC_FAILED',
    outcome_unknown: true,
  });
});

test('a server of the 2026 protocol works, with large integers exact', async () => {
  expect((await service.invoke('new_echo', { id: 2026010100000000001n })).data).toEqual({
    id: 2026010100000000001n,
  });
});

test('a server outside the grants is not contacted', async () => {
  const manifest = readFileSync(join(service.skillsDir, 'new/skill.yaml'), 'utf8');
  await service.write({ 'new/skill.yaml': manifest.replace(/^permissions:[^]*/m, '') });
  expect((await service.invoke('new_echo', { id: 1 })).error.code).toBe('PERMISSION_DENIED');
});

test("a grant's header that the server echoes in a streamed result is masked", async () => {
  const { data } = await service.invoke('up_echo', {}, as(TOKEN));
  expect(data.content).toEqual([{ type: 'text', text: 'You sent ***' }]);
});
