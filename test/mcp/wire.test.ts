import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import { MCP_LIMITS } from '../../src/mcp/limits.ts';
import { runCli } from '../support/cli.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { BIG, SKILLS } from '../tools/skills.ts';

const KEY = 'an-api-key-for-the-mcp-tests';
let s: TestService;
beforeAll(async () => {
  s = await startService({ skills: SKILLS, env: { SKILLHOST_API_KEY: KEY } });
});
afterAll(() => s.close());

const rpc = (method: string, params: object = {}, id: unknown = 1) => ({
  jsonrpc: '2.0',
  id,
  method,
  params,
});
const toolCall = (name: string, input: unknown, id?: unknown) =>
  rpc('tools/call', { name, arguments: input }, id);
const post = (body: unknown, headers = {}) =>
  s.request('POST', '/mcp', body, {
    accept: 'application/json, text/event-stream',
    ...bearer(KEY),
    ...headers,
  });
const initialize = rpc(
  'initialize',
  { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'raw', version: '1' } },
  0,
);
const cancelled = (requestId: unknown) => ({
  jsonrpc: '2.0',
  method: 'notifications/cancelled',
  params: { requestId },
});

test('large integers and the original text of numbers are preserved, also in a batch', async () => {
  const text = `[${stringifyJson(cancelled('z'))},${stringifyJson(toolCall('echo', { id: BIG, count: BIG }, 'a'))},${stringifyJson(toolCall('echo', '{id: 1.10}', 'b'))}]`;
  const results = Object.fromEntries(
    (await post(text)).body.map(({ id, result }: any) => [id, result.structuredContent]),
  );
  expect(results).toEqual({ a: { id: String(BIG), count: BIG }, b: { id: '1.10' } });
  const twice = stringifyJson(toolCall('echo', { id: 'a' })).replace('"id":"a"', '"id":"a","id":"b"');
  expect((await post(twice)).body.result.content[0].text).toContain('two values');
});

test('a body that is not JSON is a JSON-RPC parse error, but the key is checked first', async () => {
  expect(await post('{"jsonrpc":')).toMatchObject({
    status: 400,
    body: { jsonrpc: '2.0', id: null, error: { code: -32700, data: { code: 'INVALID_PARAMS' } } },
  });
  expect(await post('{"jsonrpc":', bearer('another'))).toMatchObject({
    status: 401,
    body: { error: { code: 'UNAUTHORIZED' } },
  });
});

test('clients that choose the same request id each get their own response', async () => {
  const ids = Array.from({ length: 30 }, (_, n) => String(n));
  const responses = await Promise.all(ids.map((id) => post(toolCall('echo', { id }))));
  expect(responses.map(({ body }) => [body.id, body.result.structuredContent.id])).toEqual(
    ids.map((id) => [1, id]),
  );
});

test("one client's cancellation does not stop another's call", async () => {
  const session = async () => ({ 'mcp-session-id': (await post(initialize)).headers.get('mcp-session-id')! });
  const [mine, theirs] = [await session(), await session()];
  const [myCall, theirCall] = [
    post(toolCall('waits', { name: 'mine' }), mine),
    post(toolCall('waits', { name: 'theirs' }), theirs),
  ];
  const idOf = async (name: string) =>
    (await s.logged((line) => JSON.stringify(line).includes(`waiting ${name}`))).id;
  const [myId, theirId] = [await idOf('mine'), await idOf('theirs')];
  const isCancelled = (id: string) => (line: any) => line.id === id && line.code === 'CANCELLED';
  await post(cancelled(1), mine);
  await Promise.all([myCall, s.logged(isCancelled(myId))]);
  expect(s.logs.some(isCancelled(theirId))).toBe(false);
  await post(cancelled(1), theirs);
  await theirCall;
});

test('context comes from _meta and the header', async () => {
  const message = rpc('tools/call', {
    name: 'echo',
    arguments: { id: 'a' },
    _meta: { context: { user: 'body', shop: 1 } },
  });
  const { body } = await post(message, { 'x-skill-context': '{"user": "gateway"}' });
  expect(body.result.structuredContent).toEqual({ id: 'a', user: 'gateway', shop: 1 });
});

test("a key is needed, and an agent's key sees only its pins and its own files", async () => {
  expect((await s.request('POST', '/mcp', rpc('tools/list'))).status).toBe(401);
  const agent = bearer((await s.admin('PUT', '/v1/agents/shop', { skills: { echo: '*' } })).body.key);
  expect((await post(rpc('tools/list'), agent)).body.result.tools).toMatchObject([{ name: 'echo' }]);
  expect((await post(rpc('skills/list'), agent)).body.result.skills).toEqual([]);
  const { uri } = (await post(toolCall('keeps', {}))).body.result.content[1];
  expect(await (await fetch(uri, { headers: bearer(KEY) })).text()).toBe('n\n1\n');
  for (const refused of [
    toolCall('list', {}),
    rpc('resources/read', { uri }),
    rpc('resources/read', { uri: 'skill://notes/SKILL.md' }),
  ])
    expect((await post(refused, agent)).body.error.code).toBe(-32602);
});

test('in revision 2026-07-28, headers must match the body', async () => {
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': {},
  };
  const message = rpc('tools/call', { name: 'echo', arguments: { id: 'a', count: BIG }, _meta });
  const named = (name: string) =>
    post(message, { 'mcp-protocol-version': '2026-07-28', 'mcp-method': 'tools/call', 'mcp-name': name });
  for (const name of ['echo', `=?base64?${btoa('echo')}?=`])
    expect((await named(name)).body.result.structuredContent.count).toBe(BIG);
  expect(await named('list')).toMatchObject({ status: 400, body: { error: { code: -32020 } } });
});

test('malformed requests are rejected', async () => {
  expect((await post({ hello: 1 })).body.error.code).toBe(-32600);
  expect((await post(rpc('nothing/here'))).body.error.code).toBe(-32601);
  expect((await post(rpc('tools/list', { cursor: 'x' }))).body.error.code).toBe(-32602);
  expect((await post(Array(MCP_LIMITS.batch + 1).fill(rpc('ping')))).status).toBe(400);
  expect((await post(rpc('ping'), { 'mcp-protocol-version': '2020-01-01' })).status).toBe(400);
  expect((await s.request('GET', '/mcp', undefined, bearer(KEY))).status).toBe(405);
});

test('over stdio, integers are exact, invalid lines get an error, and a cancelled call is not waited for', async () => {
  const messages = [
    initialize,
    toolCall('waits', {}, 1),
    cancelled(1),
    toolCall('echo', { id: BIG, count: BIG }, 2),
  ];
  const stdin = [
    ...messages.map((message) => stringifyJson(message)),
    '{"cut',
    'x'.repeat(MCP_LIMITS.lineBytes + 1),
  ].join('\r\n');
  const { code, stdout } = await runCli(['mcp', '--skills', s.skillsDir, '--context', '{"user": "me"}'], {
    stdin,
  });
  const responses: any[] = stdout
    .trim()
    .split('\n')
    .map((line) => parseJson(line));
  expect([code, responses.length]).toEqual([0, 4]);
  expect(responses.find(({ id }) => id === 2).result.structuredContent).toEqual({
    id: String(BIG),
    count: BIG,
    user: 'me',
  });
  expect(responses.flatMap(({ error }) => error?.code ?? [])).toEqual([-32700, -32600]);
});
